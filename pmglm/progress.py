"""A progress bar of one line, for a terminal or a notebook. Output that is piped or logged gets none."""

import html
import shutil
import sys
import time
from typing import Any, Self

_EVERY = 0.1  # seconds between redrawings
_SAY_TIME_AFTER = 2.0


class Progress:
    """Use as a context. Each `start` begins the bar again, so a repeated run takes the same line."""

    def __init__(self, shown: bool, quiet_for: float = 0.0) -> None:
        """Work that ends within `quiet_for` seconds shows nothing."""
        self._quiet_for = quiet_for
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        self._notebook = shown and hasattr(shell, "kernel")
        self.shown = self._notebook or (shown and sys.stderr is not None and sys.stderr.isatty())
        self._handle: Any = None
        self._title, self._started, self._drawn = "", 0.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn and not self._notebook:
            print(file=sys.stderr)

    def start(self, chains: int, reason: str = "") -> None:
        """Begin a run. The `reason` for any but the first completes "Sampling 4 chains ...", and says why."""
        self.begin(f"Sampling {chains} chain{'s' * (chains > 1)} {reason}".strip())

    def begin(self, title: str) -> None:
        self._title, self._started = title, time.monotonic()
        self.update(0.0, force=True)

    def update(self, share: float, force: bool = False) -> None:
        """Show that this share of the run is done."""
        now = time.monotonic()
        if not self.shown or now - self._started < self._quiet_for or not (force or now - self._drawn >= _EVERY):
            return
        self._drawn, elapsed, note = now, now - self._started, f"{share:.0%}"
        if 0 < share < 1 and elapsed > _SAY_TIME_AFTER:
            note += f", about {elapsed * (1 - share) / share:.0f} s left"
        if self._notebook:
            self._display(
                f'{html.escape(self._title)} <progress value="{share:.3f}"></progress> {note}', f"{self._title}: {note}"
            )
        else:
            line, width = (
                f"{self._title} [{'#' * round(20 * share):<20}] {note}",
                shutil.get_terminal_size().columns - 1,
            )
            print(f"\r{line[:width]:<{min(width, 90)}}", end="", file=sys.stderr, flush=True)

    def _display(self, markup: str, text: str) -> None:
        from IPython.display import display

        bundle = {"text/html": markup, "text/plain": text}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)
