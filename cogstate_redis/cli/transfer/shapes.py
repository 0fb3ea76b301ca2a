"""Tells the shapes that `import` takes apart, and checks each record."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cogstate_redis import ConversationState, InvalidInput
from cogstate_redis.cli.reading import Record
from cogstate_redis.cli.reading.record import type_name
from cogstate_redis.cli.transfer.backups import BackedUp
from cogstate_redis.cli.transfer.transcripts import Messages, Transcript, split_prompt

Incoming = Transcript | BackedUp

_STATE_FIELDS = ("system_prompt", "turn_count", "task_id", "created_at")
_SHAPES = 'a message (with "role" or "type"), a conversation (with "messages") or a backup record'
_ONE_OR_MANY = 'give each conversation a record of its own: {"id": ..., "messages": [...]}'


def _is_message(record: Record) -> bool:
    """Raises unless the record has one of the shapes."""
    value = record.value
    if not isinstance(value, dict):
        raise record.error(f"expected {_SHAPES}, not {type_name(value)}")
    if "role" in value:
        return True
    if "messages" in value or _is_backup(value):
        return False
    if "type" in value:
        return True
    found = ", ".join(list(value)[:5]) or "none"
    raise record.error(f"expected {_SHAPES}; the fields here are: {found}")


def _is_backup(value: dict[str, Any]) -> bool:
    return "messages" not in value and len(value.keys() & {"format", "cursor", "fields"}) > 1


def _check_messages(record: Record, messages: Messages, *, bare: bool) -> None:
    try:
        ConversationState().append(*messages)
    except InvalidInput as error:
        message = str(error).removeprefix("messages[0].") if bare else str(error)
        raise record.refusal(message) from None


def _state_in(record: Record) -> ConversationState:
    """The fields of a `ConversationState`, without its messages."""
    given = {name: record.value[name] for name in _STATE_FIELDS if name in record.value}
    given.pop("task_id", None)
    try:
        return ConversationState.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise record.bad_field(fault["loc"], fault["msg"]) from None


@dataclass(frozen=True)
class Reading:
    """How to read one file. `id` is from `--id`, and `stem` from the file's name."""

    id: str | None
    stem: str | None
    ignore_extra: bool

    def objects(self, records: Iterable[Record]) -> Iterator[Incoming]:
        """Each conversation or backed-up object. A file of bare messages is one conversation."""
        first: Record | None = None
        bare: Messages = []
        for record in records:
            is_message = _is_message(record)
            if first is not None and is_message != bool(bare):
                raise record.error(f"bare messages are mixed with other records: {_ONE_OR_MANY}")
            if is_message:
                if first is not None and record.array != first.array:
                    raise record.error(f"a second list of messages starts here: {_ONE_OR_MANY}")
                _check_messages(record, [record.value], bare=True)
                bare.append(record.value)
            elif not _is_backup(record.value):
                yield self._conversation(record, is_first=first is None)
            elif self.id is not None:
                raise record.error("--id does not apply to a backup, whose objects keep their ids")
            else:
                yield BackedUp(record)
            first = first or record
        if first and bare:
            yield Transcript(first, self._default_id(first), *split_prompt(bare))

    def _default_id(self, record: Record) -> str:
        id = self.stem if self.id is None else self.id
        if id is None:
            raise record.error("this conversation has no id: name it with --id")
        return id

    def _id_of(self, record: Record, field: str, is_first: bool) -> str:
        own = record.value.get(field)
        if type(own) not in (str, int, type(None)):
            raise record.bad_field((field,), f"must be text, not {type_name(own)}")
        if own not in (None, ""):
            return str(own) if self.id is None else self.id
        if not is_first:
            raise record.bad_field((field,), "each of several conversations needs one")
        return self._default_id(record)

    def _conversation(self, record: Record, *, is_first: bool) -> Transcript:
        value = record.value
        is_state = "id" not in value and any(name in value for name in _STATE_FIELDS)
        known = ("messages", *(_STATE_FIELDS if is_state else ["id"]))
        extra = [name for name in value if name not in known]
        if extra and not self.ignore_extra:
            reason = "a conversation has no place for this field: --ignore-extra drops it"
            raise record.bad_field((extra[0],), reason)
        id, messages = (
            self._id_of(record, "task_id" if is_state else "id", is_first),
            value["messages"],
        )
        if not isinstance(messages, list):
            raise record.bad_field(("messages",), f"must be an array, not {type_name(messages)}")
        for index, message in enumerate(messages):
            if not isinstance(message, dict):
                reason = f"must be an object, not {type_name(message)}"
                raise record.bad_field(("messages", index), reason)
        _check_messages(record, messages, bare=False)
        if not is_state:
            return Transcript(record, id, *split_prompt(messages))
        state = _state_in(record)
        if "system_prompt" not in value:
            state.system_prompt, messages = split_prompt(messages)
        turns = state.turn_count if "turn_count" in value else None
        return Transcript(record, id, state.system_prompt, messages, turns, state.created_at)
