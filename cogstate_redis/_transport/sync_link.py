"""One connection, used by one thread at a time."""

from __future__ import annotations

import os
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import hiredis

from cogstate_redis._effects import Fault
from cogstate_redis._transport import faults
from cogstate_redis._transport.exchange import READ_SIZE, Command, pack, patience, readiness
from cogstate_redis._transport.target import Target

_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# ValueError is what a TLS socket raises once it is closed.
BROKEN = (OSError, ValueError, hiredis.ProtocolError)


class SyncLink:
    """A non-blocking socket and a parser. Its own polling spares a system call on each write."""

    _socket: socket.socket
    _reader: hiredis.Reader
    _readable: Callable[[float], object]

    def __init__(self, target: Target, node: str) -> None:
        self.is_open = False
        self.node = node
        self.pid = os.getpid()
        self.timeout = target.dialer_for(node).timeout
        self._target = target
        self._opening: Any = None

    def open(self, deadline: float) -> Fault | None:
        """Connects and logs in."""
        self._reader = hiredis.Reader(replyError=faults.ErrorReply)
        dialer = self._target.dialer_for(self.node)
        limit = patience(max(dialer.timeout, dialer.connect_timeout), deadline, 0.0, monotonic())
        try:
            connection = self._opening = dialer.connection(self.node, limit)
            connection.connect()
            self._socket, connection._sock = connection._sock, None
            self.is_open = True
            self._socket.setblocking(False)
            self._readable = readiness(self._socket.fileno())
        except Exception as error:
            self.close()
            return faults.connect_fault(error, self.node)
        finally:
            self._opening = None
        (greeting,) = self.exchange([faults.GREETING], deadline, 0.0)
        fault = faults.greeting_fault(self._target, self.node, greeting)
        if fault is not None:
            self.close()
        return fault

    def is_fresh(self) -> bool:
        """Whether it can be written to. An idle socket is readable only if the server hung up."""
        if self.is_open and self._readable(0):
            self.close()
        return self.is_open

    def exchange(self, commands: Sequence[Command], deadline: float, block: float) -> list[Any]:
        """Gives one answer for each command. Closes itself if any reply is missing."""
        count = len(commands)
        payload = b"".join(map(pack, commands))
        replies: list[Any] = []
        reader = self._reader
        try:
            self.write(payload, deadline)
            while True:
                wait = patience(self.timeout, deadline, block, monotonic())
                if not self._fill(wait):
                    raise TimeoutError(f"no reply within {wait:.3g} s")
                while (reply := reader.gets()) is not False:
                    replies.append(reply)
                    if len(replies) == count:
                        return replies
        except BROKEN as error:
            self.close()
            return replies + [faults.lost(self.node, error, maybe_ran=True)] * (
                count - len(replies)
            )

    def write(self, payload: bytes, deadline: float) -> None:
        """Sends all of `payload`, or raises one of `BROKEN`."""
        rest: bytes | memoryview = payload
        while True:
            try:
                sent = self._socket.send(rest)
            except _NOT_READY:
                sent = 0
            if sent == len(rest):
                return
            rest = memoryview(rest)[sent:]
            wait = patience(self.timeout, deadline, 0.0, monotonic())
            if not readiness(self._socket.fileno(), writing=True)(wait * 1000):
                raise TimeoutError(f"the server read nothing for {wait:.3g} s")

    def receive(self, wait: float) -> Any:
        """The next thing that the server pushes, or False. May raise one of `BROKEN`."""
        if self.pid != os.getpid():
            raise ConnectionResetError("the connection belongs to the parent process")
        while (reply := self._reader.gets()) is False and self._fill(wait):
            wait = 0.0
        return reply

    def _fill(self, wait: float) -> bool:
        if not self._readable(wait * 1000):
            return False
        try:
            # This exceeds a TLS record, so no decrypted bytes stay hidden from the poll.
            data = self._socket.recv(READ_SIZE)
        except _NOT_READY:
            return True
        if not data:
            raise ConnectionResetError("closed by the server")
        self._reader.feed(data)
        return True

    def interrupt(self) -> None:
        """Wakes the thread that is using it, which then closes it."""
        held = self._socket if self.is_open else getattr(self._opening, "_sock", None)
        # A shutdown in a forked child would cut off its parent too.
        if held is not None and self.pid == os.getpid():
            with suppress(OSError):
                # Goes beneath TLS, whose state belongs to the other thread.
                socket.socket.shutdown(held, socket.SHUT_RDWR)

    def close(self) -> None:
        """Releases the descriptor and sends nothing, so a forked child may call it too."""
        if self.is_open:
            self.is_open = False
            with suppress(OSError):
                self._socket.close()

    __del__ = close
