"""What is in a namespace, and the notices about it."""

from __future__ import annotations

import orjson

from cogstate_redis._effects import Op
from cogstate_redis._model.results import Notice, ObjectInfo
from cogstate_redis._ops.retry import logger, scan
from cogstate_redis._ops.session import Session, Target
from cogstate_redis._ops.together import results_of, together
from cogstate_redis._ops.watch import describe
from cogstate_redis._wire.keys import owner_of
from cogstate_redis.errors import Corrupted, SchemaMismatch


def objects(session: Session) -> Op[list[Target]]:
    """Every object that has a data key, so that one whose head was evicted is still found."""
    parts: dict[tuple[str, str], list[str]] = {}
    for key in (yield from scan(session, session.prefix + b"*")):
        if owner := owner_of(key, session.prefix):
            names = parts.setdefault(owner, [])
            if name := key.partition(b"}:f:")[2]:
                names.append(name.decode(errors="replace"))
    return [Target(session, kind, id, parts=names) for (kind, id), names in sorted(parts.items())]


def info(target: Target) -> Op[ObjectInfo]:
    try:
        found = yield from describe(target, check_fields=True)
    except (Corrupted, SchemaMismatch) as error:
        return ObjectInfo(target.kind, target.id, problem=str(error))
    if not (version := found.position.version):
        return ObjectInfo(target.kind, target.id)
    return ObjectInfo(target.kind, target.id, version, found.author, found.updated_at, found.ttl)


def listing(session: Session) -> Op[list[ObjectInfo]]:
    outcomes = yield from together([info(target) for target in (yield from objects(session))])
    return [row for row in results_of(outcomes) if row.version or row.problem]


def notice_of(payload: bytes) -> Notice | None:
    try:
        sent = orjson.loads(payload)
        fields = tuple(sent["fields"])
        return Notice(
            sent["kind"], sent["id"], sent["version"], sent["author"], fields, sent["deleted"]
        )
    except (ValueError, KeyError, TypeError):
        logger.warning("skipped a message on the notices channel that is not a notice")
        return None
