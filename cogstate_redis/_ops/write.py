"""Sends one write until the script gives its verdict, or time runs out."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from cogstate_redis._effects import Fault, Op, Request, Trouble
from cogstate_redis._model.results import Commit
from cogstate_redis._ops import ticket
from cogstate_redis._ops.lease import Claim
from cogstate_redis._ops.retry import Backoff, scan
from cogstate_redis._ops.session import Target
from cogstate_redis._wire.cursor import check_version, commit_at, parse_cursor
from cogstate_redis._wire.refusals import explain, failure, refusal
from cogstate_redis._wire.scripts import script
from cogstate_redis.errors import (
    CogStateError,
    InvalidInput,
    NotDurable,
    OutcomeUnknown,
    Unavailable,
)


class Guards(NamedTuple):
    key: str | None = None
    expected_version: int | str | None = None
    lease: Claim | None = None


UNGUARDED = Guards()
_LAST_ATTEMPT = 2**31


class Write:
    """One write. `content` is what a repeated key must match; by default, the arguments."""

    reply: list[Any]
    _maybe_applied = False
    _lane_is_ours = True
    _resumed: tuple[ticket.Lane, int] | None = None
    _backoff: Backoff | None = None
    _how_to_wait_again = "repeat the call with key=error.key"

    def __init__(
        self,
        target: Target,
        name: str,
        args: list[bytes],
        guards: Guards,
        *,
        content: Sequence[bytes] | None = None,
        request: dict[str, Any] | None = None,
        more_keys: Sequence[bytes] = (),
    ) -> None:
        session = target.session
        self._target, self._name, self._args, self._more_keys = target, name, args, more_keys
        self._content = args if content is None else content
        self._key = guards.key
        self._request = request = request or {}
        request["keep"] = session.receipt_ms
        if target.settings:
            request.setdefault("settings", target.settings)
        if guards != UNGUARDED:
            self._add_guards(guards)

    @property
    def repeated(self) -> bool:
        """Whether the commit was made earlier, by a resend or under the same key."""
        return bool(self.reply[0] == b"repeat")

    def _add_guards(self, guards: Guards) -> None:
        target, request = self._target, self._request
        key, expected, lease = guards
        if isinstance(expected, str):
            request["expect"] = str(parse_cursor(expected))
        elif expected is not None:
            request["expect"] = check_version(expected, "expected_version")
        if lease is not None:
            if not isinstance(lease, Claim):
                raise InvalidInput(f"lease= takes what lease() gave, not {type(lease).__name__}")
            request["lease"] = lease._fence(target)
            self._more_keys = [*self._more_keys, lease._key]
        if key is not None:
            self._resumed = ticket.resume(key, target.keys.head, self._content)
            if not self._resumed:
                request["key"] = {
                    "id": ticket.caller_key_id(key),
                    "digest": ticket.content_digest(self._content),
                    "keep": target.session.key_ms,
                }

    def _begin(self) -> None:
        request, session = self._request, self._target.session
        self._started = time.monotonic()
        if self._resumed:
            self._lane, request["expires"] = self._resumed
            self._maybe_applied, self._lane_is_ours = True, False
            # The writer that made the key may have kept its receipts for longer than we do.
            left = request["expires"] - session.server_time(self._started)
            request["keep"] = max(request["keep"], left)
        else:
            if self._name == "delete" and "key" in request:
                # The object takes its keys with it, so this key needs a receipt of its own.
                self._lane = ticket.Lane(b"key" + request["key"]["id"].encode())
                self._lane_is_ours, request["keep"] = False, session.key_ms
            else:
                self._lane = ticket.take_lane(session.receipt_ms)
            request["expires"] = session.server_time(self._started) + request["keep"]
        request["seq"] = self._lane.seq
        if not self._lane_is_ours:
            # Its earlier attempts were another call's, so they cannot be counted.
            request["attempt"] = _LAST_ATTEMPT

    def run(self) -> Op[Commit]:
        target, request = self._target, self._request
        session, durability = target.session, target.session.durability
        self._begin()
        self._deadline = self._started + session.deadline
        while True:
            # A fresh id for each attempt: after a failover, a resend may land in another history.
            request["commit"] = ticket.new_commit_id()
            request["now"] = guess = session.server_time(time.monotonic())
            attempt = self._attempt()
            if durability:
                attempt.confirm, attempt.block = durability.command, durability.timeout
            reply = yield attempt
            if type(reply) is Fault:
                yield from self._ride_through(reply)
                continue
            if durability:
                reply, confirmation = reply
            verdict = reply[0]
            if verdict not in (b"ok", b"repeat", b"nothing"):
                yield from self._amend(reply)
                continue
            if reply[2] != guess:
                session.learn_time(reply[2])
            self.reply = reply
            commit = commit_at(reply[1])
            target.registered = commit.version > 0
            if durability and not (yield from self._is_durable(commit, confirmation)):
                continue
            if self._lane_is_ours:
                ticket.release_lane(self._lane, session.receipt_ms)
            return commit

    def _attempt(self) -> Request:
        return self._request_with([*self._target.data_keys, self._target.keys.absent], self._args)

    def _request_with(self, data_keys: list[bytes], args: list[bytes]) -> Request:
        target, keys = self._target, self._target.keys
        return Request(
            script(self._name),
            [keys.head, keys.receipt(self._lane.name), *data_keys, *self._more_keys],
            [orjson.dumps(self._request), *target.write_args, *args],
            self._deadline,
        )

    def _may_retry(self, fault: Fault) -> Op[bool]:
        self._backoff = self._backoff or Backoff(self._deadline)
        return self._backoff.after(fault, self._target.label)

    def _ride_through(self, fault: Fault) -> Op[None]:
        self._maybe_applied |= fault.maybe_ran
        if fault.maybe_ran and self._lane_is_ours:
            self._request["attempt"] = self._request.get("attempt", 0) + 1
        if (yield from self._may_retry(fault)):
            return
        if self._maybe_applied:
            raise self._unknown(explain(fault)) from fault.cause
        raise self._refused(failure(self._target.label, fault))

    def _amend(self, reply: list[Any]) -> Op[None]:
        """Gives the script what it asked for, or raises its refusal."""
        target, verdict = self._target, reply[0]
        if verdict == b"register":
            target.registered = False
        elif verdict == b"declare":
            target.expires = True
            target.declare(reply[1])
        elif verdict == b"sweep":
            found = yield from scan(target.session, target.keys.field("*"))
            self._more_keys = [*self._more_keys, *found]
            self._request["swept"] = True
        elif verdict == b"clock":
            self._restamp(reply[1])
        elif verdict == b"superseded":
            raise self._unknown("a later write has replaced its receipt")
        elif self._maybe_applied and verdict in (b"denied", b"failed"):
            # The script may have stopped before it could look for the receipt.
            raise self._unknown("the server now refuses it") from refusal(target.label, reply)
        else:
            raise self._refused(refusal(target.label, reply))

    def _restamp(self, server_ms: int) -> None:
        """The attempt came too late by the server's clock, or our idea of that clock was off."""
        session, request = self._target.session, self._request
        session.learn_time(server_ms)
        if self._resumed or (
            self._maybe_applied and (time.monotonic() - self._started) * 1000 >= request["keep"]
        ):
            raise self._unknown("it is older than the receipts, so it was not sent blind")
        if not self._maybe_applied:
            if time.monotonic() > self._deadline + session.deadline:
                late = f"{self._target.label}: the write did not reach the server in time"
                raise self._refused(Unavailable(late))
            self._started = time.monotonic()
        request["expires"] = session.server_time(self._started) + request["keep"]

    def _is_durable(self, commit: Commit, confirmation: Any) -> Op[bool]:
        """False when the wait was cut off and the write should be sent again."""
        durability, cause = self._target.session.durability, None
        assert durability
        if self.reply[0] == b"nothing":
            return True
        if type(confirmation) is Fault:
            self._maybe_applied = True
            if (yield from self._may_retry(confirmation)):
                return False
            shortfall: str | None = f"the wait failed ({confirmation.detail})"
            if confirmation.trouble is Trouble.OTHER and durability.aof:
                shortfall = f"{shortfall}; wait_aof needs Redis 7.2 or later with appendonly yes"
            cause = confirmation.cause
        else:
            shortfall = durability.shortfall(confirmation)
        if shortfall is None:
            return True
        raise NotDurable(
            f"{self._target.label}: version {commit.version} was applied, but {shortfall}. "
            f"To wait again, {self._how_to_wait_again}",
            commit=commit,
            key=self._repeat_key(),
        ) from cause

    def _repeat_key(self) -> str:
        return self._key or ticket.retry_key(
            self._lane, self._request["expires"], self._target.keys.head, self._content
        )

    def _refused(self, error: CogStateError) -> CogStateError:
        if self._lane_is_ours:
            ticket.release_lane(self._lane, self._target.session.receipt_ms)
        return error

    def _unknown(self, why: str) -> OutcomeUnknown:
        session, now = self._target.session, time.monotonic()
        if "key" in self._request:
            # A caller's key goes with its object.
            life_ms = min(session.key_ms, self._target.settings.get("ttl") or session.key_ms)
            safe_for = life_ms / 1000 - (now - self._started)
        else:
            safe_for = (self._request["expires"] - session.server_time(now)) / 1000
        advice = (
            f"Repeating the call with key=error.key is safe for the next {safe_for:.0f} s"
            if safe_for > 0
            else "Read the object to find out"
        )
        return OutcomeUnknown(
            f"{self._target.label}: the write may or may not have been applied: {why}. {advice}",
            key=self._repeat_key(),
            safe_for=max(safe_for, 0.0),
        )


def delete(target: Target, guards: Guards) -> Op[Commit]:
    args = [b"%d" % target.session.receipt_ms]
    tombstone = [target.keys.tombstone()]
    commit = yield from Write(
        target,
        "delete",
        args,
        guards,
        content=[b"delete"],
        request={"blind": not target.parts},
        more_keys=tombstone,
    ).run()
    target.registered = False
    return commit
