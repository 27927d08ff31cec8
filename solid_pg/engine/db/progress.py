"""What long work tells its user."""

import time
from collections.abc import Callable

_SECONDS_BETWEEN_REPORTS = 3.0  # often enough to show life, and too seldom for quick work to report anything


class Progress:
    def __init__(self, notice: Callable[[str], object]) -> None:
        self.subject = ""
        """The name of the table that is being worked on."""
        self._notice = notice
        self._said: set[str] = set()
        self._reported = time.monotonic()

    def report(self, step: str) -> None:
        """Pass on a step, unless it has been told before or another was a moment ago."""
        if step not in self._said and time.monotonic() - self._reported > _SECONDS_BETWEEN_REPORTS:
            self._said.add(step)
            self._reported = time.monotonic()
            self._notice(f"{self.subject}: {step}" if self.subject else step)
