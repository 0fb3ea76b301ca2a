"""All the sockets of one async transport on one event loop."""

from __future__ import annotations

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, TypeAlias

from cogstate_redis._effects import Fault
from cogstate_redis._transport import faults
from cogstate_redis._transport.async_link import AsyncLink
from cogstate_redis._transport.exchange import MAX_IDLE, Command, Heartbeat, Lane, pack, patience
from cogstate_redis._transport.faults import FAILED, ErrorReply
from cogstate_redis._transport.target import Status, Target

# A larger request would hold up the small ones behind it.
_MAX_SHARED_BYTES = 512 * 1024
_QUICK = Lane.QUICK

_Opening: TypeAlias = "asyncio.Task[AsyncLink | Fault]"


class AsyncWire:
    """Quick exchanges share one connection to each server. Any other borrows one for itself."""

    def __init__(self, target: Target, status: Status) -> None:
        self._target = target
        self._status = status
        self._shared: dict[str, AsyncLink] = {}
        self._sharing: dict[str, _Opening] = {}
        self._idle: dict[str, list[AsyncLink]] = defaultdict(list)
        self._slow_places: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(target.max_connections)
        )
        self._links: set[AsyncLink] = set()
        self._openings: set[_Opening] = set()
        # Loading certificates stalls the loop, so it is done once for each server.
        self._tls: dict[str, Any] = {}

    def exchange(
        self, node: str, commands: Sequence[Command], deadline: float, block: float, lane: Lane
    ) -> Awaitable[list[Any]]:
        """Gives one answer for each command. The usual case costs a future and no coroutine."""
        payload, count = b"".join(map(pack, commands)), len(commands)
        if lane is _QUICK and len(payload) <= _MAX_SHARED_BYTES:
            link = self._shared.get(node)
            if link is not None and link.is_fresh():
                return link.submit(payload, count, deadline, block)
            return self._share_new(node, payload, count, deadline)
        if lane is Lane.BLOCKING:
            return self._borrow(node, payload, count, deadline, block)
        return self._borrow_in_turn(node, payload, count, deadline, block)

    async def _share_new(self, node: str, payload: bytes, count: int, deadline: float) -> list[Any]:
        opening = self._sharing.get(node)
        if opening is None or opening.done():
            opening = self._sharing[node] = self._start_opening(node, shared=True)
        link = await self._opened(opening, node, deadline)
        if isinstance(link, Fault):
            return [link] * count
        return await link.submit(payload, count, deadline, 0.0)

    async def _borrow_in_turn(
        self, node: str, payload: bytes, count: int, deadline: float, block: float
    ) -> list[Any]:
        places = self._slow_places[node]
        wait = patience(self._target.dialer.timeout, deadline, 0.0, monotonic())
        try:
            async with asyncio.timeout(wait if places.locked() else None):
                await places.acquire()
        except TimeoutError:
            return [faults.lost(node, "all connections are busy", maybe_ran=False)] * count
        try:
            return await self._borrow(node, payload, count, deadline, block)
        finally:
            places.release()

    async def _borrow(
        self, node: str, payload: bytes, count: int, deadline: float, block: float
    ) -> list[Any]:
        idle = self._idle[node]
        while idle and not idle[-1].is_fresh():
            idle.pop()
        link = idle.pop() if idle else await self._open_own(node, deadline)
        if isinstance(link, Fault):
            return [link] * count
        try:
            replies = await link.submit(payload, count, deadline, block)
        except BaseException:
            link.close()
            raise
        # Retiring a server replaces its list.
        if self._idle.get(node) is idle and len(idle) < MAX_IDLE:
            idle.append(link)
        else:
            link.close()
        return replies

    async def subscribe(
        self, node: str, channel: bytes, deadline: float, report: Callable[[Fault], Fault]
    ) -> AsyncSocketListener | ErrorReply | Fault:
        """Opens a connection that only listens. Its faults pass through `report`."""
        link = await self._open_own(node, deadline)
        if isinstance(link, Fault):
            return link
        listener = AsyncSocketListener(link, report)
        try:
            (reply,) = await link.submit(pack((b"SUBSCRIBE", channel)), 1, deadline, 0.0)
        except BaseException:
            link.close()
            raise
        if isinstance(reply, FAILED):
            link.close()
            return reply
        return listener

    async def _open_own(self, node: str, deadline: float) -> AsyncLink | Fault:
        opening = self._start_opening(node, shared=False)
        link = None
        try:
            link = await self._opened(opening, node, deadline)
            return link
        finally:
            if not isinstance(link, AsyncLink):
                opening.cancel()
                opening.add_done_callback(_close_unwanted)

    def _start_opening(self, node: str, *, shared: bool) -> _Opening:
        # In a task of its own, where redis-py's timeouts cannot swallow a caller's cancellation.
        opening = asyncio.create_task(self._open(node, shared))
        self._openings.add(opening)
        opening.add_done_callback(self._openings.discard)
        return opening

    async def _opened(self, opening: _Opening, node: str, deadline: float) -> AsyncLink | Fault:
        dialer = self._target.dialer_for(node)
        wait = patience(dialer.connect_timeout + dialer.timeout, deadline, 0.0, monotonic())
        await asyncio.wait([opening], timeout=wait)
        if not opening.done() or opening.cancelled():
            return faults.lost(node, "timed out while connecting", maybe_ran=False)
        link = opening.result()
        return link if isinstance(link, Fault) else link.fault or link

    async def _open(self, node: str, shared: bool) -> AsyncLink | Fault:
        if self._status.closed:
            return faults.closed(node)
        dialer = self._target.dialer_for(node)
        connection: Any = None
        try:
            connection = dialer.connection(node, math.inf)
            if hasattr(connection, "ssl_context"):
                connection.ssl_context = self._tls.setdefault(node, connection.ssl_context)
            await connection.connect()
            if connection._writer.is_closing() or connection._reader.at_eof():
                raise ConnectionResetError("the server closed the connection")
            link = AsyncLink(node, dialer.timeout, connection._writer)
            connection._writer = connection._reader = None
        except Exception as error:
            self._tls.pop(node, None)  # The certificate files may have been renewed.
            return faults.connect_fault(error, node)
        finally:
            if writer := getattr(connection, "_writer", None):
                connection._writer = None
                writer.transport.abort()
        self._links.add(link)
        link.gone.add_done_callback(lambda _: self._links.discard(link))
        fault: Fault | None = faults.closed(node)
        try:
            if not self._status.closed:
                (greeting,) = await link.submit(pack(faults.GREETING), 1, 0.0, 0.0)
                fault = faults.greeting_fault(self._target, node, greeting)
        finally:
            if fault is not None:
                self._tls.pop(node, None)
                link.close()
        if fault is not None:
            return fault
        self._status.reached = True
        if shared:
            self._shared[node] = link
        return link

    def retire(self, node: str) -> None:
        """Makes later exchanges with a server use new connections."""
        if shared := self._shared.pop(node, None):
            shared.retire()
        for link in self._idle.pop(node, ()):
            link.close()

    def abort(self) -> None:
        """Drops every connection, and so answers everyone who waits."""
        for opening in self._openings:
            opening.cancel()
        for link in list(self._links):
            link.close()

    async def close(self) -> None:
        """Drops every connection, and waits until the sockets are released."""
        self.abort()
        ending: list[asyncio.Future[Any]] = [*self._openings, *(link.gone for link in self._links)]
        if ending:
            await asyncio.wait(ending, timeout=1.0)


