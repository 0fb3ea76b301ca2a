"""Turns error replies and exceptions into faults, and knows which of them prove nothing ran."""

from __future__ import annotations

from typing import Any

from cogstate_redis._effects import Fault, Trouble
from cogstate_redis._transport.target import Target

NOT_A_CLUSTER_TARGET = (
    "this server is a Cluster node: use a redis+cluster:// URL or a RedisCluster client"
)

# Codes with which a server turns a command away before running it.
_REFUSALS = {
    **dict.fromkeys(("LOADING", "READONLY", "BUSY", "TRYAGAIN"), Trouble.TRANSIENT),
    **dict.fromkeys(("CLUSTERDOWN", "MASTERDOWN", "NOREPLICAS"), Trouble.TRANSIENT),
    **dict.fromkeys(("MOVED", "ASK", "REDIRECT", "NOSCRIPT"), Trouble.TRANSIENT),
    **dict.fromkeys(("NOAUTH", "WRONGPASS", "DENIED"), Trouble.AUTH),
    **dict.fromkeys(("MISCONF", "CROSSSLOT"), Trouble.OTHER),
    "NOPERM": Trouble.DENIED,
    "OOM": Trouble.FULL,
}
# Refusals that have no code of their own.
_REFUSAL_PREFIXES = (
    ("ERR max number of clients", Trouble.TRANSIENT),
    ("ERR Protocol error: unauthenticated", Trouble.AUTH),
    ("ERR Protocol error", Trouble.OTHER),
    ("ERR unknown command", Trouble.OTHER),
    ("ERR wrong number of arguments", Trouble.OTHER),
)
# What may stop a command or a script after it has begun.
_INTERRUPTIONS = (
    ("WRONGTYPE", Trouble.WRONG_TYPE),
    ("UNBLOCKED", Trouble.TRANSIENT),
    ("ACL failure in script", Trouble.DENIED),
    ("The user executing the script", Trouble.DENIED),
    ("non local key", Trouble.TRANSIENT),
    ("cluster is down", Trouble.TRANSIENT),
)


class ErrorReply(Exception):
    """A server's error reply, code included. It is passed around as a value."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.code = text.partition(" ")[0]

    @property
    def from_script(self) -> bool:
        """Whether a running script raised it, perhaps after writing."""
        return "user_script" in self.text or " script: " in self.text


FAILED = (ErrorReply, Fault)


def reply_fault(error: ErrorReply, node: str, *, script: bool = False) -> Fault:
    """The fault for an error reply to a plain command, or to a script."""
    # An unknown command is echoed with its arguments, which may be a password or user content.
    text = error.text.partition(", with args beginning")[0]
    trouble = _REFUSALS.get(error.code)
    if trouble is None:
        trouble = next((t for prefix, t in _REFUSAL_PREFIXES if text.startswith(prefix)), None)
    if trouble is not None:
        maybe_ran = error.from_script
    else:
        trouble = next((t for words, t in _INTERRUPTIONS if words in text), Trouble.OTHER)
        maybe_ran = script or trouble is not Trouble.WRONG_TYPE
    return Fault(trouble, maybe_ran, node, text, ErrorReply(text))


def lost(node: str, why: str | BaseException, *, maybe_ran: bool) -> Fault:
    """The fault for a connection that broke or stayed silent."""
    if isinstance(why, str):
        return Fault(Trouble.TRANSIENT, maybe_ran, node, why)
    return Fault(Trouble.TRANSIENT, maybe_ran, node, f"the connection failed: {why}", why)


def closed(node: str, *, maybe_ran: bool = False) -> Fault:
    """The fault for a call during or after `close()`."""
    return Fault(Trouble.CLOSED, maybe_ran, node, "the store is closed")


def as_error_reply(error: Exception) -> ErrorReply:
    """Puts back the code that redis-py takes off an error reply."""
    text, code = str(error), getattr(error, "status_code", None)
    if code is None and not text.partition(" ")[0].isupper():
        code = "ERR"
    return ErrorReply(f"{code} {text}" if code and not text.startswith(code) else text)


def connect_fault(error: Exception, node: str) -> Fault:
    """The fault for whatever redis-py raised while connecting or logging in."""
    import ssl

    from redis import exceptions

    if isinstance(error, exceptions.ResponseError):
        fault = reply_fault(as_error_reply(error), node)
        fault.maybe_ran = False
        return fault
    detail = str(error) or "timed out while connecting"
    root: BaseException = error
    if not isinstance(error, OSError):
        root = error.__cause__ or error.__context__ or error
    if isinstance(error, exceptions.AuthenticationError):
        trouble = Trouble.AUTH
    elif isinstance(root, ssl.SSLError):
        if "CERTIFICATE" in detail.upper() or "UNKNOWN_CA" in detail:
            trouble = Trouble.AUTH
        elif isinstance(root, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError):
            trouble = Trouble.TRANSIENT
        else:
            trouble = Trouble.TRANSIENT if "EOF" in detail else Trouble.OTHER
    elif isinstance(root, FileNotFoundError) and node.rpartition(":")[2].isdigit():
        trouble, detail = Trouble.OTHER, "a TLS certificate or key file does not exist"
    elif isinstance(error, exceptions.InvalidResponse):
        trouble, detail = Trouble.OTHER, "the server does not speak the Redis protocol"
    elif isinstance(error, OSError | exceptions.ConnectionError | exceptions.TimeoutError):
        trouble = Trouble.TRANSIENT
    else:
        trouble = Trouble.OTHER
    return Fault(trouble, False, node, detail, error)


# Needs no permission, and shows both that the server admits us and what kind it is.
GREETING = (b"HELLO", b"2")


def greeting_fault(target: Target, node: str, reply: Any) -> Fault | None:
    """Why a new connection must not be used, going by its answer to `GREETING`."""
    if isinstance(reply, Fault):
        return Fault(reply.trouble, False, node, reply.detail, reply.cause)
    if isinstance(reply, ErrorReply):
        fault = reply_fault(reply, node)
        if reply.code == "NOAUTH":
            fault.detail = "NOAUTH the server requires a password"
        # Some proxies do not know HELLO, and serve everything else.
        return fault if fault.trouble in (Trouble.AUTH, Trouble.TRANSIENT) else None
    if not isinstance(reply, list) or node in target.sentinels:
        return None
    facts = dict(zip(reply[::2], reply[1::2], strict=False))
    if facts.get(b"mode") == b"cluster" and target.topology != "cluster":
        return Fault(Trouble.OTHER, False, node, NOT_A_CLUSTER_TARGET)
    if facts.get(b"mode") == b"sentinel":
        detail = "this server is a Sentinel: use a redis+sentinel://host:port/service URL"
        return Fault(Trouble.OTHER, False, node, detail)
    if facts.get(b"role") == b"replica" and target.topology == "sentinel":
        return lost(node, "the server that Sentinel named is not the master", maybe_ran=False)
    return None
