"""One caller's seeded stream of reads and writes, for a sync or an async store."""

import asyncio
import functools
import itertools
import random
import traceback
from time import monotonic

from cogstate_redis import (
    AsyncStore,
    Commit,
    FailedAttempt,
    HistoryTrimmed,
    InvalidInput,
    NotDurable,
    OutcomeUnknown,
    Unavailable,
    VersionConflict,
)
from tests.chaos import objects
from tests.chaos.journal import digest
from tests.chaos.objects import CHATS, QNAMES, STATES, WORKSPACES, settled

STEPS = {
    "update": 440,
    "say": 200,
    "record": 80,
    "batch": 120,
    "read_since": 40,
    "read": 20,
    "read_past": 5,
    "consolidate": 20,
    "transact": 20,
    "compare_and_set": 5,
    "compact": 15,
    "pop": 2,
    "cancel": 5,
}
KEYED_SHARE = 0.05
ATTEMPTS = [FailedAttempt(qname=q, tried=f"way {n}", because="") for q in QNAMES for n in range(3)]


class Caller:
    """Journals each write before it is sent, and each answer as it comes."""

    def __init__(self, name, author, seed, store, handles, journal, on_outcome, snapshots):
        self._author, self._store, self._handles = author, store, handles
        self._journal, self._on_outcome = journal, on_outcome
        self._random = random.Random(f"{seed} {name}")
        self._ids = (f"{name}.{n}" for n in itertools.count())
        self._snapshots = snapshots

    async def run(self, should_stop):
        self._should_stop = should_stop
        steps = [getattr(self, f"_{name}") for name, share in STEPS.items() for _ in range(share)]
        while not should_stop():
            try:
                await self._random.choice(steps)()
            except Unavailable:
                continue  # A read that met a fault.
            except Exception:
                error = traceback.format_exc()
                self._journal.write({"is": "surprise", "object": self._object, "error": error})

    def _pick(self, names):
        self._object = self._random.choice(names)
        return self._handles[self._object]

    def _begin(self, op, call_id, **arguments):
        who = {"id": call_id, "object": self._object, "author": self._author}
        self._journal.write({"is": "call", **who, "op": op, "at": monotonic(), **arguments})

    def _note(self, call_id, answer):
        outcome = {"is": "outcome", "id": call_id, "at": monotonic(), **_describe(answer)}
        self._journal.write(outcome)
        return outcome["result"]

    async def _settle(self, call_id, send, answer):
        """Repeat a call with its error's key until there is a verdict, and return that."""
        key = None
        while True:
            result = self._note(call_id, answer)
            if result == "unknown":
                key = answer.key
                self._on_outcome(result)
            in_doubt = result == "unknown" or (key and isinstance(answer, Unavailable))
            if not in_doubt or self._should_stop():
                break
            answer = await _answer_to(send, key)
        if result == "ok":
            self._on_outcome(result)
        return result

    async def _write(self, call_id, send):
        key = call_id if self._random.random() < KEYED_SHARE else None
        if await self._settle(call_id, send, await _answer_to(send, key)) == "ok" and key:
            self._note(call_id, await _answer_to(send, key))

    # Each of these three journals a call, and returns its id, method, handle and arguments.

    def _plan_update(self):
        state, call_id, roll = self._pick(STATES), next(self._ids), self._random.randrange(64)
        slot = f"slot{roll // 8}"
        # A capped list keeps an update off the script's quick path, and both paths need faults.
        update = {"recent": [call_id]} if self._random.random() < 0.2 else {"last": call_id}
        if roll & 1:
            update["notes"] = [call_id]
        if roll & 2:
            update["count"] = self._random.randint(-5, 9)
        if roll & 4:
            update |= {"slots": {slot: call_id}} if roll & 3 else {"remove_slots": [slot]}
        self._begin("update", call_id, update=update)
        return call_id, "apply", state, [update]

    def _plan_say(self):
        chat, call_id = self._pick(CHATS), next(self._ids)
        messages = [{"role": self._random.choice(("user", "assistant")), "content": call_id}]
        if self._random.random() < 0.2:
            messages.append({"role": "assistant", "content": f"{call_id}+"})
        self._begin("say", call_id, messages=messages)
        return call_id, "append", chat, messages

    def _plan_record(self):
        thinking, call_id = self._pick(WORKSPACES), next(self._ids)
        attempt, *others = self._random.sample(ATTEMPTS, self._random.randint(1, 2))
        retired = [other.id for other in others]
        entry = FailedAttempt(
            qname=attempt.qname, tried=attempt.tried, because=call_id, supersedes=retired
        )
        self._begin("record", call_id, entry=entry.id, supersedes=retired)
        return call_id, "record", thinking, [entry]

    async def _update(self):
        await self._write(*_sender(*self._plan_update()))

    async def _say(self):
        await self._write(*_sender(*self._plan_say()))

    async def _record(self):
        await self._write(*_sender(*self._plan_record()))

    async def _batch(self):
        planners = (self._plan_update, self._plan_say, self._plan_record)
        plans = [plan() for plan in self._random.choices(planners, (6, 2, 1), k=8)]
        batch = self._store.batch()
        for _, method, handle, arguments in plans:
            getattr(batch, method)(handle, *arguments)
        await _answer_to(lambda key: batch.commit(), None)
        for plan, answer in zip(plans, batch.results, strict=True):
            await self._settle(*_sender(*plan), answer)

    async def _cancel(self):
        """Abandon a write in flight: its reply must not reach whoever uses the connection next."""
        if isinstance(self._store, AsyncStore):
            call_id, send = _sender(*self._plan_update())
            task = asyncio.create_task(_answer_to(send, None))
            for _ in range(self._random.randint(1, 3)):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                await self._settle(call_id, send, task.result())

    async def _consolidate(self):
        state, call_id = self._pick(STATES), next(self._ids)
        snapshot = await self._refresh()
        update = {"recent": [call_id], "replace_notes": [call_id]}
        self._begin("consolidate", call_id, base=snapshot.cursor)
        await self._write(call_id, functools.partial(state.apply, update, based_on=snapshot))

    async def _compare_and_set(self):
        state, call_id = self._pick(STATES), next(self._ids)
        cursor = (await self._refresh()).cursor
        self._begin("compare_and_set", call_id, base=cursor)
        send = functools.partial(state.apply, {"recent": [call_id]}, expected_version=cursor)
        await self._write(call_id, send)

    async def _transact(self):
        state, call_id = self._pick(STATES), next(self._ids)

        def take_a_turn(ledger):
            return {"recent": [call_id], "turns": ledger.turns + 1}

        self._begin("transact", call_id)
        await self._write(call_id, functools.partial(state.transact, take_a_turn, ["turns"]))

    async def _compact(self):
        chat, call_id = self._pick(CHATS), next(self._ids)

        def summarize(messages):
            return " ".join([call_id, *(message.content.split()[0] for message in messages)])

        self._begin("compact", call_id)
        keep_last = self._random.randrange(6)
        await self._write(call_id, functools.partial(chat.compact, summarize, keep_last))

    async def _pop(self):
        chat, call_id = self._pick(CHATS), next(self._ids)
        self._begin("pop", call_id)
        await self._write(call_id, chat.pop)

    def _saw(self, cursor, value, **when):
        read = {"object": self._object, "cursor": cursor, "digest": digest(value)}
        self._journal.write({"is": "read", **read, **when})

    async def _refresh(self):
        name, started = self._object, monotonic()
        snapshot = await settled(self._handles[name].get(since=self._snapshots.get(name)))
        self._saw(snapshot.cursor, objects.plain_value(name, snapshot), at=started)
        self._snapshots[name] = snapshot
        return snapshot

    async def _read(self):
        handle, started = self._pick(objects.NAMES), monotonic()
        self._saw(*await objects.read_now(self._object, handle), at=started)

    async def _read_since(self):
        self._pick(STATES + CHATS)
        await self._refresh()

    async def _read_past(self):
        handle = self._pick(STATES + CHATS)
        version = max((await self._refresh()).version - self._random.randrange(10), 0)
        try:
            snapshot = await settled(handle.at(version))
        except (HistoryTrimmed, InvalidInput):
            return  # A compaction is in the way, or a failover has taken the version.
        self._saw(snapshot.cursor, objects.plain_value(self._object, snapshot))


def _sender(call_id, method, handle, arguments):
    return call_id, functools.partial(getattr(handle, method), *arguments)


async def _answer_to(send, key):
    try:
        return await settled(send(key=key))
    except (OutcomeUnknown, NotDurable, Unavailable, VersionConflict) as error:
        return error


def _describe(answer):
    if isinstance(answer, OutcomeUnknown | NotDurable):
        return {"result": "unknown", "error": type(answer).__name__}
    if isinstance(answer, Unavailable | VersionConflict):
        return {"result": "refused", "error": type(answer).__name__}
    if isinstance(answer, Exception):
        raise answer
    answer = getattr(answer, "commit", answer)
    if answer is None:
        return {"result": "nothing"}
    if isinstance(answer, Commit):
        return {"result": "ok", "cursor": answer.cursor}
    return {"result": "ok", "popped": answer.content}
