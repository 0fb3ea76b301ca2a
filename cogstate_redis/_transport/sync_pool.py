"""A bounded stack of connections that takes no lock, so an interrupt cannot leave one held."""

from __future__ import annotations

import weakref
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic

from cogstate_redis._transport.exchange import MAX_IDLE, patience
from cogstate_redis._transport.sync_link import SyncLink
from cogstate_redis._transport.target import Target

# Waiters look for themselves this often, in case an interrupt cost them their wake-up.
_RECHECK_SECONDS = 0.1


class SyncPool:
    """The connections of one lane to one server."""

    def __init__(self, target: Target, node: str, limit: float) -> None:
        self._target = target
        self._node = node
        self._limit = limit
        self._retired = False
        self._idle: list[SyncLink] = []
        # Weak, so that a link which an interrupt made us lose frees its place by itself.
        self._members: set[weakref.ref[SyncLink]] = set()
        self._line: deque[SimpleQueue[None]] = deque()

    def take(self, deadline: float) -> SyncLink | None:
        """A link, perhaps not yet open. None if all stayed busy for too long."""
        if not self._line:
            try:
                return self._idle.pop()
            except IndexError:
                pass
        now = monotonic()
        give_up = now + patience(self._target.dialer.timeout, deadline, 0.0, now)
        ticket: SimpleQueue[None] = SimpleQueue()
        try:
            self._line.append(ticket)
            while True:
                # Only the first in line may add a link, which keeps the limit exact.
                if self._line[0] is ticket and (link := self._idle_or_new()):
                    return link
                left = give_up - monotonic()
                if left <= 0:
                    return None
                with suppress(Empty):
                    ticket.get(timeout=min(left, _RECHECK_SECONDS))
        finally:
            with suppress(ValueError):
                self._line.remove(ticket)
            self._wake()

    def give(self, link: SyncLink) -> None:
        """Takes back a link that owes no reply, or is closed."""
        if link.is_open and len(self._idle) < MAX_IDLE:
            self._idle.append(link)
            if self._retired:
                self.retire()
        else:
            self._drop(link)
        if self._line:
            self._wake()

    def retire(self) -> None:
        """Closes the idle links now, and the others when they come back."""
        self._retired = True
        with suppress(IndexError):
            while True:
                self._drop(self._idle.pop())

    def _idle_or_new(self) -> SyncLink | None:
        with suppress(IndexError):
            return self._idle.pop()
        if len(self._members) >= self._limit:
            return None
        link = SyncLink(self._target, self._node)
        self._members.add(weakref.ref(link, self._members.discard))
        return link

    def _drop(self, link: SyncLink) -> None:
        link.close()
        self._members.discard(weakref.ref(link))

    def _wake(self) -> None:
        with suppress(IndexError):
            self._line[0].put(None)
