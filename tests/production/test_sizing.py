"""Measures the memory table of docs/production.md. With `-s`, it prints the figures."""

import re

import pytest

from cogstate_redis import Hypothesis, Store
from tests.production import page
from tests.production.workload import all_keys

TEXT = "x" * 200


def first_write(store, n):
    store.state(f"task-{n}").apply({"confidence": 0.5})


def note(store, n):
    store.state("task").apply({"working_notes": [{"content": TEXT}]})


def message(store, n):
    store.conversation("task").add_user_message(TEXT)


def hypothesis(store, n):
    store.thinking("repo").record(Hypothesis(qname=f"app.f{n}", summary=TEXT, confidence=0.5))


def keyed(store, n):
    store.state("task").apply({"confidence": 0.5}, key=f"job-{n}")


# A row's title: the write that is repeated, and the keys that are weighed.
ROWS = {
    "A `CognitiveState` after its first write": (first_write, rb"\}(:log)?$"),
    "A receipt": (first_write, rb":r:"),
    "A working note": (note, rb":f:"),
    "A message": (message, rb":f:"),
    "A hypothesis": (hypothesis, rb":f:"),
    "A change that added a note": (note, rb":log$"),
    "A change that added a message": (message, rb":log$"),
    "A caller's `key=`": (keyed, rb":keys$"),
}


@pytest.mark.parametrize("row", ROWS)
def test_the_page_gives_the_measured_bytes(server, namespace, row):
    write, weighed = ROWS[row]
    # Items share a key's overhead, so it takes many to find their cost. Objects do not.
    count = 20 if write is first_write else 500
    with Store(server.url, namespace=namespace) as store, server.client() as raw:
        for n in range(count):
            write(store, n)
        pipeline = raw.pipeline(transaction=False)
        for key in all_keys(raw, namespace):
            if re.search(weighed, key):
                pipeline.memory_usage(key, samples=0)
        measured = sum(pipeline.execute()) / count
    print(f"\n| {row} | {measured:,.0f} |")
    stated = re.search(rf"^\| {re.escape(row)} \| ([\d,]+) \|", page.text(), re.MULTILINE)[1]
    # Versions and allocators differ by this much.
    assert measured == pytest.approx(int(stated.replace(",", "")), rel=0.35)
