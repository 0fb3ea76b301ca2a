"""LangGraph's own conformance suite, on every back end and both kinds of store."""

import asyncio

from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.capabilities import Capability

from cogstate_redis import AsyncStore, Store
from cogstate_redis.integrations.langgraph import CogStateSaver


def test_every_conformance_test_passes_and_none_is_skipped(url, flavour, namespace):
    @checkpointer_test(name="CogStateSaver")
    async def saver():
        if flavour == "sync":
            with Store(url, namespace=namespace) as store:
                yield CogStateSaver(store)
        else:
            async with AsyncStore(url, namespace=namespace) as store:
                yield CogStateSaver(store)

    results = asyncio.run(validate(saver)).results

    assert [failure for result in results.values() for failure in result.failures] == []
    assert set(results) == {capability.value for capability in Capability}
    assert all(result.passed and not result.tests_skipped for result in results.values())
    assert sum(result.tests_passed for result in results.values()) >= 81
