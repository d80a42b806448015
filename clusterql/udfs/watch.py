"""Progress and cancellation. DuckDB cannot interrupt a running UDF, so fits look for themselves at each checkpoint."""

import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from clusterql.errors import Cancelled

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1

_running: set["Watcher"] = set()


class Watcher:
    """Follows one fit, for the connection that `session` names."""

    def __init__(self, function: str, session: str, hears_ctrl_c: bool) -> None:
        self.function = function
        self.session = session
        self.hears_ctrl_c = hears_ctrl_c
        self.cancelled = False
        self._started = time.monotonic()
        self._due = self._started + _QUIET_SECONDS
        self._bar: Any = None
        self._drawing = threading.Lock()

    def __enter__(self) -> "Watcher":
        _running.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _running.discard(self)
        if self._bar is not None:
            self._bar.close()

    def __call__(self, step: str) -> None:
        if self.cancelled:
            raise Cancelled
        if (now := time.monotonic()) > self._due and sys.stderr is not None:
            self._due = now + _REDRAW_SECONDS
            with self._drawing:
                self._draw(step)

    def _draw(self, step: str) -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = "{desc} [{elapsed}]{postfix}"
            self._bar = tqdm(desc=self.function, bar_format=layout, leave=False, disable=None, miniters=0)
            if not self._bar.disable:
                self._bar.start_t -= time.monotonic() - self._started
        if step:
            self._bar.set_postfix_str(step, refresh=False)
        self._bar.update(0)


def cancel(session: str) -> None:
    for watcher in list(_running):
        if watcher.session == session:
            watcher.cancelled = True


def running() -> int:
    return len(_running)


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class _CtrlC:
    """Calls the program's own handler. If that raises, as Python's does, the main thread's fits stop too."""

    def __init__(self, handler: Callable[[int, FrameType | None], Any]) -> None:
        self._handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handler(number, frame)
        except BaseException:
            for watcher in list(_running):
                watcher.cancelled |= watcher.hears_ctrl_c
            raise


def hear_ctrl_c() -> None:
    """A signal reaches the main thread alone, while a fit may run on any of DuckDB's.

    This is called for each query, since notebooks reset the handler between cells.
    """
    handler = signal.getsignal(signal.SIGINT)
    if on_main_thread() and callable(handler) and not isinstance(handler, _CtrlC):
        signal.signal(signal.SIGINT, _CtrlC(handler))
