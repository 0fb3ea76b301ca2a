"""One asyncio connection, on which any number of exchanges may be in flight."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any, TypeAlias

import hiredis

from cogstate_redis._effects import Fault
from cogstate_redis._transport import faults
from cogstate_redis._transport.exchange import READ_SIZE, patience, readiness

# About what a server reads at once. Sending then lets it work while we prepare the rest.
_FLUSH_BYTES = 16384
# Deadlines that lie close together share one look at the queue.
_MIN_ALARM_SECONDS = 0.02
_MAX_UNREAD_PUSHES = 10_000

# The future, its replies so far, how many are due, when it was sent, its deadline and its block.
_Pending: TypeAlias = tuple["asyncio.Future[list[Any]]", list[Any], int, float, float, float]


class AsyncLink(asyncio.BufferedProtocol):
    """Matches replies to exchanges in order, with one timer for all of them."""

    def __init__(self, node: str, timeout: float, writer: asyncio.StreamWriter) -> None:
        self.node = node
        self.timeout = timeout
        self._loop = asyncio.get_running_loop()
        # Kept because a writer closes its transport when it is collected.
        self._writer = writer
        self._transport: Any = writer.transport
        self._readable = readiness(writer.get_extra_info("socket").fileno())
        self._reader = hiredis.Reader(replyError=faults.ErrorReply)
        self._buffer: Any = bytearray(READ_SIZE)
        self._view = memoryview(self._buffer)
        self._pending: deque[_Pending] = deque()
        self._outbox: list[bytes] = []
        self._outbox_bytes = 0
        self._unsent = 0
        self._last_progress = 0.0
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._retired = False
        # What a subscription received and nobody has read, and who to tell of more.
        self._pushes: deque[Any] = deque()
        self.on_push: Callable[[], None] | None = None
        self.fault: Fault | None = None
        self.gone: asyncio.Future[None] = self._loop.create_future()
        self._transport.set_protocol(self)

    def is_fresh(self) -> bool:
        """Whether it takes exchanges. The loop may not yet have seen that the server hung up."""
        if not self._retired and not self._pending and self._readable(0):
            self.close()
        return not self._retired

    def submit(
        self, payload: bytes, count: int, deadline: float, block: float
    ) -> asyncio.Future[list[Any]]:
        """Sends `count` packed commands. Cancelling the future only discards their replies."""
        future: asyncio.Future[list[Any]] = self._loop.create_future()
        now = monotonic()
        alone = not self._pending
        self._pending.append((future, [], count, now, deadline, block))
        if alone:
            self._transport.write(payload)
            self._unsent = (
                self._transport.get_write_buffer_size() if len(payload) > READ_SIZE else 0
            )
        else:
            if not self._outbox:
                self._loop.call_soon(self._flush)
            self._outbox.append(payload)
            self._outbox_bytes += len(payload)
            if self._outbox_bytes >= _FLUSH_BYTES:
                self._flush()
        expiry = now + patience(self.timeout, deadline, block, now)
        if expiry < self._alarm_at:
            self._set_alarm(expiry, now)
        return future

    def write(self, payload: bytes) -> None:
        """Sends something whose reply will arrive as a push."""
        self._transport.write(payload)

    def take_push(self) -> Any:
        """The oldest unread push, or False."""
        if len(self._pushes) == 1 and self.fault is None:
            self._transport.resume_reading()
        return self._pushes.popleft() if self._pushes else False

    def retire(self) -> None:
        """Takes no more exchanges, and closes once nobody waits for a reply."""
        self._retired = True
        if all(entry[0].done() for entry in self._pending):
            self.close()

    def close(self, why: str | BaseException = "the connection was closed") -> None:
        """Drops the connection, and gives a fault to whoever still waits."""
        if self.fault is not None:
            return
        self._retired = True
        self.fault = faults.lost(self.node, why, maybe_ran=False)
        if self._alarm is not None:
            self._alarm.cancel()
        written = len(self._pending) - len(self._outbox)
        for index, entry in enumerate(self._pending):
            _fail(entry, faults.lost(self.node, why, maybe_ran=index < written))
        self._pending.clear()
        self._outbox.clear()
        self._transport.abort()
        if self.on_push is not None:
            self.on_push()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._view

    def buffer_updated(self, nbytes: int) -> None:
        self._last_progress = monotonic()
        reader, pending = self._reader, self._pending
        reader.feed(self._buffer, 0, nbytes)
        try:
            while (reply := reader.gets()) is not False:
                if not pending:
                    self._pushed(reply)
                    continue
                future, replies, count, _, _, _ = pending[0]
                replies.append(reply)
                if len(replies) == count:
                    pending.popleft()
                    if not future.done():
                        future.set_result(replies)
        except hiredis.ProtocolError as error:
            self.close(error)
        if self._retired:
            self.retire()

    def eof_received(self) -> None:
        self.close("the server closed the connection")

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(exc or "the server closed the connection")
        if not self.gone.done():
            self.gone.set_result(None)

    def _pushed(self, reply: Any) -> None:
        if self.on_push is None:
            self.close("the server sent a reply that nobody asked for")
            return
        self._pushes.append(reply)
        if len(self._pushes) == _MAX_UNREAD_PUSHES:
            self._transport.pause_reading()
        self.on_push()

    def _flush(self) -> None:
        if self._outbox and not self._transport.is_closing():
            payload = b"".join(self._outbox)
            self._outbox.clear()
            self._outbox_bytes = 0
            self._transport.write(payload)

    def _set_alarm(self, at: float, now: float) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm_at = at
        self._alarm = self._loop.call_later(max(at - now, _MIN_ALARM_SECONDS), self._expire)

    def _expire(self) -> None:
        """Fails exchanges that have waited too long. They stay queued to absorb a late reply."""
        now = monotonic()
        self._alarm, self._alarm_at = None, math.inf
        unsent = self._transport.get_write_buffer_size()
        if unsent < self._unsent:
            # A large request is still going out.
            self._last_progress = now
        self._unsent = unsent
        soonest = math.inf
        for entry in self._pending:
            _, _, _, sent, deadline, block = entry
            since = max(sent, self._last_progress)
            wait = patience(self.timeout, deadline, block, since)
            if since + wait <= now:
                # The connection may be dead without our knowing, so the next attempt gets another.
                self._retired = True
                _fail(
                    entry, faults.lost(self.node, f"no reply within {wait:.3g} s", maybe_ran=True)
                )
            else:
                soonest = min(soonest, since + wait)
        if soonest < math.inf:
            self._set_alarm(soonest, now)
        if self._retired:
            self.retire()


def _fail(entry: _Pending, fault: Fault) -> None:
    future, replies, count, _, _, _ = entry
    if not future.done():
        future.set_result(replies + [fault] * (count - len(replies)))
