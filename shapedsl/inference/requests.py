"""What a caller asks of intervals, and the checks on that."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from shapedsl.diagnostics import did_you_mean
from shapedsl.model.options import bad_option

KINDS = ("confidence", "prediction", "survival")
_USUAL_DRAWS, _FEWER_DRAWS, _MOST_UNASKED, _MOST_DRAWS = 2000, 200, 10_000, 1_000_000
_IN_EACH_TAIL = 5
# With fewer, no p-value could be as low as 0.05.
_FEWEST_REPLICATES = 39
# The numbers that the usual draws may take up, and that any may.
_USUAL_ROOM, _MOST_ROOM = 4_000_000, 500_000_000


@dataclass(frozen=True)
class Request:
    """The arguments of `Fit.intervals` that say which bounds are wanted."""

    level: float = 0.95
    kind: str = "confidence"
    simultaneous: bool = False
    cluster: str | None = None
    draws: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        least = _fewest_draws(self.level)
        if not isinstance(self.kind, str) or self.kind not in KINDS:
            message = f"`kind` must be one of {', '.join(KINDS)}, not {self.kind!r}"
            raise bad_option(message, did_you_mean(str(self.kind), KINDS))
        if self.simultaneous not in (True, False):
            raise bad_option(f"`simultaneous` must be True or False, not {self.simultaneous!r}")
        if self.simultaneous and self.kind == "prediction":
            message = "no band holds every new observation, so prediction bounds are row by row"
            raise bad_option(message, "leave `simultaneous` out")
        if self.simultaneous and self.of_survival:
            raise bad_option("bounds on a survival are row by row", "leave `simultaneous` out")
        _require_cluster(self.cluster)
        _require_whole("seed", self.seed, 0)
        if self.draws is None and least > _MOST_UNASKED:
            message = f"a level of {self.level} needs at least {least:,} draws"
            raise bad_option(message, "give `draws` to ask for so many")
        if self.draws is not None:
            _require_draws(self.draws)
            if self.draws < least:
                message = (
                    f"a level of {self.level} needs at least {least:,} draws, not {self.draws}"
                )
                raise bad_option(message)

    @property
    def of_survival(self) -> bool:
        return self.kind == "survival"

    def count(self, size: int) -> int:
        """The draws of so many coefficients: as asked, or at least five beyond each bound."""
        if self.draws is not None:
            if self.draws * size > _MOST_ROOM:
                message = f"{self.draws:,} draws of {size:,} coefficients would not fit in memory"
                raise bad_option(message, f"ask for at most {_MOST_ROOM // size:,}")
            return int(self.draws)
        needed = math.ceil(round(2 * _IN_EACH_TAIL / (1 - self.level), 6))
        usual = min(max(_USUAL_ROOM // max(size, 1), _FEWER_DRAWS), _USUAL_DRAWS)
        return min(max(usual, needed), _MOST_UNASKED)


def require_for_tests(draws: int, seed: int, cluster: object) -> None:
    _require_whole("draws", draws, _FEWEST_REPLICATES)
    _require_draws(draws)
    _require_whole("seed", seed, 0)
    _require_cluster(cluster)


def _require_whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise bad_option(f"`{name}` must be a whole number from {least}, not {value!r}")


def _require_draws(draws: int) -> None:
    _require_whole("draws", draws, 1)
    if draws > _MOST_DRAWS:
        raise bad_option(f"`draws` can be at most {_MOST_DRAWS:,}, not {draws:,}")


def _require_cluster(name: object) -> None:
    if name is not None and not isinstance(name, str):
        raise bad_option(f"`cluster` must be the name of a column, not a {type(name).__name__}")


def _fewest_draws(level: float) -> int:
    """The range of n draws holds one more with probability (n − 1)/(n + 1)."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        is_percent = isinstance(level, Real) and 1 < level < 100
        advice = f"for {level:g}%, give {level / 100:g}" if is_percent else None
        raise bad_option(f"`level` must be a number between 0 and 1, not {level!r}", advice)
    return max(2, math.ceil(round((1 + level) / (1 - level), 6)))
