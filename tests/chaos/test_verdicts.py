"""Errors tell the truth in orders of events that a random round seldom produces."""

import pytest

from cogstate_redis import NotDurable


def test_not_durable_names_the_keyed_transactions_own_commit(open_at, server):
    open_at(server.url).state("s").apply({"input": "first"})
    state = open_at(server.url, wait_replicas=1, wait_timeout=0.01).state("s")

    with pytest.raises(NotDurable) as raised:
        state.transact(lambda value: {"input": "second"}, key="k")

    snapshot = state.get()
    assert (snapshot.value.input, snapshot.cursor) == ("second", raised.value.commit.cursor)
