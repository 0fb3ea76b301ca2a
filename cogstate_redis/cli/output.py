"""Printing: JSON for scripts, rows and tables for people, and progress bars."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Any

import orjson

from cogstate_redis.cli.common import UNSAFE, console, inert, shown

_SUSPECT = re.compile(rb"[\x7f-\xff]")


def json_bytes(value: Any, *, indent: bool = False) -> bytes:
    """A line of UTF-8 JSON. What could act on a terminal is escaped, which changes no value."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z | (orjson.OPT_INDENT_2 if indent else 0)
    data = orjson.dumps(value, option=options)
    if not _SUSPECT.search(data):
        return data
    return UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], data.decode()).encode()


def canonical(value: Any) -> bytes:
    """Equal for equal JSON. Unlike `==`, it tells true from 1."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def write_all(file: IO[bytes], data: bytes) -> None:
    """Writes every byte or raises. An unbuffered stream may take only a part at a time."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def print_json(value: Any, *, indent: bool = True) -> None:
    """Writes JSON to standard output, as UTF-8 whatever the locale."""
    write_all(sys.stdout.buffer, json_bytes(value, indent=indent))
    sys.stdout.buffer.flush()


def say(message: str) -> None:
    """Prints one inert line."""
    print(inert(message))


def note(message: str) -> None:
    """Prints one inert line beside the output, on standard error."""
    print(inert(message), file=sys.stderr)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun: `1 message`, `1,200 messages`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def local_time(moment: datetime) -> str:
    """A moment in the local time zone, to the second."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


class Printer:
    """Prints inert rows as they come. A terminal gets colour and wrapping; a pipe gets neither."""

    def __init__(self) -> None:
        self._console = console() if sys.stdout.isatty() else None

    def heading(self, text: str) -> None:
        """A line in bold."""
        self.row(text, style="bold")

    def row(self, label: str, text: str = "", *, width: int = 0, style: str = "cyan") -> None:
        """A label padded to `width`, and beside it text whose later lines are indented."""
        from rich.cells import cell_len

        lead = inert(label)
        if text:
            lead += " " * max(width - cell_len(lead), 1)
        indent = " " * width
        if self._console is None:
            print(lead + inert(text, multiline=True).replace("\n", "\n" + indent))
            return
        # A label too long for its column pushes the text down, so that the text stays aligned.
        overlong = bool(text) and cell_len(lead) > width
        line = shown(lead.rstrip() if overlong else lead)
        line.stylize(style)
        room = max(self._console.width - width, 10)
        for number, part in enumerate(shown(text, multiline=True).wrap(self._console, room)):
            part.rstrip()
            line.append(f"\n{indent}" if number or overlong else "").append(part)
        self._console.print(line, overflow="fold")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Aligned columns. In a pipe each row is one line, however long."""
        cells = [[inert(cell) for cell in row] for row in (headers, *rows)]
        if self._console is None:
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            for row in cells:
                print("  ".join(map(str.ljust, row, widths)).rstrip())
            return
        from rich.table import Table

        table = Table(box=None, pad_edge=False)
        for header in headers:
            table.add_column(header, overflow="fold")
        for row in cells[1:]:
            table.add_row(*map(shown, row))
        self._console.print(table)


@contextmanager
def progress(action: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Gives a function that advances a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield int
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    with Progress(
        action,
        BarColumn(),
        TaskProgressColumn(text_format_no_percentage="{task.completed:,}"),
        TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(action, total=total)
        yield lambda amount: bar.advance(task, amount)
