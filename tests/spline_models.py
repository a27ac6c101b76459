"""Seeded random spline models with data, for tests and benchmarks.

Their knots are written or chosen, and their inputs may crowd towards one end over many decades.
Some have a plateau, a peak, an equality on a stretch or a face, or a shape that is left no room.
"""

import numpy as np

from tests.random_models import Draw, RandomModel, number, pick


class _Draw(Draw):
    """The known quadratic is a spline on any knots, so it still meets the ordinary constraints."""

    def __init__(self, seed):
        super().__init__([seed, 2])
        self.decades = pick(self.rng, [0, 0, 2, 5, 9]) / self.arity
        # Beside a far origin, doubles cannot hold inputs that crowd so closely.
        if abs(self.inputs[0].origin) > 10 * self.inputs[0].size:
            self.decades = min(self.decades, 2)

    def _kernel(self):
        rng, self.kind = self.rng, "spline"
        self.degree, self.is_written = int(pick(rng, [1, 2, 2, 3, 3, 4, 5, 9])), rng.random() < 0.4
        if not self.is_written:
            self.degree = 3
            return "spline", 2
        self.degree = min(self.degree, 9 if self.arity == 1 else 3)
        if rng.random() < 0.4:
            count = rng.integers(2, 30 if self.arity == 1 else 7)
            return f"spline(degree = {self.degree}, knots = {count})", self.degree
        repeats, lists = 1 + (self.degree > 1 and rng.random() < 0.4), []
        for units in self.inputs:
            inner = rng.uniform(0.02, 0.98, rng.integers(1, 12 // self.arity)) ** pick(rng, [1, 3])
            knots = np.sort([0, 1, *inner, *inner[: repeats - 1]])
            lists.append(f"[{', '.join(map(units, knots))}]")
        knots = lists[0] if self.arity == 1 else f"({', '.join(lists)})"
        return f"spline(degree = {self.degree}, knots = {knots})", self.degree + 1 - repeats

    def constraints(self):
        special = self._curves() if self.arity == 1 else self._surfaces()
        if self.is_family or self.rng.random() < 0.5:
            return super().constraints()
        return pick(self.rng, [lines for lines, is_allowed in special if is_allowed])

    def _curves(self):
        x, y, s, is_chosen = self.inputs[0], self.output, self.sign, not self.is_written
        rising, falling = ("increasing", "decreasing")[::s]
        a, b = self.rng.uniform(0.1, 0.45), self.rng.uniform(0.55, 0.9)
        low, high, can_bend = *sorted([0, s * 0.8]), self.smoothness > 1
        u = f"((x - {x(0)}) / {number(x.size)})"
        quadratic = f"{y(0)} + {number(s * y.size)} * ({u} + {number(self.bend)} * {u}^2)"
        pins = [f"f({x(at)}) == {y(s * at)}" for at in (a, 0.5, b)]
        # Pins are rounded to doubles, and far from zero they are then no longer in line.
        is_near = abs(x.origin) <= 3 * x.size and abs(y.origin) <= 3 * y.size
        return [
            ([f"f {rising}", f"f == {y(s * 0.8)} on {x.interval(b, 1)}"], True),
            ([f"f {rising}", f"df == 0 on {x.interval(a, b)}"], True),
            ([f"{y(low)} <= f <= {y(high)}", f"f == {y(0)} on {x.interval(0, a)}"], True),
            ([f"f {rising} on {x.interval(0, b)}", f"f {falling} on {x.interval(b, 1)}"], True),
            ([f"f {rising} on {x.interval(0, b)}", f"f {falling} on {x.interval(a, 1)}"], True),
            ([f"f convex on {x.interval(0, b)}", f"f concave on {x.interval(a, 1)}"], can_bend),
            ([f"f == {quadratic} on {x.interval(a, b)}", f"f {rising}"], self.degree > 1),
            ([*pins, "f convex"], can_bend and is_chosen and is_near),
            ([f"norm(f) <= {number(0.3 * y.size)}", f"f {rising}"], True),
        ]

    def _surfaces(self):
        (x, z), y, s = self.inputs, self.output, self.sign
        rising, below = ("increasing", "<=") if s > 0 else ("decreasing", ">=")
        box = f"{x.interval(0, 1)} * {z.interval(0, 1)}"
        u, v = (
            f"({n} - {own(0)}) / {number(own.size)}" for n, own in zip("xz", (x, z), strict=True)
        )
        return [
            ([f"f({x(0)}, z) == {y(0)} on {z.interval(0, 1)}", f"f {rising} in x"], True),
            ([f"f == {y(0)} on {x.interval(0, 0.3)} * {z.interval(0, 0.4)}", f"f {rising}"], True),
            ([f"f {below} {y(s * 0.7)} on {box} where {u} + {v} <= 1"], True),
            ([pick(self.rng, ["f convex", "f concave"]), f"f {rising}"], self.smoothness > 1),
        ]

    def data(self):
        """The responses follow the inputs' ranks, so the curve is steep where those crowd."""
        table, units, rate = super().data(), self.inputs[0], np.log(10) * self.decades
        if rate:
            plain = ((table["x"] - units.origin) / units.size).clip(0, 1)
            table["x"] = units.origin + units.size * (np.expm1(rate * plain) / np.expm1(rate))
        return table


def spline_model(seed):
    draw = _Draw(seed)
    text = "\n".join([*draw.declarations(), *draw.constraints()])
    return RandomModel(text, draw.data(), "sampled" if draw.rng.random() < 0.1 else "hard")
