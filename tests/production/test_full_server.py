"""At its memory limit a server refuses writes, and everything that frees memory still works."""

import pytest

from cogstate_redis import Unavailable
from tests.production.workload import GUESS, WRITES, board, chat, data_keys, ideas, seed


def test_writes_fail_at_once_and_the_rest_works(open_at, own_server, server_binary, namespace, log):
    server = own_server(binary=server_binary)
    store = open_at(server.url, deadline=600)
    seed(store)
    before = list(store.dump())
    with board(store).lease("held") as lease, server.client() as raw:
        server.call("CONFIG", "SET", "maxmemory", 1)
        server.call("SCRIPT", "FLUSH")
        for write in WRITES.values():
            with pytest.raises(Unavailable, match="out of memory"):
                write(store)
        assert list(store.dump()) == before
        assert board(store).get().value.notes == ["a", "b"]
        assert len(chat(store).window(last=2)) == 2
        assert ideas(store).gather(["app.get"]).entries.hypotheses == [GUESS]
        assert [change.version for change in board(store).watch(0, idle_timeout=0)] == [1]
        assert [f.topic for f in store.check().findings if f.level == "error"] == ["memory"]
        lease.renew()
        for handle in (board, chat, ideas):
            assert handle(store).delete().version == 2
        assert data_keys(raw, namespace) == []
    assert server.call("KEYS", "*:lease:held") == []
    assert log.records == []
    server.call("CONFIG", "SET", "maxmemory", 0)
    assert board(store).apply({"hits": 1}).version == 1
