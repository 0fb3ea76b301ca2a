"""The `cogstate` command."""

from cogstate_redis.cli.app import main

__all__ = ["main"]
