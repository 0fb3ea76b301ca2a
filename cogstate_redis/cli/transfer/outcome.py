"""What importing one object does."""

from __future__ import annotations

from enum import StrEnum


class Outcome(StrEnum):
    """Each value is a key of `import --json`."""

    CREATED = "created"
    EXTENDED = "extended"
    OVERWRITTEN = "overwritten"
    RESTORED = "restored"
    UNCHANGED = "unchanged"
    CONFLICTING = "conflicting"


class Conflict(Exception):
    """The id holds other data than the input does. The message says how they differ."""
