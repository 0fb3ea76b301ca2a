"""The few things that the asyncio side does in its own way. _sync/runtime.py is its twin."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Returns: TypeAlias = T | Awaitable[T]
Source: TypeAlias = Iterable[T] | AsyncIterable[T]
SOURCES = (Iterable, AsyncIterable)

sleep = asyncio.sleep


async def call(function: Callable[[Any], Any], argument: Any) -> Any:
    result = function(argument)
    return await result if inspect.isawaitable(result) else result


async def each(source: Source[T]) -> AsyncIterator[T]:
    if isinstance(source, AsyncIterable):
        async for item in source:
            yield item
    else:
        for item in source:
            yield item


def start_early(start: Callable[[], Awaitable[None]]) -> None:
    """Nothing can be awaited here, so `start` is left to the first use."""


class Repeater:
    """Runs `step` in the background every `interval` seconds, until it returns False."""

    def __init__(self, interval: float, step: Callable[[], Awaitable[bool]]) -> None:
        self._task = asyncio.create_task(self._repeat(interval, step))

    @staticmethod
    async def _repeat(interval: float, step: Callable[[], Awaitable[bool]]) -> None:
        await asyncio.sleep(interval)
        while await step():
            await asyncio.sleep(interval)

    def stop(self) -> None:
        self._task.cancel()
