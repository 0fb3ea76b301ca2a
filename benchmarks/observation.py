"""From a commit to a watcher in another process, beside a bare XADD and a blocked XREAD."""

import itertools
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import redis

from benchmarks import payloads
from benchmarks.harness import Bench, Processes, Row
from cogstate_redis import Store


def _watch(url: str, cursor: str, count: int) -> list[float]:
    with Store(url) as store:
        changes = store.state("watched").watch(after=cursor, idle_timeout=30)
        return [time.monotonic() for _ in itertools.islice(changes, count)]


def _read_stream(url: str, last: Any, count: int) -> list[float]:
    arrivals: list[float] = []
    with redis.Redis.from_url(url, protocol=2) as client:
        while len(arrivals) < count:
            reply: Any = client.xread({"stream": last}, block=1000)
            for _, entries in reply:
                arrivals += [time.monotonic()] * len(entries)
                last = entries[-1][0]
    return arrivals


def latency(bench: Bench) -> None:
    change, count = payloads.update(payloads.texts(0, 1)[0]), bench.sized(300)
    fields: Any = {"update": change.model_dump_json(exclude_none=True)}
    with Store(bench.url, author="bench") as store, Processes(1) as processes:
        state = store.state("watched")

        def delay(
            listen: Callable[..., list[float]], after: Any, write: Callable[[], object]
        ) -> float:
            listening, sent = processes.submit(listen, bench.url, after, count), []
            while not bench.client.info("clients")["blocked_clients"]:
                time.sleep(0.005)
            for _ in range(count):
                # Long enough for the watcher to be blocked again.
                time.sleep(0.001)
                sent.append(time.monotonic())
                write()
            return median(b - a for a, b in zip(sent, listening.result(), strict=True))

        def add() -> Any:
            return bench.client.xadd("stream", fields)

        times = bench.in_turns(
            {
                "ours": lambda: delay(
                    _watch, state.apply(change).cursor, lambda: state.apply(change)
                ),
                "bare": lambda: delay(_read_stream, add(), add),
            }
        )
    work, peer = "From commit to watcher", "bare `XADD` to a blocked `XREAD`"
    bench.rows.append(Row(work, peer, "s", times["ours"], times["bare"], 2.5, 1.3))
