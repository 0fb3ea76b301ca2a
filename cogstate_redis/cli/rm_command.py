"""`cogstate rm`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from cogstate_redis.cli.common import (
    DEFAULT_AUTHOR,
    DEFAULT_NAMESPACE,
    DEFAULT_URL,
    AsJson,
    Author,
    CommandError,
    KindOption,
    Namespace,
    Url,
    inert,
    open_store,
    resolve,
)
from cogstate_redis.cli.output import print_json, say


def _agreed(question: str) -> bool:
    print(inert(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not (sys.stdin.isatty() and answer.endswith("\n")):
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def rm(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The objects' ids.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    kind: KindOption = None,
    author: Author = DEFAULT_AUTHOR,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    namespace: Namespace = DEFAULT_NAMESPACE,
) -> None:
    """Delete objects, with their history."""
    with open_store(url, namespace, author=author) as store:
        found = [resolve(store, id, kind) for id in dict.fromkeys(ids)]
        names = ", ".join(f"{its_kind} {handle.id!r}" for its_kind, handle in found)
        if not yes and not _agreed(f"Delete {names} from namespace {namespace!r}?"):
            raise CommandError("nothing was deleted: answer y, or pass --yes")
        for its_kind, handle in found:
            handle.delete()
            if not as_json:
                say(f"Deleted {its_kind} {handle.id!r}.")
    if as_json:
        print_json([{"kind": its_kind, "id": handle.id} for its_kind, handle in found])
