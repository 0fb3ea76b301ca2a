"""What every command shares: options, the store, finding an object, inert text and errors.

A command that talks to a server ends its parameters with
`url: Url = DEFAULT_URL, namespace: Namespace = DEFAULT_NAMESPACE`. It fails by raising
`CommandError` or any `CogStateError`, which `main` turns into one line.
"""

from __future__ import annotations

import re
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cogstate_redis import (
    ConversationHandle,
    StateHandle,
    Store,
    ThinkingHandle,
)

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

DEFAULT_URL = "redis://localhost:6379"
DEFAULT_NAMESPACE = "default"
DEFAULT_AUTHOR = "cli"
# A person is waiting, so a server that is down is reported sooner than a worker would.
_DEADLINE = 10.0


class CommandError(Exception):
    """A failure whose message is all that the user needs to see."""


class Kind(StrEnum):
    """The kinds of object. Each has its own ids."""

    STATE = "state"
    CONVERSATION = "conversation"
    THINKING = "thinking"
    CHECKPOINT = "checkpoint"


def _typed_on(context: Any, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _inherited(context: typer.Context, option: typer.CallbackParam, value: Any) -> Any:
    """An option typed before the subcommand counts as if it were typed after."""
    name, parent = str(option.name), context.parent
    if parent is not None and _typed_on(parent, name) and not _typed_on(context, name):
        return parent.params[name]
    return value


_URL = typer.Option(
    "--url", envvar="COGSTATE_URL", metavar="URL", callback=_inherited, help="The server."
)
Url = Annotated[str, _URL]
# For a command that needs no server unless it is given one.
OptionalUrl = Annotated[str | None, _URL]
Namespace = Annotated[
    str,
    typer.Option(
        "--namespace", "-n", metavar="NAME", callback=_inherited, help="The objects' namespace."
    ),
]
KindOption = Annotated[
    Kind | None,
    typer.Option(
        "--kind", metavar="KIND", help="state, conversation or thinking, if several share the id."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Author = Annotated[
    str, typer.Option("--author", metavar="NAME", help="The name that the changes carry.")
]
Id = Annotated[str, typer.Argument(metavar="ID", help="The object's id.", show_default=False)]

ValueHandle = StateHandle[dict[str, Any]] | ConversationHandle
AnyHandle = ValueHandle | ThinkingHandle


def open_store(url: str, namespace: str, **options: Any) -> Store:
    """A store to use in a `with` block. `options` are those of `Store`."""
    return Store(url, namespace=namespace, **{"deadline": _DEADLINE, **options})


def handle_of(store: Store, kind: Kind, id: str) -> AnyHandle:
    """The handle of an object. A state is opened without a schema, as plain JSON."""
    if kind is Kind.STATE:
        return store.state(id, None)
    if kind is Kind.CONVERSATION:
        return store.conversation(id)
    if kind is Kind.THINKING:
        return store.thinking(id)
    raise CommandError(
        "LangGraph checkpoints can only be listed (ls) and backed up (export --backup) from here: "
        "read or delete a thread through its checkpointer"
    )


def _exists(handle: AnyHandle) -> bool:
    info = handle.info()
    return info.version > 0 or info.problem is not None


def resolve(store: Store, id: str, kind: Kind | None = None) -> tuple[Kind, AnyHandle]:
    """The one object with this id, found without a scan. None, or several, is an error."""
    kinds = [kind] if kind else [Kind.STATE, Kind.CONVERSATION, Kind.THINKING]
    found = [each for each in kinds if _exists(handle_of(store, each, id))]
    if not found:
        wanted = kind or "state, conversation or thinking"
        # Only a scan could tell whether the id is a checkpoint's.
        aside = "" if kind else " (a checkpoint can only be listed and backed up)"
        raise CommandError(
            f"no {wanted} {id!r} in namespace {store.namespace!r}: see cogstate ls{aside}"
        )
    if len(found) > 1:
        choices = " or ".join(f"--kind {each}" for each in found)
        raise CommandError(f"several objects have the id {id!r}: add {choices}")
    return found[0], handle_of(store, found[0], id)


def with_versions(handle: AnyHandle, feature: str) -> ValueHandle:
    """The handle, unless it is of a kind that has no past values to read or copy."""
    if isinstance(handle, ThinkingHandle):
        raise CommandError(
            f"{feature} works on states and conversations, and {handle.id!r} is a thinking "
            "workspace: see cogstate log and cogstate thinking"
        )
    return handle


# C0 and C1 controls, the marks that reorder text, line separators, invisible tags, and the lone
# surrogates that no terminal can be sent.
UNSAFE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)


def inert(text: object, *, multiline: bool = False) -> str:
    r"""Text that can do nothing to a terminal: each control is spelled out, as in `\x1b`.

    Line breaks are spelled out too, unless `multiline`. To give the text to Rich, use `shown`.
    """
    source = str(text)
    if multiline:
        source = source.replace("\r\n", "\n").expandtabs(4)
    safe = UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), source)
    return safe if multiline else safe.replace("\n", "\\n")


def shown(text: object, style: str = "", *, multiline: bool = False) -> Text:
    """Inert text for Rich, which then reads no markup or emoji code in it."""
    from rich.text import Text

    return Text(inert(text, multiline=multiline), style=style)


def console(*, stderr: bool = False) -> Console:
    """A Rich console that reads no markup in strings, and has no colour in a pipe."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    return Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        force_terminal=None if stream.isatty() else False,
    )


_PASSWORDS = (
    re.compile(r"(://[^:/\s]*:)\S*(?=@)"),
    re.compile(r"([?&]\w*password=)[^&\s'\"]*", re.IGNORECASE),
)


def without_passwords(text: str) -> str:
    """The text, with the password of any URL in it hidden."""
    for pattern in _PASSWORDS:
        text = pattern.sub(r"\1***", text)
    return text


def without_label(error: Exception) -> str:
    """One of the library's messages, without the kind and id that it starts with."""
    return re.sub(r"""^[a-z]+ (['"])(?:\\.|(?!\1).)*\1: """, "", str(error), count=1)


def print_error(message: object) -> None:
    """Writes one inert line, with no password in it, to standard error."""
    print(f"error: {inert(without_passwords(str(message)))}", file=sys.stderr)
