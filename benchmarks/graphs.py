"""Beside LangGraph's SqliteSaver, which writes to disk and is not made for concurrent writers."""

import operator
import tempfile
import uuid
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from benchmarks import payloads
from benchmarks.harness import Bench, Row, median_time
from cogstate_redis import Store
from cogstate_redis.integrations.langgraph import CogStateSaver


class Mind(TypedDict, total=False):
    working_notes: Annotated[list[Any], operator.add]
    stream_outputs: Annotated[dict[str, Any], operator.or_]
    confidence: float


def _graph(saver: Any) -> Any:
    builder = StateGraph(Mind)
    builder.add_node("think", lambda state: {"confidence": 0.5})
    builder.add_edge(START, "think")
    return builder.compile(checkpointer=saver)


def langgraph(bench: Bench) -> None:
    seed, count = payloads.notes(1000), bench.sized(30)
    change = payloads.update(payloads.texts(0, 1)[0])
    plain = change.model_dump(exclude_none=True)

    def on_a_thread(graph: Any, step: str) -> float:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        graph.invoke({"working_notes": [note.model_dump() for note in seed]}, config)
        if step == "update":
            return median_time(lambda: graph.update_state(config, plain, "think"), count)
        return median_time(lambda: graph.invoke({"confidence": 0.1}, config), count)

    with (
        Store(bench.url, author="bench") as store,
        tempfile.TemporaryDirectory() as folder,
        SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as sqlite,
    ):
        state, theirs, ours = store.state("graph"), _graph(sqlite), _graph(CogStateSaver(store))

        def apply() -> float:
            state.apply({"replace_working_notes": seed})
            return median_time(lambda: state.apply(change), count)

        times = bench.in_turns(
            {
                "apply": apply,
                "their update": lambda: on_a_thread(theirs, "update"),
                "our update": lambda: on_a_thread(ours, "update"),
                "their run": lambda: on_a_thread(theirs, "run"),
                "our run": lambda: on_a_thread(ours, "run"),
            }
        )
    peer = "`update_state` on `SqliteSaver`"
    bench.rows += [
        Row("One update at 1,000 notes", peer, "s", times["apply"], times["their update"]),
        Row(
            "`update_state` on `CogStateSaver`",
            peer,
            "s",
            times["our update"],
            times["their update"],
        ),
        Row(
            "A graph's run on `CogStateSaver`",
            "the same on `SqliteSaver`",
            "s",
            times["our run"],
            times["their run"],
        ),
    ]
