import math
import operator
from pathlib import Path

import numpy as np
import pytest

from shapedsl import ModelError, semantics
from shapedsl import embedding as e
from shapedsl.diagnostics import Source
from shapedsl.embedding import ModelBuilder

SCHEMA = {"data": ["x", "z", "y", "w", "b", "df", "pi", "data", "dose (mg)", "a; minimize b #"]}


def checked(model, schema=SCHEMA):
    return semantics.check(Source("m.shape", str(model)), None, schema)


def fitted():
    m = ModelBuilder()
    f = m.function("f", "x")
    m.fit("y", f(*f.args))
    return m, f, *f.args


def test_the_smallest_model():
    m, f, x = fitted()
    m.require(f.diff(x) >= 0, on=(0, 1))
    assert str(m) == "function f(x)\nfit y ~ f(x)\ndiff(f, x) >= 0 on [0, 1]\n"
    assert checked(m) == checked("fit y ~ f(x); f increasing on [0, 1]")


def test_a_wide_model():
    m = ModelBuilder()
    f = m.function("f", ..., interactions=2)
    m.fit("y", f(e.log("x"), ...) + e.random("b") + e.random("b") * "w", missing="drop")
    m.require(f.is_("increasing", "z", "dose (mg)"))
    assert str(m) == (
        "function f(*) interactions 2\n"
        "fit y ~ f(log(x), *) + random(b) + random(b) * w missing drop\n"
        "f increasing in z, `dose (mg)`\n"
    )
    assert checked(m).function("f").arguments[:2] == ("x", "z")
    assert (repr(f(*f.args)), repr(f("*"))) == ("f(*)", "f(`*`)")
    with pytest.raises(ModelError, match="stands alone"):
        m.function("g", "x", ...)


def test_a_family_of_quantiles():
    m = ModelBuilder()
    m.data(Path("engel.csv"))
    ridge = m.param("lam", 1e-6)
    q = m.function("q", "x", index={"tau": np.array([0.1, 0.9])}, kernel="gaussian(1000)")
    (tau,) = q.indices
    m.fit("y", q[tau]("x"), loss=e.pinball(tau), ridge=ridge, weight="w")
    m.require(q.is_("noncrossing"))
    m.require(q.diff("x", "x") <= 0, on=[400, 5000], name="saturation")
    m.require(q[0.9].diff()(0) == 0)
    assert checked(m) == checked("""
        data "engel.csv"; param lam = 1e-6
        function q[tau in {0.1, 0.9}](x) kernel gaussian(bandwidth = 1000)
        fit y ~ q[tau](x) loss pinball(tau) ridge lam weight w
        q noncrossing; saturation: d2q <= 0 on [400, 5000]; dq[0.9](0) == 0
    """)


def test_a_model_without_data():
    m = ModelBuilder()
    m.kernel("cauchy", ("a", "b", "s"), "1 / (1 + dist(a, b)^2 / s^2)")
    f = m.function("f", "t", kernel="cauchy(s = 2)", trend="none")
    floor = m.variable("floor", lower=0, upper=math.inf)
    v = m.variable("v", index={"i": range(1, 4)}, lower=-1, upper=1)
    m.variable("n", integer=True, upper=9)
    (i,) = v.indices
    unit = m.region("S", (0, 1))
    m.minimize(e.norm(f) ** 2 + e.sum(abs(v[i])) + e.max(f(0), f(1)))
    m.maximize(e.log(floor))
    m.require(v[i] <= v[i + 1])
    m.require(floor <= f, f <= 2, on=unit | (2, 3))
    m.require(e.integral(f, unit) == 1)
    assert checked(m, None) == checked(
        """
        kernel cauchy(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)
        function f(t) kernel cauchy(s = 2) trend none
        variable floor in [0, inf]; variable v[i in {1, 2, 3}] in [-1, 1]
        variable n integer in [-inf, 9]
        minimize norm(f)^2 + sum(abs(v[i])) + max(f(0), f(1)); maximize log(floor)
        v[i] <= v[i + 1]; floor <= f <= 2 on [0, 1] | [2, 3]; integral(f, [0, 1]) == 1
        """,
        None,
    )


def test_several_arguments_lets_and_tuned_params():
    m = ModelBuilder()
    f, g = m.function("f", "x"), m.function("g", "x", "z")
    x, z = g.args
    total = m.let("total", f(x) + g(x, z), x, z)
    m.fit(e.log("y"), total(x, z), loss="huber(2)", ridge=m.param("r", [0.1, 1]))
    m.require(total.is_("increasing in z") & (g.diff(x, z) >= 0), on=[(0, 1), (0, 2)])
    m.require(g >= m.param("low", "auto"), on={(1, 2), (0, 0)})
    assert checked(m) == checked("""
        function f(x); function g(x, z); let total(x, z) = f(x) + g(x, z)
        param r in {0.1, 1}; param low = auto
        fit log(y) ~ total(x, z) loss huber(2) ridge r
        total increasing in z and g supermodular on [0, 1] * [0, 2]
        g >= low on {(0, 0), (1, 2)}
    """)


