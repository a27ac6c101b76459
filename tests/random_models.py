"""Seeded random models with data, for tests and benchmarks.

Every model is feasible: its constraints are drawn from those that a known quadratic meets. The
data are that quadratic plus a wave and noise, so that the constraints have work to do.
"""

from dataclasses import dataclass

import numpy as np

_CAUCHY = "kernel cauchy(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)"
_ANY_ORDER = 8


@dataclass(frozen=True)
class RandomModel:
    text: str
    data: dict
    method: str


@dataclass(frozen=True)
class _Units:
    """A quantity is origin + size · (its plain value)."""

    origin: float = 0.0
    size: float = 1.0

    def __call__(self, plain):
        return number(self.origin + self.size * plain)

    def interval(self, low, high):
        return f"[{self(low)}, {self(high)}]"


def number(value):
    return f"({float(value)!r})" if value < 0 else repr(float(value))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _units(rng, may_shift):
    if rng.random() < 0.4:
        return _Units()
    size = 10.0 ** rng.uniform(-6, 6)
    return _Units(size * pick(rng, [0, -0.5, 3, 1e3, -1e5]) * may_shift, size)


class Draw:
    """The quadratic is sign · (u + bend·u² + v + 0.3·u·v), in plain units on the unit box."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.arity = 1 if rng.random() < 0.8 else 2
        self.names = ["x", "z"][: self.arity]
        self.sign, self.bend = pick(rng, [1, -1]), pick(rng, [0.4, -0.4])
        kinds = ["gaussian"] * 3 + ["matern"] * 2 + ["chosen", "cauchy", "sum", "polynomial"]
        self.kind = pick(rng, kinds + ["laplace", "product"] * (self.arity == 1))
        self.trend = pick(rng, ["none", "constant", "constant", "linear"])
        # These kernels see the arguments' own units, which they need to be alike.
        plain = self.kind == "polynomial" or (self.kind == "cauchy" and self.arity == 2)
        self.inputs = [_Units() if plain else _units(rng, True) for _ in self.names]
        self.output = _units(rng, self.trend != "none")
        self.is_family = self.arity == 1 and rng.random() < 0.15
        self.kernel, self.smoothness = self._kernel()

    def truth(self, u, v=0.0):
        return self.sign * (u + self.bend * u**2 + v + 0.3 * u * v)

    def _kernel(self):
        rng = self.rng
        share = rng.uniform(0.12, 0.7) if self.arity == 1 else rng.uniform(0.5, 1)
        widths = [number(share * units.size) for units in self.inputs]
        width = widths[0] if self.arity == 1 else f"({', '.join(widths)})"
        nu = pick(rng, [1.5, 2.5, 3.5] if self.arity == 1 else [4.5, 5.5])
        cycle = f"periodic({number(2.5 * self.inputs[0].size)}, 1, of = x)"
        return {
            "gaussian": (f"gaussian({width})", _ANY_ORDER),
            "matern": (f"matern({nu}, {width})", int(nu)),
            "laplace": (f"laplace({width})", 0),
            "chosen": (None, _ANY_ORDER),
            "cauchy": (f"cauchy(s = {number(2 * share * self.inputs[0].size)})", _ANY_ORDER),
            "sum": (f"gaussian({width}) + 0.3 * {cycle}", _ANY_ORDER),
            "product": (f"matern(2.5, {width}) * {cycle}", 2),
            "polynomial": (f"polynomial({rng.integers(2, 6)})", _ANY_ORDER),
        }[self.kind]

    def declarations(self):
        rng, arguments, size = self.rng, ", ".join(self.names), self.output.size
        index = "[tau in {0.2, 0.5, 0.8}]" if self.is_family else ""
        kernel = f" kernel {self.kernel}" if self.kernel else ""
        losses = [("squared", 1)] * 3 + [(f"huber({number(0.1 * size)})", 1)]
        loss, unit = pick(rng, [*losses, ("absolute", size), ("pinball(0.7)", size)])
        loss, unit = ("pinball(tau)", size) if self.is_family else (loss, unit)
        fit = f"fit y ~ f{'[tau]' * self.is_family}({arguments}) loss {loss}"
        fit += " weight w" * (rng.random() < 0.3)
        if self.kernel and rng.random() < 0.9:
            fit += f" ridge {number(10 ** rng.uniform(-6, -2) / unit)}"
        function = f"function f{index}({arguments}){kernel} trend {self.trend}"
        return [_CAUCHY] * (self.kind == "cauchy") + [function, fit]

    def _region(self):
        rng, x = self.rng, self.inputs[0]
        low, high = rng.uniform(-0.1, 0.4), rng.uniform(0.6, 1.1)
        if self.arity == 2:
            box = f" on {x.interval(low, high)} * {self.inputs[1].interval(0, 0.8)}"
            return pick(rng, ["", box])
        union = f" on {x.interval(0, 0.3)} | {x.interval(0.5, high)}"
        return pick(rng, ["", "", f" on {x.interval(low, high)}", union])

    def _inequalities(self):
        """Each with the order of the derivatives that it takes."""
        x, y, s = self.inputs[0], self.output, self.sign
        above, below = (">=", "<=")[::s]
        rising = "increasing" if s > 0 else "decreasing"
        bent = "convex" if s * self.bend > 0 else "concave"
        reach = 1.6 if self.arity == 1 else 3
        ends = sorted([-0.15 * s, reach * s])
        found = [(f"f {above} {y(-0.15 * s)}", 0), (f"{y(ends[0])} <= f <= {y(ends[1])}", 0)]
        if self.arity == 2:
            mixed = "supermodular" if s > 0 else "submodular"
            words = [(rising, 1), (f"{rising} in z", 1), (f"{bent} in x", 2), (mixed, 2)]
            return found + [(f"f {word}", order) for word, order in words]
        u, g = f"((x - {x(0)}) / {number(x.size)})", f"(f - {y(0)})"
        unit, step = number(s * y.size), number(x.size)
        return [
            *found,
            (f"f {rising}", 1),
            (f"f {rising}", 1),
            (f"f {bent}", 2),
            (f"f {rising} and {bent}", 2),
            (f"f lipschitz({number(2 * y.size / x.size)})", 1),
            (f"df {above} {number(0.1 * s * y.size / x.size)}", 1),
            (f"{g} {above} {unit} * (0.5 * sin(2 * {u}) - 0.3)", 0),
            (f"{g} {below} {unit} * (0.5 + 2 * abs({u} - 0.1))", 0),
            (f"(1 + {u}^2) * {step} * df - 0.5 * {g} {above} 0", 1),
            (f"{step}^2 * d2f + 2 * exp({u}) * {step} * df + {g} {above} 0", 2),
            (f"f{'[tau]' * self.is_family}(x + {number(0.05 * x.size)}) {above} f", 0),
        ]

    def _conditions(self):
        """Pins, some of which touch an inequality."""
        x, y, above = self.inputs[0], self.output, ">=" if self.sign > 0 else "<="
        if self.arity == 2:
            return [f"f({x(0.5)}, {self.inputs[1](0.5)}) == {y(self.truth(0.5, 0.5))}"]
        whole, low, high = x.interval(0, 1), *sorted([0, self.truth(1)])
        start, end = f"f({x(0)}) == {y(0)}", f"f({x(1)}) == {y(self.truth(1))}"
        mean = y.origin + y.size * self.sign * (1 / 2 + self.bend / 3)
        choices = [
            [f"f({x(0.4)}) == {y(self.truth(0.4))}"],
            [start, f"f {above} {y(0)} on {whole}"],
            [start, end, f"{y(low)} <= f <= {y(high)} on {whole}"],
            [f"integral(f, {whole}) == {number(mean * x.size)}"],
        ]
        return pick(self.rng, choices[: 3 if self.is_family else 4])

    def constraints(self):
        rng = self.rng
        allowed = [text for text, order in self._inequalities() if order <= self.smoothness]
        count = min(len(allowed), rng.integers(1, 4 if self.arity == 1 else 3))
        lines = [allowed[i] + self._region() for i in rng.permutation(len(allowed))[:count]]
        lines += self._conditions() if rng.random() < 0.35 else []
        return lines + ["f noncrossing"] * self.is_family

    def data(self):
        rng, rows = self.rng, int(self.rng.integers(15, 70))
        plain = rng.uniform(size=(self.arity, rows))
        plain[:, :2] = 0, 1
        wave = rng.uniform(0, 0.3) * np.sin(rng.uniform(4, 12) * plain.sum(axis=0) + rng.normal())
        values = self.truth(*plain) + wave + 10 ** rng.uniform(-2, -0.5) * rng.normal(size=rows)
        columns = zip(
            [*self.names, "y"], [*self.inputs, self.output], [*plain, values], strict=True
        )
        table = {name: units.origin + units.size * column for name, units, column in columns}
        return table | {"w": rng.uniform(0.2, 3, rows)}


def random_model(seed):
    draw = Draw(seed)
    text = "\n".join([*draw.declarations(), *draw.constraints()])
    return RandomModel(text, draw.data(), "sampled" if draw.rng.random() < 0.2 else "hard")