def _close_unwanted(opening: _Opening) -> None:
    if not opening.cancelled() and isinstance(link := opening.result(), AsyncLink):
        link.close()


class AsyncSocketListener:
    """A subscription on a connection of its own."""

    def __init__(self, link: AsyncLink, report: Callable[[Fault], Fault]) -> None:
        self._link = link
        self._report = report
        self._heartbeat = Heartbeat(link.timeout, monotonic())
        self._closed = False
        self._news = asyncio.Event()
        link.on_push = self._news.set

    async def next(self, timeout: float | None) -> bytes | Fault | None:
        """The next message, or None if there was none in time. Cancelling it loses nothing."""
        link, heartbeat = self._link, self._heartbeat
        end = monotonic() + (math.inf if timeout is None else timeout)
        waited = False
        while not self._closed:
            reply, now = link.take_push(), monotonic()
            if reply is not False:
                if (message := heartbeat.heard(reply, now)) is not None:
                    return message
            elif link.fault is not None:
                return self._report(link.fault)
            elif waited and now >= heartbeat.due:
                if heartbeat.should_ping(now):
                    link.write(heartbeat.PING)
                else:
                    link.close("the server stopped answering pings")
            elif waited and now >= end:
                return None
            else:
                # At least once, so that the loop reads the socket before silence is judged.
                waited = True
                await wait_for_event(self._news, min(end, heartbeat.due) - now)
        return faults.closed(link.node)

    async def close(self) -> None:
        """Ends the subscription."""
        self._closed = True
        with suppress(RuntimeError):  # Its loop is closed already.
            self._link.close()


async def wait_for_event(event: asyncio.Event, seconds: float) -> None:
    """Waits until `event` is set or the time is up, and clears it."""
    timer = asyncio.get_running_loop().call_later(max(seconds, 0.0), event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
        event.clear()
