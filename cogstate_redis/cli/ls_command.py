"""`cogstate ls`."""

from __future__ import annotations

from typing import Annotated

import typer

from cogstate_redis import ObjectInfo
from cogstate_redis.cli.common import (
    DEFAULT_NAMESPACE,
    DEFAULT_URL,
    AsJson,
    Kind,
    Namespace,
    Url,
    open_store,
)
from cogstate_redis.cli.output import Printer, local_time, note, print_json

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def _lifetime(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{seconds / size:.0f}{unit}"


def _cells(row: ObjectInfo) -> list[str]:
    if row.problem or row.updated_at is None:
        return [row.kind, row.id, "-", "-", "unreadable", "-"]
    updated = local_time(row.updated_at)
    return [row.kind, row.id, str(row.version), row.author or "-", updated, _lifetime(row.ttl)]


def ls(
    kind: Annotated[
        Kind | None,
        typer.Option(
            "--kind", metavar="KIND", help="Only state, conversation, thinking or checkpoint."
        ),
    ] = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    namespace: Namespace = DEFAULT_NAMESPACE,
) -> None:
    """List the objects in the namespace."""
    with open_store(url, namespace) as store:
        rows = [row for row in store.list() if kind in (None, row.kind)]
    if as_json:
        print_json(rows)
    elif not rows:
        note(f"Namespace {namespace!r} holds no {kind + ' ' if kind else ''}objects.")
    else:
        printer = Printer()
        printer.table(["KIND", "ID", "VERSION", "AUTHOR", "UPDATED", "TTL"], map(_cells, rows))
        for row in rows:
            if row.problem:
                printer.row("problem", row.problem, width=9, style="red")
