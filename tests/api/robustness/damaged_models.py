"""Seeded damage to models that solve on one tiny table."""

import random
import re

import numpy as np

import shapedsl
from tests.harness import solve

_X = np.linspace(0, 1, 12)
TABLE = {
    "x": _X,
    "z": (7 * _X) % 1,
    "kind": ["a", "b", "c"] * 4,
    "n": np.arange(12.0) // 3,
    "y": _X**2 + np.sin(40 * _X) / 10,
}
MODELS = [
    """function f(x) kernel gaussian(0.4)
fit y ~ f(x) loss huber(0.1) weight 1 + n ridge 0.001
f increasing on [0, 1]
f(0) == 0""",
    """function q[tau in {0.25, 0.75}](x) kernel matern(2.5, 0.5) trend linear
fit y ~ q[tau](x) loss pinball(tau) ridge 0.01
q noncrossing
dq >= 0 on [0, 0.5] | {1} penalty 3""",
    """kernel k(a, b, s) = 1 / (1 + dist(a, b) ^ 2 / s ^ 2)
function f(x) kernel 2 * k(s = 2) + linear trend none
variable b in [0, 5]
minimize norm(f) ^ 2 + abs(b - 1) + integral(f, [0, 1])
f >= b * x - sin(3 * x) on [0, 1]""",
    """function f(x, z) kernel gaussian((1, 2))
fit y ~ f(x, z) ridge 0.01
hessian(f) >> 0 * identity on [0, 1] ^ 2 where x + z <= 1
f <= 2 on ball((0, 0), 1)""",
    """function f(x) kernel polynomial(3)
fit n ~ f(x) + factor(kind) + linear(z) loss poisson ridge 0.1
f concave within 0.5
f(x) <= max(y) + 3 on rows
f(min(x)) == 0""",
    """trajectory x(t), v(t) on [0, 1] control u(t)
dynamics x' == v, v' == u - 2 * x
minimize integral(u ^ 2 + 3 * x ^ 2) + v(1) ^ 2
x(0) == 0 and v(0) == 1
x <= 0.2""",
    """function p(x) kernel periodic(2, 1)
fit density p(x) on [0, 1] ridge 0.01
p decreasing on [0.5, 1]""",
    """fit y ~ f(x)
f convex and lipschitz(3)
mean(f(x)) >= 0.3""",
]
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_TOKEN = re.compile(rf"{_NUMBER.pattern}|\w+|[<>=]{{2}}|\n|\S")
_TOKENS = _TOKEN.findall("\n".join(MODELS))
_WORDS = sorted({token for token in _TOKENS if token[0].isalpha()})
_SIGNS = ["<=", ">=", "==", "+", "-", "*", "/", "^"]
_NUMBERS = ["0", "-1", "0.5", "1", "7", "30", "1e-9", "1e9", "1e-300", "1e300", "max(x)", "inf"]
_DEBRIS = [*_TOKENS, *'\\`"#;≥−×′“\0\t\r\ufeff\xa0é']


def mutated(seed):
    """Most changes keep the syntax, so that they reach the solver."""
    rng = random.Random(seed)
    lines = rng.choice(MODELS).splitlines()
    if rng.random() < 0.2:
        del lines[rng.randrange(len(lines))]
    if rng.random() < 0.3:
        lines.append(rng.choice(rng.choice(MODELS).splitlines()[2:]))
    tokens = _TOKEN.findall("\n".join(lines))
    for _ in range(rng.choice((1, 1, 2))):
        kind = rng.choices((_NUMBERS, _SIGNS, _WORDS, _DEBRIS), (6, 2, 2, 1))[0]
        places = [place for place, token in enumerate(tokens) if _is_of(token, kind)]
        if places:
            tokens[rng.choice(places)] = rng.choice(kind)
    return " ".join(tokens)


def _is_of(token, kind):
    return _NUMBER.fullmatch(token) if kind is _NUMBERS else token in kind


def outcome(seed, path, time_limit=2):
    """The error's code, or "solved". A fit must be proved, and stay so when saved and loaded."""
    try:
        fit = solve(mutated(seed), TABLE, time_limit=time_limit)
    except shapedsl.ShapeError as error:
        assert str(error)
        return error.diagnostics[0].code
    assert fit.certificate.proved and np.isfinite(fit.objective) and fit.summary()
    fit.save(path)
    assert shapedsl.load_fit(path).certificate.proved
    return "solved"
