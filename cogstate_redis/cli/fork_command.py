"""`cogstate fork`."""

from __future__ import annotations

from typing import Annotated

import typer

from cogstate_redis.cli.common import (
    DEFAULT_AUTHOR,
    DEFAULT_NAMESPACE,
    DEFAULT_URL,
    AsJson,
    Author,
    Id,
    KindOption,
    Namespace,
    Url,
    open_store,
    resolve,
    with_versions,
)
from cogstate_redis.cli.output import print_json, say


def fork(
    id: Id,
    new_id: Annotated[str, typer.Argument(metavar="NEW_ID", help="An id that is not in use.")],
    at: Annotated[
        int | None, typer.Option("--at", metavar="VERSION", min=1, help="Copy an earlier version.")
    ] = None,
    kind: KindOption = None,
    author: Author = DEFAULT_AUTHOR,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    namespace: Namespace = DEFAULT_NAMESPACE,
) -> None:
    """Copy a state or a conversation to a new id."""
    with open_store(url, namespace, author=author) as store:
        kind, handle = resolve(store, id, kind)
        with_versions(handle, "fork").fork(new_id, at)
    if as_json:
        print_json({"kind": kind, "id": new_id, "source": id, "at": at})
    else:
        say(f"Forked {kind} {id!r}{f' at version {at}' if at else ''} to {new_id!r}.")