def test_named_tables_and_text_indices():
    m = ModelBuilder()
    m.data("a.csv", name="one")
    m.data(name="two")
    f = m.function("f", "x", index={"k": ["low", "high"]})
    for table, member in (("one", "low"), ("two", "high")):
        m.fit(m.column("y", table=table), f[member](m.column("x", table=table)))
    schema = {"one": ["x", "y"], "two": ["x", "y"]}
    text = """data one = "a.csv"; data two; function f[k in {"low", "high"}](x)
        fit one.y ~ f["low"](one.x); fit two.y ~ f["high"](two.x)"""
    assert checked(m, schema) == checked(text, schema)


@pytest.mark.parametrize(
    ("build", "options", "text"),
    [
        (lambda f, x: f.is_("increasing and concave"), {}, "f increasing and concave"),
        (lambda f, x: (f / x).is_("decreasing"), {"on": "K"}, "f / x decreasing"),
        (lambda f, x: "f convex", {"penalty": 10}, "f convex penalty 10"),
        (lambda f, x: x * f.diff() <= f, {"within": 0.1}, "x * df <= f within 0.1"),
        (lambda f, x: f(x) >= "w", {"on": "rows"}, "f(x) >= w on rows"),
        (lambda f, x: f <= e.sin(x), {"on": (e.min("x"), 5)}, "f <= sin(x) on [min(x), 5]"),
        (lambda f, x: f >= 0, {"on": e.points(np.array([0, 0.5]))}, "f >= 0 on {0, 0.5}"),
        (lambda f, x: f >= 0, {"on": e.union((0, 1), {3})}, "f >= 0 on [0, 1] | {3}"),
        (lambda f, x: f >= 0, {"on": np.array([-1.5, 2])}, "f >= 0 on [-1.5, 2]"),
        (lambda f, x: np.float64(1) >= np.int64(2) * f, {}, "2 * f <= 1"),
        (lambda f, x: e.mean(f(x)) == np.float32(0.5), {}, "mean(f(x)) == 0.5"),
        (lambda f, x: f(x[3]) <= f(x[7]), {}, "f(x[3]) <= f(x[7])"),
        (lambda f, x: e.integral(f.diff(x).diff(x) ** 2) <= 1, {}, "integral(d2f^2) <= 1"),
    ],
)
def test_constraints(build, options, text):
    m, f, x = fitted()
    m.require(build(f, x), **options)
    assert checked(m) == checked(f"fit y ~ f(x); {text}")


def test_precedence_follows_pythons():
    random = np.random.default_rng(8)
    binary = [operator.add, operator.sub, operator.mul, operator.truediv]

    def grow(depth, symbol):
        if depth == 0:
            value = float(random.normal())
            return (symbol, 1.7) if random.random() < 0.5 else (value, value)
        (p, a), (q, b) = grow(depth - 1, symbol), grow(depth - 1, symbol)
        kind = random.integers(7)
        if kind < 4 and b != 0:
            return binary[kind](p, q), binary[kind](a, b)
        return {5: (p**2, a**2), 6: ((-2) ** (0 * p + 2), 4)}.get(kind, (-p, -a))

    for _ in range(60):
        m = ModelBuilder("function f(x) kernel linear; minimize norm(f)")
        built, expected = grow(4, m.param("p", 1.7))
        m.param("result", built)
        assert checked(m).params[-1].value == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("value", [0.1 + 0.2, -1e-300, 5e-324, 1.7976931348623157e308, 1e22])
def test_numbers_are_written_exactly(value):
    m, _, _ = fitted()
    m.param("p", value)
    assert checked(m).params[0].value == value


@pytest.mark.parametrize("column", ["b", "df", "pi", "data", "dose (mg)", "a; minimize b #"])
def test_a_column_stays_a_column(column):
    m, f, x = fitted()
    m.require(m.column(column) <= f(x), on="rows")
    m.variable("b")
    assert checked(m) == checked(f"fit y ~ f(x); variable b; `{column}` <= f(x) on rows")


