"""Models in the standard layout."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]

# Every statement and clause of the grammar. It parses, but is not one meaningful model.
TOUR = """\
# A tour; with a "quote and a ` in a comment.
data "a # b;.csv"
data t = "p.xlsx" (sheet = "a")
param a = 1/9           # one
param lam in {1, 1e-3}  # two
param s = auto

set S = [0, 1]^2 | ball((0, -1), 1) where x + z <= 1
kernel cauchy(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)
function f(x, `z (mg)`) kernel gaussian(bandwidth = (10, 0.5)) + matern(nu = 1.5) trend none
function p[i in 1..3](x) coupling [[1, 0.5],
                                   [0.5, 1]]
variable z[j in 1..9] integer in [0, inf]
let total(x) = -f(x, 0) + x^-2 - -1
fit weight ~ g(t.age) + factor(c, increasing, levels = ["a"]) loss huber(1) weight weight ridge 0
function wide(*) interactions 2
fit missing ~ wide(log(x), *) + random(c) * x + e(*, x) missing keep
wide increasing in x, `z (mg)` and convex in missing, interactions on K
fit density ~ h(on)
fit density d(x) on [1, 6]
minimize norm(f) + sum(
    # inside
    z[j] * 2  # after
)
maximize -abs(z[1])
trajectory y(t), v(t) on [0, 1] control u(t)
dynamics y' == v, v'' == -u
extrapolate linear
rising: f increasing in x and lipschitz(2) and (p[1] - 1) convex on K penalty 10
hessian(f) << 2 * identity; 0 ≤ d2p[1] on rows within 0.01
"""

MODELS = [path.read_text(encoding="utf-8") for path in sorted(CHECKOUT.glob("models/**/*.shape"))]


def mutated(text, rng):
    """The text with a piece cut, copied or replaced."""
    start = rng.randrange(len(text))
    end = start + rng.choice([0, 1, 1, 2, 8])
    source = rng.randrange(len(TOUR))
    piece = rng.choice(["", TOUR[source : source + rng.randrange(1, 9)], *"([{}])-'.;#\n`\"😀"])
    return text[:start] + piece + text[end:]
