"""Checked by `mypy --strict`, never run. An ignore comment marks a call that must be an error."""

from typing import Annotated, Any, assert_type

from pydantic import BaseModel

from cogstate_redis import (
    CLEAR,
    Append,
    AsyncStateHandle,
    AsyncStore,
    CognitiveState,
    Commit,
    ConversationState,
    Snapshot,
    StateHandle,
    Store,
    meditate,
)


class MySchema(BaseModel):
    log: Annotated[list[str], Append(max_len=10)] = []
    owner: str | None = None


def with_a_store(store: Store) -> None:
    state = store.state("s", MySchema, ttl=CLEAR)
    snap = state.get()
    assert_type(snap, Snapshot[MySchema])
    assert_type(state.get(since=snap).value, MySchema)
    assert_type(state.at(1).value, MySchema)
    assert_type(state.fork("copy"), StateHandle[MySchema])
    assert_type(state.wait_for(lambda value: assert_type(value, MySchema).log).value, MySchema)
    assert_type(state.transact(lambda value: {"owner": assert_type(value, MySchema).owner}), Commit)
    with state.lease("plan") as lease:
        assert_type(state.apply({"owner": CLEAR}, based_on=snap, lease=lease), Commit)
    for change in state.watch():
        assert_type(change.apply_to(snap.value), MySchema)

    mind = store.state("s")
    assert_type(mind.get().value, CognitiveState)
    mind.apply(meditate(mind.get().value))
    assert_type(store.state("s", None).get().value, dict[str, Any])
    assert_type(store.conversation("c").fork("copy").get().value, ConversationState)

    mind.get(since=snap)  # type: ignore[arg-type]
    store.state("s", int)  # type: ignore[type-var]


async def with_an_async_store(store: AsyncStore) -> None:
    async def decide(value: MySchema) -> dict[str, str] | None:
        return None if value.owner else {"owner": "me"}

    state = store.state("s", MySchema)
    snap = await state.get()
    assert_type(snap.value, MySchema)
    assert_type((await state.at(1)).value, MySchema)
    assert_type(await state.fork("copy"), AsyncStateHandle[MySchema])
    assert_type((await state.wait_for(lambda value: value.log)).value, MySchema)
    async with state.lease("plan") as lease:
        assert_type(await state.transact(decide, lease=lease), Commit)
    async for change in state.watch():
        assert_type(change.apply_to(snap.value), MySchema)

    assert_type((await store.state("s").get()).value, CognitiveState)
    await store.state("s").transact(decide)  # type: ignore[arg-type]
