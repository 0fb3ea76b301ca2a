"""What each tool does. `room` is the bytes that a reply has for its values."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any, NamedTuple

from cogstate_redis import (
    AsyncStateHandle,
    AsyncStore,
    Change,
    CognitiveState,
    InvalidInput,
    Snapshot,
    VersionConflict,
)
from cogstate_redis.integrations._mcp import arguments
from cogstate_redis.integrations._mcp.paging import field_cost, shorten_fields, size, take_page

Reply = dict[str, Any]


async def list_objects(store: AsyncStore, call: arguments.ListObjects, room: int) -> Reply:
    readable = ("state", "thinking")
    found = [{"kind": o.kind, "id": o.id} for o in await store.list() if o.kind in readable]
    page = take_page(found, call.page, room, "objects")
    return {"objects": page.items, **page.notes}


async def read_state(store: AsyncStore, call: arguments.ReadState, room: int) -> Reply:
    snapshot = await store.state(call.id, schema=None).get()
    fields = snapshot.value if snapshot.version else CognitiveState().model_dump(mode="json")
    reply = {"version": snapshot.version, "cursor": snapshot.cursor}
    if call.field is None:
        return reply | _overview(fields, call.page, room)
    if call.field not in fields:
        raise InvalidInput(f"the state has no field {call.field!r:.60}; it has {', '.join(fields)}")
    return reply | _field(fields[call.field], call.page, room)


def _overview(fields: dict[str, Any], token: str | None, room: int) -> Reply:
    if token is None and size(fields) <= room:
        return {"value": fields}
    # A state with too many fields to show a little of each is paged by name.
    page = take_page(list(fields), token, room, "fields", field_cost)
    value, shortened = shorten_fields({name: fields[name] for name in page.items}, room)
    reply = {"value": value, **page.notes}
    if shortened:
        reply["shortened"] = shortened
        advice = "Some fields were shortened. To read one in full, give its name as field."
        reply["cut"] = f"{advice} {reply.get('cut', '')}".rstrip()
    return reply


def _field(value: Any, token: str | None, room: int) -> Reply:
    if isinstance(value, list):
        page = take_page(value, token, room, "items")
        return {"value": page.items, **page.notes}
    if isinstance(value, dict):
        page = take_page([{key: item} for key, item in value.items()], token, room, "entries")
        return {"value": {k: v for entry in page.items for k, v in entry.items()}, **page.notes}
    page = take_page([value], token, room, "values")
    return {"value": value} if page.items else page.notes


async def update_state(store: AsyncStore, call: arguments.UpdateState, room: int) -> Reply:
    state = store.state(call.id)
    base = None if call.based_on is None else await _snapshot_at(state, call.based_on)
    commit = await state.apply(
        call.update, base, key=call.key, expected_version=call.expected_version
    )
    return {"version": commit.version, "cursor": commit.cursor}


async def _snapshot_at(
    state: AsyncStateHandle[CognitiveState], cursor: str
) -> Snapshot[CognitiveState]:
    parts = cursor.split("-")
    if len(parts) != 3 or not parts[1].isdecimal() or len(parts[1]) > 15:
        raise InvalidInput("based_on must be the cursor from a reply of read_state")
    snapshot = await state.at(int(parts[1]))
    if snapshot.cursor != cursor:
        raise VersionConflict("based_on is a cursor of another state, or of one since deleted")
    return snapshot


async def read_changes(store: AsyncStore, call: arguments.ReadChanges, room: int) -> Reply:
    handle = store.state(call.id, schema=None) if call.kind == "state" else store.thinking(call.id)
    after = call.after
    if isinstance(after, str) and after.isdecimal() and len(after) <= 15:
        after = int(after)
    if call.wait_seconds:
        async with aclosing(handle.watch(after, call.wait_seconds)) as changes:
            await anext(changes, None)

    shown: list[Reply] = []
    cursors, used, more = [after], 0, False
    async with aclosing(handle.watch(after, idle_timeout=0)) as changes:
        async for change in changes:
            described = _describe(change)
            used += size(described)
            if more := bool(shown) and (used > room or call.page is not None):
                break
            shown.append(described)
            cursors.append(change.cursor)
    # Only a change that is too large by itself needs pages. The cursor passes it with the last.
    page = take_page(shown, call.page, room, "changes")
    reply = {"changes": page.items, "cursor": cursors[page.done], **page.notes}
    if more and "next_page" not in reply:
        advice = "More changes follow. Call again with after set to this cursor, and no page."
        reply["cut"] = f"{reply.get('cut', '')} {advice}".lstrip()
    return reply


def _describe(change: Change) -> Reply:
    described: Reply = {
        "version": change.version,
        "author": change.author,
        "at": change.at.isoformat(timespec="seconds"),
    }
    if change.deleted:
        return described | {"deleted": True}
    described["update"] = [
        {"action": step.action, "field": step.field, "value": step.value}
        | ({"drop": step.drop} if step.drop else {})
        for step in change.update
    ]
    return described


async def record_thinking(store: AsyncStore, call: arguments.RecordThinking, room: int) -> Reply:
    commit = await store.thinking(call.workspace).record(*call.entries, key=call.key)
    ids = [entry.id for entry in call.entries]
    return {"version": commit.version, "cursor": commit.cursor, "ids": ids}


async def gather_thinking(store: AsyncStore, call: arguments.GatherThinking, room: int) -> Reply:
    thinking = store.thinking(call.workspace)
    prior = await thinking.gather(call.qnames, call.min_confidence, call.kinds)
    groups = prior.entries.model_dump(mode="json") if prior.entries else {}
    names = [name for name, entries in groups.items() for _ in entries]
    found = [
        {key: value for key, value in entry.items() if value != []}
        for entries in groups.values()
        for entry in entries
    ]
    page = take_page(found, call.page, room, "entries")
    reply: Reply = {}
    for name, entry in zip(names[page.done - len(page.items) :], page.items, strict=False):
        reply.setdefault("entries", {}).setdefault(name, []).append(entry)
    return reply | {"summary": prior.summary.model_dump(), "cursor": prior.cursor, **page.notes}


class Tool(NamedTuple):
    takes: type[arguments.Arguments]
    run: Callable[[AsyncStore, Any, int], Awaitable[Reply]]
    writes: bool = False


TOOLS = {
    "list_objects": Tool(arguments.ListObjects, list_objects),
    "read_state": Tool(arguments.ReadState, read_state),
    "update_state": Tool(arguments.UpdateState, update_state, writes=True),
    "read_changes": Tool(arguments.ReadChanges, read_changes),
    "record_thinking": Tool(arguments.RecordThinking, record_thinking, writes=True),
    "gather_thinking": Tool(arguments.GatherThinking, gather_thinking),
}
