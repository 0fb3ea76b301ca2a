"""Your own pydantic model as shared state. Set COGSTATE_URL to run on a real server."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from pydantic import BaseModel

from cogstate_redis import Add, Append, Merge, Once, Store


class Source(BaseModel):
    title: str
    trusted: bool = False


class Research(BaseModel):
    question: Annotated[str, Once()] = ""
    sources: Annotated[dict[str, Source], Merge()] = {}
    findings: Annotated[list[str], Append(max_len=100)] = []
    tokens_used: Annotated[int, Add()] = 0
    status: str = "open"


def main():
    with Store(os.environ.get("COGSTATE_URL", "memory://"), ttl=3600) as store:
        research = store.state(f"research-{uuid.uuid4().hex[:8]}", Research)
        research.apply({"question": "Why is checkout slow?"})

        def read_log(name):
            source = Source(title=f"The {name} log")
            return research.apply(
                {"sources": {name: source}, "findings": [f"{name} waits"], "tokens_used": 120}
            )

        with ThreadPoolExecutor() as pool:
            list(pool.map(read_log, ["api", "cache", "database"]))

        snap = research.get()
        research.apply({"findings": ["a late finding"]})
        summary = f"{len(snap.value.findings)} services wait"
        research.apply({"replace_findings": [summary], "status": "done"}, based_on=snap)

        value = research.get(since=snap).value
        print(value.question, value.findings)
        print(f"{len(value.sources)} sources, {value.tokens_used} tokens, {value.status}")
        print("At version 1:", research.at(1).value.status)


if __name__ == "__main__":
    main()
