import time


def until(condition, timeout=60, message=None):
    """Wait for `condition()` to be true, and return its value. `message` may be a function."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            detail = message() if callable(message) else message
            raise AssertionError(f"Still false after {timeout} s: {detail or condition}")
        time.sleep(0.02)
    return value
