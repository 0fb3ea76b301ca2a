"""CogStateSession keeps the SDK's Session protocol."""

import asyncio
import gc
import random
import subprocess
import sys

import pytest
import redis.asyncio

pytest.importorskip("agents")

from agents.memory import Session, SessionSettings, SQLiteSession

from cogstate_redis import AsyncStore, InvalidInput, OutcomeUnknown, Store, Unavailable
from cogstate_redis.integrations.openai_agents import CogStateSession

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def async_store(url, namespace):
    async with AsyncStore(url, namespace=namespace) as store:
        yield store


@pytest.fixture
async def memory(cogstate_url):
    async with AsyncStore(cogstate_url) as store:
        yield store


def user(text):
    return {"role": "user", "content": str(text)}


def answer(text):
    part = {"type": "output_text", "text": str(text), "annotations": [{"at": [1, 2.0, None]}]}
    return {"id": "msg", "type": "message", "role": "assistant", "content": [part]}


def call(call_id):
    return {"type": "function_call", "call_id": call_id, "name": "look", "arguments": "{}"}


def output(call_id):
    return {"type": "function_call_output", "call_id": call_id, "output": "é\n😀"}


def vandalise(value):
    assert type(value) in (dict, list), "a caller must get plain containers"
    for child in list(value.values() if isinstance(value, dict) else value):
        if isinstance(child, dict | list):
            vandalise(child)
    value.clear()


async def test_random_operations_match_sqlite_session(async_store, backend):
    chance, reference = random.Random(backend), SQLiteSession("chat")
    # Two sessions take turns, so that each one's last snapshot keeps going stale.
    sessions = [CogStateSession("chat", async_store) for _ in range(2)]
    for step in range(90):
        session = chance.choice(sessions)
        [action] = chance.choices(["add", "all", "some", "pop", "clear"], [6, 6, 3, 4, 1])
        if action == "add":
            makers = chance.choices([user, answer, call, output], k=chance.choice([0, 1, 3, 130]))
            items = [make(f"{step}.{n}") for n, make in enumerate(makers)]
            await reference.add_items(items)
            await session.add_items(items)
            vandalise(items)
        elif action == "pop":
            assert await session.pop_item() == await reference.pop_item()
        elif action == "clear":
            await reference.clear_session()
            await session.clear_session()
        else:
            limit = None if action == "all" else chance.choice([0, 1, 2, 7, 2**31 - 1])
            items = await session.get_items(limit)
            assert items == await reference.get_items(limit)
            vandalise(items)
    reference.close()


async def test_a_replaced_item_that_compares_equal_is_not_served_stale(memory):
    session = CogStateSession("chat", memory)
    await session.add_items([{"type": "x", "value": 1}])
    await session.get_items()
    await session.pop_item()
    await session.add_items([{"type": "x", "value": True}])
    assert (await session.get_items())[0]["value"] is True


async def test_reads_follow_compaction_and_trimmed_history(async_store):
    session = CogStateSession("chat", async_store)
    chat = async_store.conversation("chat", history=2)
    await chat.append(*map(user, range(200)))
    await session.get_items()
    await chat.compact(lambda _: "so far", keep_last=1)
    assert await session.get_items() == [user("so far"), user(199)]
    for n in range(8):
        await chat.append(user(n))
    assert await session.get_items() == [user("so far"), user(199), *map(user, range(8))]


async def test_a_repeated_full_read_fetches_only_what_is_new(proxy, namespace):
    async with AsyncStore(proxy.url, namespace=namespace) as store:
        session, items = CogStateSession("chat", store), [user("x" * 270)] * 1000
        await session.add_items(items)
        await session.get_items()
        await session.add_items([answer("new")])
        proxy.reset_counters()
        assert await session.get_items() == [*items, answer("new")]
        assert proxy.round_trips == 1
        assert proxy.bytes_received < 2000


@pytest.mark.parametrize("collecting", [True, False])
async def test_a_read_leaves_the_garbage_collector_as_it_was(memory, collecting):
    session = CogStateSession("chat", memory)
    await session.add_items([user("x")] * 1000)
    (gc.enable if collecting else gc.disable)()
    try:
        await session.get_items()
        assert gc.isenabled() is collecting
    finally:
        gc.enable()


async def test_concurrent_tasks_lose_nothing_and_pop_each_item_once(async_store):
    sessions = [CogStateSession("chat", async_store) for _ in range(3)]

    async def work(n):
        session = sessions[n % 3]
        await session.add_items([call(f"c{n}"), output(f"c{n}")])
        seen = await session.get_items()
        assert seen[seen.index(call(f"c{n}")) + 1] == output(f"c{n}")
        vandalise(seen)

    await asyncio.gather(*map(work, range(15)))
    stored = await sessions[0].get_items()
    popped = await asyncio.gather(*(sessions[n % 3].pop_item() for n in range(30)))
    assert len(stored) == 30
    assert sorted(map(str, popped)) == sorted(map(str, stored))


async def test_calls_on_one_session_take_effect_in_order(async_store):
    session = CogStateSession("chat", async_store)
    adds = [session.add_items([user(n)]) for n in range(5)]
    *_, popped, items = await asyncio.gather(*adds, session.pop_item(), session.get_items())
    assert (popped, items) == (user(4), [*map(user, range(4))])