@pytest.mark.parametrize("name", ["dose (mg)", "data"])
def test_an_argument_named_after_an_awkward_column(name):
    m = ModelBuilder()
    f = m.function("f", name)
    (dose,) = f.args
    m.fit("y", f(dose))
    m.require(dose * f.diff(dose) >= 0)
    assert checked(m) == checked(f"fit y ~ f(`{name}`); `{name}` * df >= 0")


def test_existing_text_is_kept_and_continued():
    text = "variable b\nfit y ~ f(x) + b  # `y` is the response"
    m = ModelBuilder(text)
    assert str(m) == text
    m.require("f increasing")
    m.minimize(e.mean("b"))
    assert str(m) == f"{text}\nf increasing\nminimize mean(`b`)\n"


@pytest.mark.parametrize(
    ("code", "action"),
    [
        ("E281", lambda m, f: m.require(0 <= f <= 1)),
        ("E281", lambda m, f: m.require(f >= 0 and f <= 1)),
        ("E281", lambda m, f: bool(f)),
        ("E282", lambda m, f: m.require(True)),
        ("E282", lambda m, f: m.require(f)),
        ("E282", lambda m, f: np.ones(3) * f),
        ("E282", lambda m, f: math.exp(f)),
        ("E282", lambda m, f: m.require(f >= 0, on=(0, 1, 2))),
        ("E282", lambda m, f: m.require(f >= 0, penalty=1, within=1)),
        ("E282", lambda m, f: m.function("g")),
        ("E282", lambda m, f: m.function("g", "x", index=[1, 2])),
        ("E282", lambda m, f: m.data()),
        ("E282", lambda m, f: (f + 1).diff()),
        ("E283", lambda m, f: f + math.nan),
        ("E283", lambda m, f: f + 10**400),
        ("E283", lambda m, f: m.variable("b\nminimize b")),
        ("E283", lambda m, f: m.variable("fit")),
        ("E283", lambda m, f: m.column("a` + `b")),
        ("E283", lambda m, f: m.data('a"; minimize "')),
        ("E283", lambda m, f: m.function("g", "x", kernel="linear; f >= 0")),
        ("E283", lambda m, f: m.function("g", "x", kernel="gaussian(1")),
        ("E283", lambda m, f: m.require("f >= 0 # and", on=(0, 1))),
        ("E283", lambda m, f: m.require("minimize norm(f)")),
        ("E283", lambda m, f: m.require(f >= 0, on=set())),
        ("E284", lambda m, f: f > 0),
        ("E284", lambda m, f: f != 0),
    ],
)
def test_misuse_is_refused_and_leaves_the_model_alone(code, action):
    m, f, _ = fitted()
    before = str(m)
    with pytest.raises(ModelError) as caught:
        action(m, f)
    assert [diagnostic.code for diagnostic in caught.value.diagnostics] == [code]
    assert isinstance(caught.value, TypeError) == (code != "E283")
    assert str(m) == before


def test_matrices_cuts_and_coupling():
    m = ModelBuilder()
    m.data("a.xlsx", sheet="B", skip=2)
    p = m.function("p", "x", "z", index={"i": [1, 2]}, coupling=np.array([[2, 1], [1, 2]]))
    x, z = p.args
    m.fit("y", p(x, z))
    half = e.where(e.ball((0, 0), 1), (x >= 0) & (x <= z))
    m.require(0 << e.hessian(p) << 2 * e.identity, on=half | [(2, 3), (2, 3)])
    m.require(np.eye(2) >> e.matrix([[p[1], 1], [1, p[2]]]), on=e.union((0, 1), (2, 3)) * (0, 1))
    m.require(e.hessian(p[1]) >> [[1, 0], [0, x]], e.sum(p) == 1)
    assert checked(m) == checked("""
        data "a.xlsx" (sheet = "B", skip = 2)
        function p[i in 1..2](x, z) coupling [[2, 1], [1, 2]]
        fit y ~ p(x, z)
        0 << hessian(p) << 2 * identity on (ball((0, 0), 1) where 0 <= x <= z) | [2, 3]^2
        [[p[1], 1], [1, p[2]]] << identity on ([0, 1] | [2, 3]) * [0, 1]
        hessian(p[1]) >> [[1, 0], [0, x]] and sum(p) == 1
    """)


def test_a_control_problem():
    m = ModelBuilder()
    x, v, u = m.trajectory("x", "v", on=(0, 1), control="u")
    m.dynamics(x.diff() == v, v.diff() == u - 1)
    m.minimize(e.integral(u**2))
    m.require(x(0) == 0, x <= x.args[0])
    assert checked(m) == checked("""
        trajectory x(t), v(t) on [0, 1] control u(t); dynamics x' == v, v' == u - 1
        minimize integral(u^2); x(0) == 0 and x <= t
    """)
