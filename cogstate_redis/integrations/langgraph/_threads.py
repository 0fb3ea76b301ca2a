"""From a LangGraph config to the object that holds its thread."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

from cogstate_redis._effects import Op
from cogstate_redis._ops.retry import scan
from cogstate_redis._ops.session import Session, Target
from cogstate_redis._wire.keys import escape, owner_of
from cogstate_redis.errors import InvalidInput
from cogstate_redis.integrations.langgraph._layout import KIND, PARTS, text_of, word


class Place(NamedTuple):
    """A thread, and as words a namespace and a checkpoint's id, which is empty if not named."""

    target: Target
    ns: bytes
    id: bytes

    def config(self) -> RunnableConfig:
        return {
            "configurable": {
                "thread_id": self.target.id,
                "checkpoint_ns": text_of(self.ns),
                "checkpoint_id": text_of(self.id),
            }
        }


def options_of(config: RunnableConfig | None) -> Mapping[str, Any]:
    return (config or {}).get("configurable") or {}


class Threads:
    def __init__(self, session: Session, settings: Mapping[str, int]) -> None:
        self._session, self._settings = session, settings
        self._remembered = lru_cache(maxsize=1024)(self._target)

    def _target(self, thread_id: str) -> Target:
        escape(thread_id, "thread_id")
        return Target(self._session, KIND, thread_id, parts=PARTS, settings=self._settings)

    def named(self, thread_id: object) -> Target:
        """Like LangGraph, it takes a UUID or a number as its text."""
        if thread_id is None:
            raise InvalidInput('a thread_id is needed: pass {"configurable": {"thread_id": ...}}')
        return self._remembered(str(thread_id))

    def place(self, config: RunnableConfig) -> Place:
        options = options_of(config)
        return Place(
            self.named(options.get("thread_id")),
            word(options.get("checkpoint_ns") or ""),
            word(options.get("checkpoint_id") or ""),
        )

    def all(self) -> Op[list[Target]]:
        prefix = self._session.prefix
        keys = yield from scan(self._session, prefix + KIND.encode() + b":*")
        ids = {owner[1] for key in keys if (owner := owner_of(key, prefix))}
        return [self._target(thread_id) for thread_id in sorted(ids)]