async def test_lost_replies_double_no_add_and_no_pop(proxy, namespace):
    async with AsyncStore(proxy.url, namespace=namespace) as store:
        session = CogStateSession("chat", store)
        proxy.drop_replies(every=2)
        for n in range(8):
            await session.add_items([user(n), answer(n)])
            assert await session.pop_item() == answer(n)
        assert await session.get_items() == [*map(user, range(8))]
        await session.clear_session()
        assert await session.get_items() == []
        assert proxy.dropped_replies >= 16


async def test_an_unknown_outcome_can_be_repeated_with_its_key(proxy, server, namespace):
    async with (
        AsyncStore(proxy.url, namespace=namespace, deadline=0.5) as hasty,
        AsyncStore(server.url, namespace=namespace) as patient,
    ):
        session = CogStateSession("chat", patient)
        await session.add_items([user(1)])
        proxy.drop_replies()
        with pytest.raises(OutcomeUnknown) as caught:
            await CogStateSession("chat", hasty).add_items([user(2)])
        await session.add_items([user(2)], key=caught.value.key)
        assert await session.get_items() == [user(1), user(2)]


async def test_a_cancelled_write_settles_before_the_cancellation_arrives(proxy, namespace):
    async with AsyncStore(proxy.url, namespace=namespace) as store:
        session = CogStateSession("chat", store)
        await session.add_items([user(1)])
        held = proxy.hold_request(disconnect=False)
        adding = asyncio.create_task(session.add_items([user(2)]))
        await asyncio.to_thread(held.wait)
        adding.cancel()
        await asyncio.wait([adding], timeout=0.05)
        assert not adding.done()
        await asyncio.to_thread(held.release)
        with pytest.raises(asyncio.CancelledError):
            await adding
        assert await session.get_items() == [user(1), user(2)]


@pytest.mark.parametrize("settings", [SessionSettings(limit=2), {"limit": 2}])
async def test_settings_give_the_default_limit(memory, settings):
    session = CogStateSession("chat", memory, session_settings=settings)
    await session.add_items([*map(user, range(4))])
    assert isinstance(session, Session)
    assert session.session_settings == SessionSettings(limit=2)
    assert await session.get_items() == [user(2), user(3)]
    assert await session.get_items(3) == [user(1), user(2), user(3)]
    assert await session.get_items(0) == await session.get_items(-1) == []


async def test_window_never_parts_a_call_from_its_result(async_store):
    exact = CogStateSession("chat", async_store)
    valid = CogStateSession("chat", async_store, window=True)
    exchange = [call("a"), call("b"), output("a"), output("b")]
    await exact.add_items([user(1), *exchange])
    assert await valid.get_items(1) == exchange
    await exact.add_items([answer(1), user(2)])
    assert await exact.get_items(3) == [output("b"), answer(1), user(2)]
    assert await valid.get_items(3) == [answer(1), user(2)]
    assert await valid.get_items() == await exact.get_items()


async def test_from_url_owns_its_store(real_url, namespace):
    session = CogStateSession.from_url("chat", url=real_url, key_prefix=namespace, ttl=500)
    await session.add_items([user(1)])
    assert await session.ping()
    await session.close()
    await session.close()
    for use in (session.get_items, session.pop_item, session.clear_session, session.ping):
        with pytest.raises(RuntimeError, match="closed"):
            await use()
    with pytest.raises(Unavailable, match="closed"):
        await session.add_items([])
    async with AsyncStore(real_url, namespace=namespace) as store:
        assert 300 < (await store.conversation("chat").info()).ttl <= 500


async def test_close_leaves_a_shared_store_open(memory):
    session = CogStateSession("chat", memory)
    await session.close()
    await session.add_items([user(1)])
    assert await CogStateSession("chat", memory).get_items() == [user(1)]


async def test_redis_sessions_other_spellings_reach_the_same_history(server, namespace):
    first = CogStateSession.from_url(
        "chat", url=server.url, redis_kwargs={"db": 3}, key_prefix=f"{namespace}:a"
    )
    await first.add_items([user(1)])
    await first.close()
    async with redis.asyncio.from_url(server.url, db=3, decode_responses=True) as client:
        second = CogStateSession("chat", redis_client=client, key_prefix=f"{namespace}:a")
        for _ in range(2):
            assert await second.get_items() == [user(1)]
            await second.close()
        assert await client.ping()


async def test_ping_is_false_while_redis_does_not_answer(proxy, namespace):
    async with AsyncStore(proxy.url, namespace=namespace, deadline=0.2) as store:
        proxy.drop_requests()
        assert await CogStateSession("chat", store).ping() is False


async def test_bad_input_is_refused_by_name_and_writes_nothing(memory, cogstate_url):
    session = CogStateSession("chat", memory)
    with pytest.raises(InvalidInput, match=r"\[1\]\.score"):
        await session.add_items([user(1), {"type": "x", "score": float("nan")}])
    with pytest.raises(InvalidInput, match="list of items"):
        await session.add_items(user(1))
    with pytest.raises(InvalidInput, match="limit"):
        await session.get_items("3")
    assert await session.get_items() == []
    with Store(cogstate_url) as blocking, pytest.raises(InvalidInput, match="AsyncStore"):
        CogStateSession("chat", blocking)
    with pytest.raises(InvalidInput, match="namespace"):
        CogStateSession("chat", memory, key_prefix="other")
    with pytest.raises(InvalidInput, match="id"):
        CogStateSession("", memory)


def test_a_missing_extra_gives_the_install_command():
    code = "import sys; sys.modules['agents'] = None\n"
    code += "import cogstate_redis.integrations.openai_agents"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[openai-agents]"' in done.stderr.splitlines()[-1]
