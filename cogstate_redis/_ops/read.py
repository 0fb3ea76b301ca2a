"""Reads of states and conversations: now, since a snapshot, and in the past."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from cogstate_redis._effects import Callback, Op
from cogstate_redis._model.change import Change
from cogstate_redis._model.schema import FieldCodec
from cogstate_redis._model.snapshot import (
    Column,
    Columns,
    Draft,
    Snapshot,
    build_value,
    hold,
    release,
)
from cogstate_redis._ops import arguments
from cogstate_redis._ops.fetch import fetch_image
from cogstate_redis._ops.session import Target
from cogstate_redis._ops.watch import Watcher
from cogstate_redis._wire.cursor import UNWRITTEN, Position, check_version
from cogstate_redis._wire.image import Image, StoredField
from cogstate_redis._wire.refusals import rule_mismatch
from cogstate_redis.errors import (
    HistoryDiverged,
    HistoryTrimmed,
    InvalidInput,
    SchemaMismatch,
    WaitTimeout,
)


def fetch(target: Target, **request: Any) -> Op[Image]:
    """Runs read.lua, for the schema's fields unless `fields` names others."""
    if target.schema:
        request.setdefault("fields", list(target.schema.fields))
    image = yield from fetch_image(target, request)
    _check_rules(target, ((name, field.rule) for name, field in image.fields.items()))
    return image


def _codec(target: Target, name: str) -> FieldCodec | None:
    return target.schema.fields.get(name) if target.schema else None


def _check_rules(target: Target, rules: Iterable[tuple[str, str]]) -> None:
    for name, rule in rules:
        if (codec := _codec(target, name)) and codec.rule != rule:
            raise rule_mismatch(target.label, name, rule, codec.rule)


class NamingTheObject:
    """Adds the object's name to a mismatch found while decoding."""

    def __init__(self, target: Target) -> None:
        self._label = target.label

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, SchemaMismatch):
            error.args = (f"{self._label}: {error}",)


def _column(field: StoredField, codec: FieldCodec | None) -> Column:
    column, lines = Column(field.rule, None, field.trimmed), field.lines
    if column.is_list:
        column.content = hold(lines, True, codec)
    elif field.rule == "merge":
        column.content = dict(zip(map(orjson.loads, lines[::2]), lines[1::2], strict=True))
    else:
        column.content = lines[0]
    return column


def columns_of(target: Target, image: Image) -> Columns:
    with NamingTheObject(target):
        return {name: _column(field, _codec(target, name)) for name, field in image.fields.items()}


def snapshot_of(target: Target, columns: Columns, version: int, cursor: str) -> Snapshot[Any]:
    schema = target.schema
    with NamingTheObject(target):
        value = build_value(columns, schema, target.defaults)
    model = schema.model if schema else None
    return Snapshot(value, version, cursor, target.keys.head, model, columns)


def whole(target: Target, image: Image) -> Snapshot[Any]:
    position = image.position
    return snapshot_of(target, columns_of(target, image), position.version, str(position))


def _advance(target: Target, snapshot: Snapshot[Any], changes: list[Change]) -> Snapshot[Any]:
    for change in changes:
        _check_rules(target, ((name, rule) for name, (rule, _) in change._registered.items()))
    draft = Draft(snapshot._columns, target.schema)
    with NamingTheObject(target):
        draft.forward(changes)
    last = changes[-1] if changes else snapshot
    return snapshot_of(target, draft.columns, last.version, last.cursor)


def check_own(target: Target, snapshot: object, what: str) -> Snapshot[Any]:
    if not isinstance(snapshot, Snapshot):
        raise InvalidInput(f"{what} takes a snapshot from get(), not {type(snapshot).__name__}")
    if snapshot._owner != target.keys.head:
        raise InvalidInput(f"{target.label}: {what} is a snapshot of another object")
    return snapshot


