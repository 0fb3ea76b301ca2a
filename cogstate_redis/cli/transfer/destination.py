"""Where an export goes: standard output, or a file that appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cogstate_redis.cli.common import CommandError


def _refuse_existing(name: str, overwrite: bool) -> None:
    if not overwrite and os.path.exists(name):
        raise CommandError(f"{name} exists: pass --overwrite to replace it")


@contextmanager
def _atomic(name: str, overwrite: bool) -> Iterator[IO[bytes]]:
    _refuse_existing(name, overwrite)
    path = Path(name).resolve()
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".cogstate-", suffix=".tmp")
    except OSError as error:
        raise CommandError(f"cannot write {name}: {error.strerror}") from error
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        _refuse_existing(name, overwrite)
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


@contextmanager
def open_destination(name: str, overwrite: bool) -> Iterator[IO[bytes]]:
    """Standard output for `-`. A new file can be read only by its owner."""
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif os.path.exists(name) and not os.path.isfile(name):
        # A pipe or a device is written to, never replaced.
        with open(name, "wb") as stream:
            yield stream
    else:
        with _atomic(name, overwrite) as file:
            yield file
