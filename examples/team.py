"""A planner, three critics and a synthesiser share one state.

Each worker opens its own store, as it would in its own process. Canned text stands in for model
calls. Set COGSTATE_URL to run on a real server.
"""

import asyncio
import os
import uuid

from cogstate_redis import AsyncStore, LobeOutput, WorkingNote, meditate

URL = os.environ.get("COGSTATE_URL", "memory://team")
TASK = f"slow-checkout-{uuid.uuid4().hex[:8]}"
REVIEW_COST = 300
CONCERNS = {
    "speed": "Warm the cache first",
    "safety": "Expire cached prices",
    "billing": "Expire cached prices",
}


async def planner():
    async with AsyncStore(URL, author="planner", ttl=3600) as store:
        plan = {"current_plan": "Cache the price lookups", "budget_tokens": 1000}
        await store.state(TASK).apply(plan)


async def critic(name):
    async with AsyncStore(URL, author=name) as store:
        state = store.state(TASK)
        await state.wait_for(lambda value: value.current_plan, timeout=30)
        await state.transact(
            lambda value: {"budget_tokens": value.budget_tokens - REVIEW_COST},
            fields=["budget_tokens"],
        )
        review = LobeOutput(lobe_name=name, content=CONCERNS[name], confidence=0.8)
        await state.apply(
            {
                "stream_outputs": {name: review},
                "working_notes": [WorkingNote(content=review.content)],
            }
        )


async def synthesiser():
    async with AsyncStore(URL, author="synthesiser") as store:
        state = store.state(TASK)
        # With several synthesisers, the lease lets one work at a time.
        async with state.lease("synthesis", wait=30) as lease:
            snap = await state.wait_for(
                lambda value: len(value.stream_outputs) == len(CONCERNS), timeout=30
            )
            await state.apply(meditate(snap.value), based_on=snap, lease=lease)
            value = (await state.get(since=snap)).value
            advice = "; ".join(sorted(note.content for note in value.working_notes))
            result = f"{value.current_plan}. {advice}."
            await state.apply({"synthesis_result": result}, lease=lease)
        print(result)
        print(f"{value.budget_tokens} tokens left")


async def main():
    await asyncio.gather(synthesiser(), *map(critic, CONCERNS), planner())


if __name__ == "__main__":
    asyncio.run(main())