def get(target: Target, since: Snapshot[Any] | None = None) -> Op[Snapshot[Any]]:
    model = target.schema.model if target.schema else None
    if since is None or check_own(target, since, "since=")._model is not model:
        return whole(target, (yield from fetch(target)))
    image = yield from fetch(target, since=since.cursor)
    if not image.only_changes:
        return whole(target, image)
    snapshot = _advance(target, since, [entry.change() for entry in image.entries])
    if snapshot._columns.keys() != image.fields.keys():
        # It was pickled under another release of its schema.
        return whole(target, (yield from fetch(target)))
    return snapshot


def read_field(target: Target, name: str, last: int | None) -> Op[Any]:
    if not isinstance(name, str) or not name.isidentifier():
        raise InvalidInput(f"{name!r:.60} is not a field's name")
    codec = _codec(target, name)
    if target.schema and not codec:
        known = ", ".join(target.schema.fields)
        raise InvalidInput(f"{target.label} has no field {name!r}; it has {known}")
    request: dict[str, Any] = {"fields": [name]}
    if last is not None:
        request["tail"] = arguments.count(last, "last")
    if not codec:
        target.declare(name.encode())
    columns = columns_of(target, (yield from fetch(target, **request)))
    if name in columns:
        with NamingTheObject(target):
            value, is_list = release(columns[name], codec), columns[name].is_list
    elif codec:
        value, is_list = codec.default(), Column(codec.rule, None).is_list
    else:
        raise InvalidInput(f"{target.label} has no field {name!r}")
    if last is None:
        return value
    if not is_list:
        raise InvalidInput(f"last= needs a list, and {name} is not one")
    return value[max(len(value) - last, 0) :]


def rewind(target: Target, version: int) -> Op[tuple[Image, Columns, Position]]:
    """The object as it is, and its columns and position at an earlier version."""
    image = yield from fetch(target, after=check_version(version, "version"))
    position = image.position
    if version > position.version:
        raise InvalidInput(f"{target.label} has no version {version}: it is at {position.version}")
    draft = Draft(columns_of(target, image), target.schema)
    for entry in reversed(image.entries):
        change = entry.change() if entry.replays else None
        overwritten = entry.overwritten(change) if change else None
        if change is None or overwritten is None:
            break
        with NamingTheObject(target):
            draft.undo(change, overwritten)
        position = Position(position.epoch, position.version - 1, entry.previous)
    if position.version != version:
        raise HistoryTrimmed(
            f"{target.label}: version {version} is no longer kept; the oldest is "
            f"{position.version}. History ends at its bound (history=), a compaction, a copy or "
            "a large overwrite"
        )
    return image, draft.columns, position if version else UNWRITTEN


def at(target: Target, version: int) -> Op[Snapshot[Any]]:
    _, columns, position = yield from rewind(target, version)
    return snapshot_of(target, columns, version, str(position))


def wait_for(
    target: Target, predicate: Callable[[Any], Any], timeout: float | None
) -> Op[Snapshot[Any]]:
    """Tries the predicate on each version in turn, so that a passing state is not missed."""
    arguments.function(predicate, "predicate")
    patience = float("inf") if timeout is None else arguments.seconds(timeout, "timeout", zero=True)
    deadline = time.monotonic() + patience
    snapshot = yield from get(target)
    watcher = Watcher(target, snapshot.cursor)
    pending: list[Change] = []
    while not (yield Callback(predicate, snapshot.value)):
        left = deadline - time.monotonic()
        try:
            if not pending and left > 0:
                pending = (yield from watcher.step(left))[::-1]
            if not pending or left <= 0:
                raise WaitTimeout(
                    f"{target.label}: the predicate did not hold within {timeout} s; "
                    f"the last version tried was {snapshot.version}"
                )
            if not pending[-1].deleted:
                snapshot = _advance(target, snapshot, [pending.pop()])
                continue
        except (HistoryTrimmed, HistoryDiverged):
            pass
        snapshot = yield from get(target)
        watcher, pending = Watcher(target, snapshot.cursor), []
    return snapshot
