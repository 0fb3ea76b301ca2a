"""What the logic asks of either IO side, and the timing rules that both follow."""

from __future__ import annotations

import enum
import select
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import hiredis

T = TypeVar("T")

Command: TypeAlias = tuple[bytes, ...]

# hiredis declares a tuple of one item.
pack = cast(Callable[[Command], bytes], hiredis.pack_command)

# Even an attempt made at its deadline gets this long, so that it can have a verdict.
MIN_WAIT = 0.25
READ_SIZE = 65536
# Per server and lane. A burst of watchers may open more, which are closed after use.
MAX_IDLE = 256


class Lane(enum.IntEnum):
    """Kinds of traffic that never wait for each other's connections."""

    QUICK = enum.auto()
    SLOW = enum.auto()  # Waits for replicas or disk, or is very large.
    BLOCKING = enum.auto()  # One connection for each caller, without a limit.


class Exchange(NamedTuple):
    """Commands for one connection. Each is answered by a reply, an `ErrorReply` or a `Fault`."""

    node: str
    commands: Sequence[Command]
    deadline: float
    block: float = 0.0
    lane: Lane = Lane.QUICK


# Yields exchanges that may run side by side, and is sent their answers.
Steps: TypeAlias = Generator[list[Exchange], list[list[Any]], T]


def patience(timeout: float, deadline: float, block: float, now: float) -> float:
    """How many seconds of silence to put up with, from `now`."""
    if deadline and deadline - now < timeout + block:
        return max(deadline - now, block + min(MIN_WAIT, timeout))
    return timeout + block


def readiness(descriptor: int, *, writing: bool = False) -> Callable[[float], object]:
    """A function that waits up to so many milliseconds, and is truthy if the socket is ready."""
    if hasattr(select, "poll"):
        poller = select.poll()
        poller.register(descriptor, select.POLLOUT if writing else select.POLLIN)
        return poller.poll
    read, write = ([], [descriptor]) if writing else ([descriptor], [])
    return lambda milliseconds: any(select.select(read, write, [], milliseconds / 1000))


class Heartbeat:
    """Tells a quiet subscription from a dead one: pings when it is silent, then gives up."""

    PING = b"*1\r\n$4\r\nPING\r\n"

    def __init__(self, timeout: float, now: float) -> None:
        self._timeout = timeout
        self._pinged = False
        self.due = now + timeout

    def heard(self, reply: Any, now: float) -> bytes | None:
        """Notes any sign of life, and gives the payload if it is a published message."""
        self._pinged, self.due = False, now + self._timeout
        if isinstance(reply, list) and len(reply) == 3 and reply[0] == b"message":
            return bytes(reply[2])
        return None

    def should_ping(self, now: float) -> bool:
        """Call when `due` has passed in silence. False means that the last ping is unanswered."""
        first, self._pinged, self.due = not self._pinged, True, now + self._timeout
        return first
