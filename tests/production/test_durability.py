"""A store that waits acknowledges only what a replica or the disk has."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cogstate_redis import NotDurable, Store
from tests.production.workload import WRITES, board, seed
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


def has_waitaof(server):
    return server.call("COMMAND", "INFO", "WAITAOF") != [None]


def test_an_acknowledged_write_is_on_the_replica(open_at, replicated):
    master, replica = replicated
    store = open_at(master.url, wait_replicas=1, wait_timeout=30)
    seed(store)
    with ThreadPoolExecutor() as pool:
        with replica.frozen():
            pending = pool.submit(board(store).apply, {"hits": 1})
            wait_until(lambda: master.info("clients")["blocked_clients"])
            assert not pending.done()
        commit = pending.result()
    master.kill()
    replica.call("REPLICAOF", "NO", "ONE")
    assert board(open_at(replica.url)).get().cursor == commit.cursor


def test_every_kind_of_write_waits(open_at, own_server):
    server = own_server()
    seed(open_at(server.url))
    store = open_at(server.url, wait_replicas=1, wait_timeout=0.001)
    server.call("CONFIG", "SET", "hz", 500)
    for write in [*WRITES.values(), lambda s: board(s).delete()]:
        with pytest.raises(NotDurable, match="0 of 1 replicas"):
            write(store)


@pytest.mark.parametrize("key", [None, "mine"])
def test_a_write_that_fell_short_is_applied_and_can_wait_again(open_at, replicated, key):
    master, replica = replicated
    hasty = open_at(master.url, wait_replicas=1, wait_timeout=0.05)
    with replica.frozen():
        with pytest.raises(NotDurable, match=r"state 'board'.*0 of 1 replicas") as first:
            board(hasty).apply({"hits": 1}, key=key)
        assert board(hasty).get().cursor == first.value.commit.cursor
        # A new connection has written nothing, so a bare WAIT on it would succeed at once.
        other = open_at(master.url, wait_replicas=1, wait_timeout=0.05)
        with pytest.raises(NotDurable) as second:
            board(other).apply({"hits": 1}, key=first.value.key)
    patient = open_at(master.url, wait_replicas=1, wait_timeout=30)
    assert board(patient).apply({"hits": 1}, key=second.value.key) == first.value.commit
    assert board(open_at(replica.url)).read("hits") == 1


@pytest.mark.parametrize("lost", ["EVALSHA", "WAIT"])
def test_a_resent_commit_waits_too(open_at, replicated, lost):
    master, replica = replicated
    seed(open_at(master.url, wait_replicas=1, wait_timeout=30))
    with Proxy(master.port, targets={lost}) as proxy, replica.frozen():
        store = open_at(proxy.url, wait_replicas=1, wait_timeout=0.05)
        proxy.drop_replies(times=1)
        with pytest.raises(NotDurable, match="0 of 1 replicas") as caught:
            board(store).apply({"hits": 1})
        assert proxy.dropped_replies == 1
        assert (caught.value.commit.version, board(store).read("hits")) == (2, 2)


def test_not_durable_names_only_a_commit_that_the_call_made(open_at, server):
    open_at(server.url).state("it").apply({"input": "someone else's"})
    state = open_at(server.url, wait_replicas=1, wait_timeout=0.02).state("it")
    assert state.apply({}).version == 1
    with pytest.raises(NotDurable) as caught:
        state.transact(lambda value: {"input": "mine"}, key="k")
    assert (caught.value.commit.version, state.read("input")) == (2, "mine")


def test_a_cluster_waits_on_the_objects_master(open_at, cluster):
    with pytest.raises(NotDurable, match="0 of 1 replicas"):
        board(open_at(cluster.url, wait_replicas=1, wait_timeout=0.01)).apply({"hits": 1})


def test_wait_aof(open_at, own_server, server_binary):
    server = own_server("--appendonly", "yes", "--appendfsync", "always", binary=server_binary)
    store = open_at(server.url, wait_aof=True, wait_timeout=30)
    if has_waitaof(server):
        commit = board(store).apply({"hits": 1})
        assert server.info("commandstats")["cmdstat_waitaof"]["calls"] >= 1
        assert store.check().ok
    else:
        with pytest.raises(NotDurable, match=r"7\.2") as caught:
            board(store).apply({"hits": 1})
        commit = caught.value.commit
        assert not store.check().ok
    server.restart()
    assert board(store).get().cursor == commit.cursor


@pytest.mark.parametrize(
    ("options", "reason"),
    [((), "appendonly yes"), (("--appendonly", "yes", "--appendfsync", "no"), "not synced")],
)
def test_wait_aof_falls_short_where_nothing_is_synced(open_at, own_server, options, reason):
    server = own_server(*options)
    if not has_waitaof(server):
        pytest.skip("needs Redis 7.2 or later")
    store = open_at(server.url, wait_aof=True, wait_timeout=0.05)
    with pytest.raises(NotDurable, match=reason):
        board(store).apply({"hits": 1})
    assert board(store).read("hits") == 1


def test_wait_aof_covers_the_replicas_file(replicated):
    master, replica = replicated
    if not has_waitaof(master):
        pytest.skip("needs Redis 7.2 or later")
    both = {"wait_aof": True, "wait_replicas": 1}
    with Store(master.url, wait_timeout=30, **both) as store:
        assert board(store).apply({"hits": 1}).version == 1
    replica.call("CONFIG", "SET", "appendonly", "no")
    hasty = Store(master.url, wait_timeout=0.2, **both)
    with hasty, pytest.raises(NotDurable, match="0 of 1 replicas"):
        board(hasty).apply({"hits": 1})
