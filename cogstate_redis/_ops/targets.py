"""The three kinds of object. Targets are reused, so a fresh handle knows what the last learned."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from pydantic import BaseModel

from cogstate_redis._model.conversation import ConversationState
from cogstate_redis._model.schema import schema_of
from cogstate_redis._ops.conversation import text
from cogstate_redis._ops.session import Session, Target
from cogstate_redis._wire import thinking
from cogstate_redis._wire.keys import escape

_REMEMBERED = 1024


class Targets:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[Sequence[Hashable], Target] = {}

    def _target(
        self, kind: str, id: str, variant: Hashable, settings: dict[str, int], **options: Any
    ) -> Target:
        if not isinstance(id, str):
            escape(id, "id")
        name = (kind, id, variant, *settings.items())
        target = self._known.get(name)
        if target is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            target = Target(self._session, kind, id, settings=settings, **options)
            self._known[name] = target
        return target

    def state(self, id: str, model: type[BaseModel] | None, settings: dict[str, int]) -> Target:
        schema = None if model is None else schema_of(model)
        return self._target("state", id, model, settings, schema=schema)

    def conversation(self, id: str, system_prompt: str, settings: dict[str, int]) -> Target:
        return self._target(
            "conversation",
            id,
            text(system_prompt, "system_prompt"),
            settings,
            schema=schema_of(ConversationState),
            defaults={"system_prompt": system_prompt},
            id_field="task_id",
            time_field="created_at",
        )

    def thinking(self, workspace: str, settings: dict[str, int]) -> Target:
        return self._target("thinking", workspace, None, settings, parts=thinking.PARTS)
