"""Drive an `AsyncStore` through the sync API, so that one behaviour suite covers both."""

import asyncio
import functools
import inspect
import os
import threading
from concurrent.futures import ThreadPoolExecutor

# Called once per message and never touching the store: a thread for each call would only be slow.
_INLINE_CALLBACKS = {"count_tokens"}


def blocking_store(target, **options):
    """Return an `AsyncStore` that is used exactly like a `Store`."""
    from cogstate_redis import AsyncStore

    return Blocking(run_on_loop(AsyncStore, target, **options))


class Blocking:
    """The sync face of an async object, which `wrapped` holds."""

    def __init__(self, wrapped):
        self.wrapped = wrapped

    def __repr__(self):
        return repr(self.wrapped)

    def __getattr__(self, name):
        if name == "close" and not hasattr(self.wrapped, "close"):
            name = "aclose"
        value = getattr(self.wrapped, name)
        return functools.partial(_call, value) if _is_function(value) else _adapt(value)

    def __enter__(self):
        entered = run_on_loop(self.wrapped.__aenter__)
        return self if entered is self.wrapped else _adapt(entered)

    def __exit__(self, *exc_info):
        return run_on_loop(self.wrapped.__aexit__, *exc_info)

    def __iter__(self):
        iterator = run_on_loop(aiter, self.wrapped)
        return self if iterator is self.wrapped else Blocking(iterator)

    def __next__(self):
        try:
            return _adapt(run_on_loop(self.wrapped.__anext__))
        except StopAsyncIteration:
            raise StopIteration from None


def run_on_loop(function, /, *args, **kwargs):
    """Call `function` on the background event loop, await its result if need be, and return it."""

    async def outcome():
        try:
            result = function(*args, **kwargs)
            if inspect.isawaitable(result) and not hasattr(result, "__aenter__"):
                result = await result
        except BaseException as error:  # KeyboardInterrupt would otherwise stop the loop.
            return None, error
        return result, None

    with _loop_creation:
        loop, thread = _background_loop(os.getpid())
    assert threading.current_thread() is not thread, "a blocking call on the loop would deadlock"
    future = asyncio.run_coroutine_threadsafe(outcome(), loop)
    try:
        result, error = future.result()
    finally:
        future.cancel()
    if error is not None:
        raise error
    return result


_loop_creation = threading.Lock()


@functools.cache
def _background_loop(pid):
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(max_workers=256))
    thread = threading.Thread(target=loop.run_forever, name=f"event-loop-{pid}", daemon=True)
    thread.start()
    return loop, thread


def _call(method, /, *args, **kwargs):
    args = [_to_async(value) for value in args]
    kwargs = {k: v if k in _INLINE_CALLBACKS else _to_async(v) for k, v in kwargs.items()}
    return _adapt(run_on_loop(method, *args, **kwargs))


def _to_async(argument):
    if isinstance(argument, Blocking):
        return argument.wrapped
    if not _is_function(argument) or inspect.iscoroutinefunction(argument):
        return argument

    async def in_a_thread(*args, **kwargs):
        # Off the loop, the callback is free to call the store again.
        return await asyncio.to_thread(argument, *map(_adapt, args), **kwargs)

    return in_a_thread


def _is_function(value):
    return callable(value) and not isinstance(value, type) and not hasattr(value, "__origin__")


def _adapt(value):
    return Blocking(value) if _has_async_methods(type(value)) else value


@functools.cache
def _has_async_methods(cls):
    members = {name: member for base in cls.__mro__ for name, member in vars(base).items()}
    return "__aiter__" in members or any(map(inspect.iscoroutinefunction, members.values()))
