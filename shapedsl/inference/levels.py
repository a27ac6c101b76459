"""How many draws a level needs, and the checks on what a caller asks for."""

import math
from numbers import Integral, Real

from shapedsl.model.options import bad_option

USUAL_DRAWS = 200
_MOST_UNASKED = 10_000
_IN_EACH_TAIL = 5


def draws_for(level: float, draws: int | None = None) -> int:
    """The draws asked for, if they are enough; else enough to leave five beyond each bound."""
    least = fewest_draws(level)
    if draws is None:
        if least > _MOST_UNASKED:
            message = f"a level of {level} needs at least {least:,} draws"
            raise bad_option(message, "give `draws` to ask for so many")
        usual = math.ceil(round(2 * _IN_EACH_TAIL / (1 - level), 6))
        return min(max(USUAL_DRAWS, usual), _MOST_UNASKED)
    require_whole("draws", draws, 1)
    if draws < least:
        raise bad_option(f"a level of {level} needs at least {least:,} draws, not {draws}")
    return int(draws)


def fewest_draws(level: float) -> int:
    """The range of n draws holds one more with probability (n − 1)/(n + 1)."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        is_percent = isinstance(level, Real) and 1 < level < 100
        advice = f"for {level:g}%, give {level / 100:g}" if is_percent else None
        raise bad_option(f"`level` must be a number between 0 and 1, not {level!r}", advice)
    return max(2, math.ceil(round((1 + level) / (1 - level), 6)))


def require_whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise bad_option(f"`{name}` must be a whole number from {least}, not {value!r}")
