"""The sync and async wires for an in-process server. They differ only in how they wait."""

from __future__ import annotations

import asyncio
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from cogstate_redis._effects import Fault
from cogstate_redis._transport import faults
from cogstate_redis._transport.async_wire import wait_for_event
from cogstate_redis._transport.exchange import Command, Lane
from cogstate_redis._transport.faults import FAILED, ErrorReply
from cogstate_redis._transport.memory import MemoryLink
from cogstate_redis._transport.target import Status, Target

# Our own writes wake a waiter at once. This finds a close, or a write by the caller's own client.
_RECHECK_SECONDS = 0.1


@dataclass(slots=True)
class _Wait:
    """Something to try until it gives other than None, or `end` has come."""

    link: MemoryLink
    keys: Iterable[bytes | None]
    attempt: Callable[[], Any]
    end: float

    def pause(self) -> float:
        return min(self.end - monotonic(), _RECHECK_SECONDS)

    def block(self) -> Any:
        news = threading.Event()
        with self.link.waking(self.keys, news.set):
            while (result := self.attempt()) is None and (pause := self.pause()) > 0:
                news.wait(pause)
                news.clear()
        return result

    async def suspend(self) -> Any:
        news, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(news.set)

        await asyncio.sleep(0)
        with self.link.waking(self.keys, wake):
            while (result := self.attempt()) is None and (pause := self.pause()) > 0:
                await wait_for_event(news, pause)
        return result


class _MemoryWire:
    def __init__(self, target: Target, status: Status) -> None:
        self._target = target
        self._status = status
        self._link = MemoryLink(target)
        status.reached = True

    def _run(self, command: Command) -> Any:
        if self._status.closed:
            return faults.closed(self._target.address)
        return self._link.run(command)

    def _start(self, command: Command) -> Any:
        """The command's answer, or the `_Wait` that leads to it."""
        blocking = self._link.unblocked(command)
        if blocking is None:
            return self._run(command)
        read, keys, seconds = blocking
        return _Wait(self._link, keys, lambda: self._run(read) or None, monotonic() + seconds)

    def _subscribe(self, channel: bytes) -> _Subscription | ErrorReply | Fault:
        link = MemoryLink(self._target)
        reply = link.run((b"SUBSCRIBE", channel))
        if isinstance(reply, FAILED):
            link.close()
            return reply
        return _Subscription(link, self._status)

    def retire(self, node: str) -> None:
        """There is only one server, and it keeps its role."""

    def abort(self) -> None:
        """Disconnects."""
        self._link.close()


@dataclass(slots=True)
class _Subscription:
    link: MemoryLink
    status: Status

    def wait(self, timeout: float | None) -> _Wait:
        end = monotonic() + (math.inf if timeout is None else timeout)
        return _Wait(self.link, [None], self._take, end)

    def _take(self) -> bytes | Fault | None:
        if self.status.closed:
            self.link.close()
        return self.link.take_message()


class SyncMemoryWire(_MemoryWire):
    """Stands in for `SyncWire`."""

    def exchange(
        self, node: str, commands: Sequence[Command], deadline: float, block: float, lane: Lane
    ) -> list[Any]:
        """Gives one answer for each command."""
        started = map(self._start, commands)
        return [each.block() if isinstance(each, _Wait) else each for each in started]

    def subscribe(
        self, node: str, channel: bytes, deadline: float, report: Callable[[Fault], Fault]
    ) -> _SyncListener | ErrorReply | Fault:
        """Opens a connection that only listens."""
        opened = self._subscribe(channel)
        return opened if isinstance(opened, FAILED) else _SyncListener(opened)

    def close(self) -> None:
        """Disconnects."""
        self.abort()


class AsyncMemoryWire(_MemoryWire):
    """Stands in for `AsyncWire`."""

    async def exchange(
        self, node: str, commands: Sequence[Command], deadline: float, block: float, lane: Lane
    ) -> list[Any]:
        """Gives one answer for each command."""
        # Other tasks get their turn, as they would during a real round trip.
        await asyncio.sleep(0)
        started = map(self._start, commands)
        return [await each.suspend() if isinstance(each, _Wait) else each for each in started]

    async def subscribe(
        self, node: str, channel: bytes, deadline: float, report: Callable[[Fault], Fault]
    ) -> _AsyncListener | ErrorReply | Fault:
        """Opens a connection that only listens."""
        opened = self._subscribe(channel)
        return opened if isinstance(opened, FAILED) else _AsyncListener(opened)

    async def close(self) -> None:
        """Disconnects."""
        self.abort()


@dataclass(slots=True)
class _SyncListener:
    subscription: _Subscription

    def next(self, timeout: float | None) -> bytes | Fault | None:
        message: bytes | Fault | None = self.subscription.wait(timeout).block()
        return message

    def close(self) -> None:
        self.subscription.link.close()


@dataclass(slots=True)
class _AsyncListener:
    subscription: _Subscription

    async def next(self, timeout: float | None) -> bytes | Fault | None:
        message: bytes | Fault | None = await self.subscription.wait(timeout).suspend()
        return message

    async def close(self) -> None:
        self.subscription.link.close()
