"""Shows the progress of long work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Show: TypeAlias = Callable[[str, float], object]
Progress: TypeAlias = bool | Show | None

QUIET_SECONDS = 0.5


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def shown(progress: Progress) -> Iterator[Show]:
    """Gives what the job layer reports to: the user's function, or one line of standard error."""
    if callable(progress):
        yield progress
        return
    wanted = _is_watched() if progress is None else progress
    start, width = time.monotonic(), 0

    def show(activity: str, done: float) -> None:
        nonlocal width
        if wanted and (progress or time.monotonic() - start > QUIET_SECONDS):
            line = f"{activity} {done:.0%}".ljust(width)
            width = len(line)
            print("\r" + line, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print("\r" + " " * width + "\r", end="", file=sys.stderr, flush=True)
