"""Splits a message of any dialect into what is said, called and returned."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from cogstate_redis.cli.live.wording import member, plain

_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")


class Part(NamedTuple):
    """One piece of a message. `name` is a role, or the tool of a call."""

    kind: Literal["speech", "thought", "call", "result"]
    name: str
    text: str
    call_id: str = ""
    failed: bool = False


def parts_of(message: Any) -> Iterator[Part]:
    """The parts of an OpenAI chat message, a Responses item or an Anthropic message."""
    role, content = plain(member(message, "role")), member(message, "content")
    if not role:
        yield _item(message)
        return
    if role == "tool":
        yield Part("result", "", _text(content), plain(member(message, "tool_call_id")))
        return
    calls = member(message, "tool_calls")
    calls = calls if isinstance(calls, list) else []
    if isinstance(content, list) and content:
        yield from (_block(role, block) for block in content)
    elif (said := content or member(message, "refusal")) or not calls:
        yield Part("speech", role, _text(said))
    for call in calls:
        yield _call(member(call, "function") or member(call, "custom"), member(call, "id"))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return " ".join(map(_text, content))
    if isinstance(content, dict) and "type" in content:
        words = member(content, "text") or member(content, "refusal")
        return plain(words) if words else f"[{plain(content['type'])}]"
    return plain(content)


def _call(body: Any, call_id: Any, unnamed: str = "tool") -> Part:
    arguments = next((found for key in _ARGUMENTS if (found := member(body, key))), "")
    return Part("call", plain(member(body, "name", unnamed)), plain(arguments), plain(call_id))


def _block(role: str, block: Any) -> Part:
    kind = plain(member(block, "type"))
    if kind.endswith("tool_use"):
        return _call(block, member(block, "id"))
    if kind.endswith("tool_result"):
        text, call_id = _text(member(block, "content")), plain(member(block, "tool_use_id"))
        return Part("result", "", text, call_id, member(block, "is_error") is True)
    if kind.endswith("thinking"):
        return Part("thought", "thinking", plain(member(block, "thinking", "[redacted]")))
    return Part("speech", role, _text(block))


def _item(item: Any) -> Part:
    kind, call_id = plain(member(item, "type")), plain(member(item, "call_id"))
    if kind.endswith("_output"):
        return Part("result", "", _text(member(item, "output")), call_id)
    if kind.endswith("_call"):
        return _call(item, call_id, kind.removesuffix("_call"))
    if kind == "reasoning":
        return Part("thought", "thinking", _text(member(item, "summary")) or "[hidden]")
    return Part("speech", kind or "item", _text(member(item, "content")) or plain(item))
