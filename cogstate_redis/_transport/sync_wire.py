"""All the sockets of one sync transport."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from cogstate_redis._effects import Fault
from cogstate_redis._transport import faults
from cogstate_redis._transport.exchange import Command, Heartbeat, Lane
from cogstate_redis._transport.faults import FAILED, ErrorReply
from cogstate_redis._transport.sync_link import BROKEN, SyncLink
from cogstate_redis._transport.sync_pool import SyncPool
from cogstate_redis._transport.target import Status, Target


class SyncWire:
    """Runs exchanges for any number of threads."""

    def __init__(self, target: Target, status: Status) -> None:
        self._target = target
        self._status = status
        self._pools: dict[tuple[str, Lane], SyncPool] = {}
        self._links: set[weakref.ref[SyncLink]] = set()
        self._pid = os.getpid()

    def exchange(
        self, node: str, commands: Sequence[Command], deadline: float, block: float, lane: Lane
    ) -> list[Any]:
        """Gives one answer for each command."""
        if self._status.closed:
            return [faults.closed(node)] * len(commands)
        self._leave_parent()
        pool = self._pools.get((node, lane))
        if pool is None:
            limit = math.inf if lane is Lane.BLOCKING else self._target.max_connections
            pool = self._pools.setdefault((node, lane), SyncPool(self._target, node, limit))
        link = pool.take(deadline)
        if link is None:
            return [faults.lost(node, "all connections are busy", maybe_ran=False)] * len(commands)
        answered = False
        try:
            if not link.is_fresh() and (fault := self._open(link, deadline)):
                return [fault] * len(commands)
            replies = link.exchange(commands, deadline, block)
            answered = True
            return replies
        finally:
            if not answered:
                # A reply may still come, and must not reach the next request.
                link.close()
            pool.give(link)

    def subscribe(
        self, node: str, channel: bytes, deadline: float, report: Callable[[Fault], Fault]
    ) -> SocketListener | ErrorReply | Fault:
        """Opens a connection that only listens. Its faults pass through `report`."""
        self._leave_parent()
        link = SyncLink(self._target, node)
        if fault := self._open(link, deadline):
            return fault
        (reply,) = link.exchange([(b"SUBSCRIBE", channel)], deadline, 0.0)
        if isinstance(reply, FAILED):
            link.close()
            return reply
        return SocketListener(link, report)

    def _open(self, link: SyncLink, deadline: float) -> Fault | None:
        self._links.add(weakref.ref(link, self._links.discard))
        fault = None if self._status.closed else link.open(deadline)
        if self._status.closed:
            link.close()
            return faults.closed(link.node)
        if fault is None:
            self._status.reached = True
        return fault

    def retire(self, node: str) -> None:
        """Makes later exchanges with a server use new connections."""
        for lane in Lane:
            if pool := self._pools.pop((node, lane), None):
                pool.retire()

    def close(self) -> None:
        """Closes idle connections, and wakes the threads that are using the others."""
        self._leave_parent()
        for pool in list(self._pools.values()):
            pool.retire()
        for link in self._living():
            link.interrupt()

    def _living(self) -> list[SyncLink]:
        return [link for ref in list(self._links) if (link := ref())]

    def _leave_parent(self) -> None:
        """After a fork, drops the inherited sockets. A fork made from C may run no hook."""
        if self._pid != os.getpid():
            inherited = [link for link in self._living() if link.pid != os.getpid()]
            self._pools, self._pid = {}, os.getpid()
            for link in inherited:
                link.close()


class SocketListener:
    """A subscription on a connection of its own."""

    def __init__(self, link: SyncLink, report: Callable[[Fault], Fault]) -> None:
        self._link = link
        self._report = report
        self._heartbeat = Heartbeat(link.timeout, monotonic())
        self._closed = False
        self._reading = False

    def next(self, timeout: float | None) -> bytes | Fault | None:
        """The next message, or None if there was none in time."""
        link = self._link
        self._reading = True
        try:
            if self._closed or not link.is_open:
                raise ConnectionResetError("the subscription has ended")
            return self._wait(monotonic() + (math.inf if timeout is None else timeout))
        except BROKEN as error:
            link.close()
            if self._closed:
                return faults.closed(link.node)
            return self._report(faults.lost(link.node, error, maybe_ran=False))
        finally:
            self._reading = False
            if self._closed:
                link.close()

    def _wait(self, end: float) -> bytes | None:
        link, heartbeat = self._link, self._heartbeat
        while True:
            reply = link.receive(max(0.0, min(end, heartbeat.due) - monotonic()))
            now = monotonic()
            if reply is not False:
                if (message := heartbeat.heard(reply, now)) is not None:
                    return message
            elif now >= heartbeat.due:
                if not heartbeat.should_ping(now):
                    raise TimeoutError("the server stopped answering pings")
                link.write(heartbeat.PING, 0.0)
            elif now >= end:
                return None

    def close(self) -> None:
        """Ends the subscription. Any thread may call it."""
        self._closed = True
        self._link.interrupt()
        if not self._reading:
            self._link.close()
