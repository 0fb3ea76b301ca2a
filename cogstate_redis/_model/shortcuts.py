"""Quick encoding for the commonest values, which would otherwise dominate a small write.

A shortcut gives the same line as the general path, or None to hand the value over to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import orjson
from pydantic import BaseModel

from cogstate_redis._model.core_types import Node
from cogstate_redis._model.exact import MAX_DEPTH
from cogstate_redis._model.values import LobeOutput, WorkingNote

Shortcut = Callable[[Any], bytes | None]


def shortcut_for(node: Node) -> Shortcut | None:
    """The shortcut for a type, unless a constraint, validator or serializer is attached."""
    if node.keys() - {"metadata"} == {"type"}:
        return _FOR_SCALARS.get(node["type"])
    if node["type"] == "model" and "serialization" not in node:
        return _FOR_MODELS.get(node["cls"])
    return None


def _dumps(value: object) -> bytes | None:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return None


def _text(value: object) -> bytes | None:
    return _dumps(value) if type(value) is str else None


def _integer(value: object) -> bytes | None:
    return _dumps(value) if type(value) is int else None


def _number(value: object) -> bytes | None:
    return orjson.dumps(value) if type(value) is float and math.isfinite(value) else None


def _flat(model: type[BaseModel], *types: type) -> Shortcut:
    """For a model whose fields have no constraints, and these types in this order."""
    names = tuple(model.model_fields)

    def encode(value: Any) -> bytes | None:
        if type(value) is not model or value.__pydantic_extra__:
            return None
        fields = value.__dict__
        if tuple(fields) != names or tuple(map(type, fields.values())) != types:
            return None
        if fields.get("signals") or (line := _dumps(fields)) is None:
            return None
        if fields.get("metadata") and line.count(b"[") + line.count(b"{") > MAX_DEPTH:
            return None
        # orjson writes NaN as null and a datetime as text, so reading back is still the test.
        return line if orjson.loads(line) == fields else None

    return encode


_FOR_SCALARS: dict[str, Shortcut] = {"str": _text, "int": _integer, "float": _number}
_FOR_MODELS: dict[type, Shortcut] = {
    WorkingNote: _flat(WorkingNote, str, str, str, float),
    LobeOutput: _flat(LobeOutput, str, str, float, list, dict),
}
