"""Many commits that share round trips."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from cogstate_redis._async.conversation import AsyncConversationHandle
from cogstate_redis._async.driver import AsyncDriver
from cogstate_redis._async.handle import AsyncHandle
from cogstate_redis._async.lease import AsyncLease
from cogstate_redis._async.state import AsyncStateHandle
from cogstate_redis._async.thinking import AsyncThinkingHandle
from cogstate_redis._effects import Op
from cogstate_redis._model.results import Commit
from cogstate_redis._model.snapshot import Snapshot
from cogstate_redis._model.thinking import ThinkingEntry
from cogstate_redis._ops import conversation as conversations
from cogstate_redis._ops import state as states
from cogstate_redis._ops import thinking as workspaces
from cogstate_redis._ops.session import Target
from cogstate_redis._ops.together import in_turns, results_of
from cogstate_redis._ops.write import Guards
from cogstate_redis.errors import CogStateError, InvalidInput

Value = TypeVar("Value")


class AsyncBatch:
    """Writes that are checked as they are queued and sent by `commit()`, from `AsyncStore.batch()`.

    A batch is not a transaction: each write is a commit of its own, and one object's writes keep
    their order: after `Unavailable` or `OutcomeUnknown`, its later ones are not sent.
    After `commit()`, `results` holds each write's `Commit` or error.
    """

    def __init__(self, driver: AsyncDriver) -> None:
        self._driver = driver
        self._queued: list[tuple[bytes, Op[Commit]]] = []
        self.results: list[Commit | CogStateError] = []

    def _target_of(self, handle: AsyncHandle, kind: str) -> Target:
        target = getattr(handle, "_target", None)
        if not isinstance(target, Target) or target.kind != kind:
            raise InvalidInput(f"this write needs the handle of a {kind}, not {handle!r:.60}")
        if target.session is not self._driver.session:
            raise InvalidInput(f"{target.label}: its handle belongs to another store")
        return target

    def apply(
        self,
        state: AsyncStateHandle[Value],
        update: BaseModel | Mapping[str, Any],
        based_on: Snapshot[Value] | None = None,
        *,
        key: str | None = None,
        expected_version: int | str | None = None,
        lease: AsyncLease | None = None,
    ) -> None:
        """Queues `state.apply(update)`."""
        target = self._target_of(state, "state")
        op = states.apply(target, update, based_on, Guards(key, expected_version, lease))
        self._queued.append((target.keys.head, op))

    def append(
        self,
        conversation: AsyncConversationHandle,
        *messages: BaseModel | Mapping[str, Any],
        key: str | None = None,
        expected_version: int | str | None = None,
        lease: AsyncLease | None = None,
    ) -> None:
        """Queues `conversation.append(*messages)`."""
        target = self._target_of(conversation, "conversation")
        op = conversations.append(target, messages, Guards(key, expected_version, lease))
        self._queued.append((target.keys.head, op))

    def record(
        self,
        thinking: AsyncThinkingHandle,
        *entries: ThinkingEntry | Mapping[str, Any],
        supersedes: Iterable[str] = (),
        key: str | None = None,
        expected_version: int | str | None = None,
        lease: AsyncLease | None = None,
    ) -> None:
        """Queues `thinking.record(*entries)`."""
        target = self._target_of(thinking, "thinking")
        op = workspaces.record(target, entries, supersedes, Guards(key, expected_version, lease))
        self._queued.append((target.keys.head, op))

    async def commit(self) -> list[Commit]:
        """Tries every queued write. Returns their commits in order, or raises the first error."""
        queued, self._queued = self._queued, []
        self.results = await self._driver.run(in_turns(queued), "batch")
        return results_of(self.results)
