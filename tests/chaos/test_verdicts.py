"""Errors tell the truth in orders of events that a random round seldom produces."""

import pytest

from cogstate_redis import NotDurable, Store, VersionConflict
from tests.support.workers import run_workers


def write_elsewhere(_index, url, namespace):
    with Store(url, namespace=namespace) as store:
        store.state("s").apply({"input": "second"})


def test_a_refused_write_stays_refused_when_its_first_try_arrives_late(
    open_at, server, proxy, namespace
):
    state = open_at(proxy.url).state("s")
    state.apply({"input": "first"})
    held = proxy.hold_request()

    with pytest.raises(VersionConflict):
        state.apply({"input": "refused"}, expected_version=2)
    # A write from this process would reuse the receipt, and so shut the late try out.
    run_workers(write_elsewhere, 1, server.url, namespace)
    held.release()

    assert state.get().value.input == "second"


def test_not_durable_names_the_keyed_transactions_own_commit(open_at, server):
    open_at(server.url).state("s").apply({"input": "first"})
    state = open_at(server.url, wait_replicas=1, wait_timeout=0.01).state("s")

    with pytest.raises(NotDurable) as raised:
        state.transact(lambda value: {"input": "second"}, key="k")

    snapshot = state.get()
    assert (snapshot.value.input, snapshot.cursor) == ("second", raised.value.commit.cursor)
