"""Wait on a condition instead of sleeping for a guessed time."""

import time


def wait_until(condition, timeout=30.0, *, what=None, ignoring=(), interval=0.01):
    """Return the first true result of `condition()`; exceptions in `ignoring` count as false."""
    deadline = time.monotonic() + timeout
    while True:
        error = None
        try:
            if result := condition():
                return result
        except ignoring as caught:
            error = caught
        if time.monotonic() >= deadline:
            what = what or getattr(condition, "__qualname__", condition)
            raise AssertionError(f"Waited {timeout} s in vain for: {what}") from error
        time.sleep(interval)
