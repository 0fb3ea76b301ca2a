"""Find the real server programs: on PATH, and in COGSTATE_TEST_SERVERS.

That variable lists programs, or folders that hold them, separated as in PATH.
"""

import functools
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from cogstate_redis._server import OLDEST_VERSION, SERVER_NAMES, server_version

REQUIRED = {"Redis 7.0": "redis7.0", "Redis 8": "redis8.", "Valkey": "valkey"}


class Binary(NamedTuple):
    """A server program. Its name, such as `redis7.0`, appears in test ids."""

    name: str
    path: str
    version: tuple[int, int]


@functools.cache
def binaries():
    """Return one program for each product and version found, Redis first, oldest first."""
    listed = os.environ.get("COGSTATE_TEST_SERVERS", "").split(os.pathsep)
    found = {}
    for place in filter(None, listed):
        here = _binaries_at(place)
        if not here:
            raise RuntimeError(f"COGSTATE_TEST_SERVERS: no server of version 7.0+ at {place!r}")
        found = here | found
    for folder in filter(os.path.isdir, os.get_exec_path()):
        found = _binaries_at(folder) | found
    return tuple(sorted(found.values(), key=lambda b: (b.name.startswith("valkey"), b.version)))


def default_binary():
    """Return the path of the newest Redis, else of Valkey; None if there is neither."""
    preferred = [b for b in binaries() if b.name.startswith("redis")] or binaries()
    return preferred[-1].path if preferred else None


def missing():
    """Return the supported servers that were not found."""
    names = [binary.name for binary in binaries()]
    return [
        title
        for title, prefix in REQUIRED.items()
        if not any(name.startswith(prefix) for name in names)
    ]


def _binaries_at(place):
    is_folder = os.path.isdir(place)
    paths = [shutil.which(name, path=place) for name in SERVER_NAMES] if is_folder else [place]
    found = {}
    for path in filter(None, paths):
        version = server_version(path)
        if version and version >= OLDEST_VERSION:
            # Valkey also installs itself under the name redis-server.
            product = "valkey" if "valkey" in Path(path).resolve().name else "redis"
            name = f"{product}{version[0]}.{version[1]}"
            found[name] = Binary(name, os.path.abspath(path), version)
    return found
