"""One time limit for work in several processes."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Deadline:
    """A moment to stop at, by the wall clock, the only one that processes and machines share."""

    end: float | None = None

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls(None if seconds is None else time.time() + seconds)

    @property
    def seconds_left(self) -> float | None:
        return None if self.end is None else max(0.0, self.end - time.time())

    @property
    def has_passed(self) -> bool:
        return self.seconds_left == 0
