"""`cogstate apply`."""

from __future__ import annotations

from typing import Annotated

import typer

from cogstate_redis import CognitiveState, CogStateError, InvalidInput, Store
from cogstate_redis.cli.common import (
    DEFAULT_AUTHOR,
    DEFAULT_NAMESPACE,
    DEFAULT_URL,
    AsJson,
    Author,
    CommandError,
    Id,
    Namespace,
    Url,
    open_store,
    without_label,
)
from cogstate_redis.cli.output import counted, print_json, progress, say
from cogstate_redis.cli.reading import Record, open_source
from cogstate_redis.cli.reading.record import type_name


def _check_update(store: Store, id: str, record: Record) -> None:
    if not isinstance(record.value, dict):
        raise record.error(f"an update is a JSON object, not {type_name(record.value)}")
    state = store.state(id)
    try:
        # A batch checks a write as it is queued, and this one is never sent.
        store.batch().apply(state, record.value)
    except InvalidInput as error:
        raise record.refusal(without_label(error)) from None


def _check_state(store: Store, id: str) -> None:
    """An update would add all the cognitive fields to a state of another schema, for good."""
    stored = store.state(id, None).get()
    if stored.version and (missing := CognitiveState.model_fields.keys() - stored.value.keys()):
        raise CommandError(
            f"state {id!r} is not a cognitive state (it has no field {min(missing)!r}): "
            "update it from Python, with its own schema"
        )


def apply(
    id: Id,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="JSON or JSON Lines; - for standard input.")
    ],
    key: Annotated[
        str | None,
        typer.Option(
            "--key", metavar="KEY", help="Makes a rerun within a day apply nothing twice."
        ),
    ] = None,
    expected_version: Annotated[
        int | None,
        typer.Option(
            "--expected-version",
            metavar="VERSION",
            min=0,
            help="Stop unless the state is at this version and nobody else writes.",
        ),
    ] = None,
    author: Author = DEFAULT_AUTHOR,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    namespace: Namespace = DEFAULT_NAMESPACE,
) -> None:
    """Apply updates to a cognitive state, one commit each.

    The state is created if need be. Nothing is written unless every update is valid.
    """
    if key == "":
        raise CommandError("--key is empty")
    with open_store(url, namespace, author=author) as store, open_source(file) as source:
        state, total = store.state(id), 0
        with progress("Checking", source.size) as advance:
            for record in source.records(advance):
                _check_update(store, id, record)
                total += 1
        _check_state(store, id)
        expected: int | str | None = expected_version
        with progress("Applying", total) as advance:
            for done, record in enumerate(source.records()):
                try:
                    commit = state.apply(
                        record.value, key=key and f"{key}:{done}", expected_version=expected
                    )
                except CogStateError as error:
                    outcome = f"{done:,} of {counted(total, 'update')} applied before this one"
                    raise record.error(f"{error} ({outcome})") from error
                expected = None if expected is None else commit.cursor
                advance(1)
    if as_json:
        print_json({"id": id, "updates": total, "version": commit.version, "cursor": commit.cursor})
    else:
        say(f"Applied {counted(total, 'update')}: state {id!r} is at version {commit.version}.")
