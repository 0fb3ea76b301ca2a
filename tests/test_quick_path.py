"""The commit script's quick path must store what its general path does."""

import random
import re
from typing import Annotated

import pytest
from pydantic import BaseModel

from cogstate_redis import Add, Append, Merge, Message, Messages, Store


class Board(BaseModel):
    title: str = ""
    votes: Annotated[int, Add()] = 0
    owners: Annotated[dict[str, str], Merge()] = {}
    tasks: Annotated[list[str], Append()] = []
    talk: Annotated[list[Message], Messages()] = []


def random_update(chance):
    def text():
        return "".join(chance.choices('ab ,"\n%\\é', k=chance.randint(0, 4)))

    update = {
        "title": text(),
        "votes": chance.randint(-(10**14), 10**14),
        "owners": {chance.choice(["a", "b", 'c"']): text()},
        "tasks": [text() for _ in range(chance.randint(1, 3))],
        "talk": [{"role": "user", "content": text()} for _ in range(chance.randint(1, 3))],
    }
    return dict(chance.sample(sorted(update.items()), chance.randint(1, 5)))


def stored(client, id):
    """Every data key's content and whether it expires, without the random ids and the times."""
    read = {
        b"hash": lambda key: sorted(client.hgetall(key).items()),
        b"list": lambda key: client.lrange(key, 0, -1),
        b"stream": client.xrange,
    }
    return {
        key.partition(b"}")[2]: (
            re.sub(r"\b[0-9a-f]{12,13}\b", "#", repr(read[client.type(key)](key))),
            client.pttl(key) > 0,
        )
        for key in client.scan_iter(f"*{{{id}}}*")
        if b"}:r:" not in key
    }


@pytest.mark.parametrize("ttl", [None, 600])
def test_both_paths_store_and_publish_the_same(own_server, server_binary, ttl):
    server, chance = own_server(binary=server_binary), random.Random(7)
    client = server.client()
    with (
        Store(server.url, author="a b", ttl=ttl, history=25) as store,
        store.subscribe() as notices,
    ):
        quick, general = store.state("quick", Board), store.state("general", Board)
        for version in range(60):
            update = random_update(chance)
            client.config_resetstat()
            quick.apply(update)
            # Only the general path asks a map for several keys at once, with a second HMGET.
            if version and "owners" in update:
                assert client.info("commandstats")["cmdstat_hmget"]["calls"] == 1
            general.apply(update, expected_version=version)
            first, second = next(notices), next(notices)
            assert (first.version, first.author, first.fields) == (
                version + 1,
                "a b",
                second.fields,
            )
            assert stored(client, "quick") == stored(client, "general")
