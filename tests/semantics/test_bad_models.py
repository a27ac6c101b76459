"""Each bad model gets exactly one error. `»` marks the place where it must point."""

import pytest

from shapedsl.diagnostics import ColumnError, ModelError
from tests.semantics.models import FAMILY, ONE_INPUT, TWO_INPUTS, checked, errors

F, G, Q = ONE_INPUT, TWO_INPUTS, FAMILY
FREE = "function f(x) kernel gaussian(1)\nminimize norm(f)\n"
HEAD = "trajectory x(t), v(t) on [0, 1] control u(t)\n"
T = HEAD + "dynamics x' == v, v' == u\n"
PAIR = "fit y ~ p(x)\nfunction p[i in 1..2](x) "


def kernel(text, arguments="x"):
    return f"function f({arguments}) kernel {text}\nfit y ~ f({arguments})\n"


# The code, the model, and words that the message or its suggestion must hold.
BAD = [
    ("E101", "interpolate y ~ f(x) »ridge 1", "exactly"),
    ("E101", "interpolate y »f(x)", "`~`"),
    ("E104", "function f(x) kernel spline\n»interpolat y ~ f(x)", "`interpolate`"),
    ("E207", "function f(x) kernel spline\n»interpolate 1 ~ f(0)", "f(0) == 1"),
    ("E222", "function f(x) kernel »gaussian\ninterpolate y ~ f(x)", "interpolated"),
    ("E222", "interpolate y ~ »f(a, b, c, d)", "in full"),
    ("E208", kernel("»spline", "a, b, c, d"), "at most 3"),
    ("E207", kernel("»spline + linear"), "alone"),
    ("E207", kernel("2 * »spline"), "alone"),
    ("E212", kernel("spline(degree = »0)"), "from 1 to 9"),
    ("E212", kernel("spline(degree = »2.5)"), "whole"),
    ("E212", kernel("spline(knots = »1)"), "from 2"),
    ("E212", kernel("spline(knots = »1e9)"), "2,500"),
    ("E212", kernel("spline(knots = »[1])"), "ends included"),
    ("E208", kernel("spline(knots = »(0, 1, 5))"), "square brackets"),
    ("E208", kernel("spline(knots = »(4, 5, 6))", "x, z"), "2 arguments"),
    ("E208", kernel("spline(prior = »term(order = 2))"), "`degree`"),
    ("E207", kernel("spline(3, [0, 1], prior = »2)"), "term(order = 2)"),
    ("E212", kernel("spline(3, [0, 1], prior = »0 * term(order = 2))"), "positive"),
    ("E212", kernel("spline(3, [0, 1], prior = term(2) * »0)"), "positive"),
    ("E212", kernel("spline(3, [0, 1], prior = term(order = »4))"), "0 to 3"),
    ("E208", kernel("spline(3, [0, 1], prior = »term(2, warp = [1]))"), "a scale"),
    ("E207", kernel("spline(3, [0, 1], prior = term(2, roughness = »1))"), "square brackets"),
    ("E216", kernel("spline(degree = 1)") + "»f convex", "degree = 2"),
    ("E216", kernel("spline(degree = 2)", "x, z") + "»diff(f, z, z, z) >= 0", "degree = 3"),
    ("E216", kernel("spline(knots = [0, 1, 1, 1, 2])") + "»d2f >= 0", "at most 2 times"),
    ("E101", F + "f(0) »= 1", "`==`"),
    ("E101", F + "f »=> 1", "`>=`"),
    ("E101", F + "f >= 2»x", "2 * x"),
    ("E101", F + "f >= 1».", "1.0"),
    ("E101", F + "f >= 0 on [0, 1»)", "closed"),
    ("E101", F + "f increasing »convex", "`and`"),
    ("E101", F + "»|f| <= 1", "abs"),
    ("E101", F + "f >= 0 and »convex", "not a condition"),
    ("E101", "y »~ f(x)\nf increasing", "`fit`"),
    ("E101", "fit y ~ f(x) »+\nf increasing", "an expression"),
    ("E101", "param »a\n" + F + "f >= a", "param a = 0.5"),
    ("E101", "data »'a.csv'\nfit t.y ~ f(x)", "double quotes"),
    ("E105", F + "f »!= 0", "cannot be imposed"),
    ("E102", F + "f >= »\x00", "U+0000"),
    ("E103", F + "f»(0 == 1\nf increasing", "`)`"),
    ("E103", 'data »"a.csv\n' + F, "not closed"),
    ("E103", "function f»(x,\n    z\nfit y ~ f(x, z)\nf increasing", "never closed"),
    ("E104", "»fitt y ~ f(x)\nf increasing", "`fit`"),
    ("E104", "function f(x) kernel gaussian(1)\n»minimise norm(f)", "`minimize`"),
    ("E104", "»var b\nminimize b^2", "`variable`"),
    ("E104", "fit y ~ f(x) »rigde 1\nf increasing", "`ridge`"),
    ("E104", "function f(x) »kernal gaussian\n" + F, "`kernel`"),
    ("E104", F + "f increasing »penalti 3", "`penalty`"),
    ("E105", F + "df »> 0", "margin"),
    ("E106", "fit y ~ f(x) ridge 1 »ridge 2", "twice"),
    ("E106", "function f(x, »x)\nfit y ~ f(a, b)", "twice"),
    ("E108", F + "f(»31/01/2024) == 0", "YYYY-MM-DD"),
    ("E101", "fit y ~ f(sale »date)", "`sale date`"),
    ("E107", F + "f <= »1e999", "too large"),
    ("E201", "fit y ~ price(x)\n»prise increasing", "`price`"),
    ("E201", "param floor = 1\n" + F + "f >= »flor", "`floor`"),
    ("E201", F + "f >= »y", "on rows"),
    ("E201", F + "f >= »e", "exp(1)"),
    ("E201", F + "»sqr(f(0)) >= 1", "`sqrt`"),
    ("E201", F + "f »increasng", "`increasing`"),
    ("E201", F + "f »monotone", "`decreasing`"),
    ("E201", G + "f increasing in »w", "`x` or `z`"),
    ("E201", G + "diff(f, »y) >= 0", "not an argument"),
    ("E201", "set Safe = [0, 1]\n" + F + "f >= 0 on »Save", "`Safe`"),
    ("E201", "fit y ~ f(»ln(x))", "`log`"),
    ("E201", "fit y ~ f(x) loss »hubber(1)", "`huber`"),
    ("E201", kernel("»gausian(1)"), "`gaussian`"),
    ("E201", kernel("2 * »gausian"), "`gaussian`"),
    ("E201", kernel("gaussian(»bandwith = 1)"), "`bandwidth`"),
    ("E201", kernel("gaussian trend »linar"), "`linear`"),
    ("E201", "function price(x)\nfit y ~ »prise(x)\nprice increasing", "`price`"),
    ("E201", "function f(x) kernel gaussian(1)\nfit y ~ »g(x)\nf convex on [0, 1]", "`f`"),
    ("E201", "fit y ~ f(»Sepal.Length)", "backticks"),
    ("E201", F + "kernel k(a, b) = exp(-»dst(a, b))", "`dist`"),
    ("E201", F + "let unused(x) = »g(x)", "no function"),
    ("E101", "a »= 1\n" + F + "f >= a", "param a"),
    ("E101", F + "f increasing in »[0, 1]", "`on`"),
    ("E201", "fit y ~ f(x) + »g[k](x)\ng increasing", "declare"),
    ("E201", "»g increasing", "not declared"),
    ("E202", "param a = 1\nvariable »a\n" + F, "line 1"),
    ("E202", F + "a: f >= 0\n»a: f <= 1", "line 2"),
    ("E202", 'data "a.csv"\n»data "b.csv"\n' + F, "name"),
    ("E202", "variable u[i in 1..3]\nvariable v[»i in 1..4]\n" + F + "u <= v", "global"),
    ("E203", "param »a = b\nparam b = a\n" + F + "f >= a", "through `b`"),
    ("E203", F + "let »h(x) = dh(x)\nh >= 0", "itself"),
    ("E203", F + "set »S = S\nf >= 0 on S", "itself"),
    ("E205", "function f(x)\nfit y ~ f(a) - f(b)\n»f >= 0 on rows", "`a` and `b`"),
    ("E206", "data s\ndata t\nfit s.y ~ f(»t.x)", "each table"),
    ("E207", "param »fit = 1\n" + F, "another name"),
    ("E207", F + "minimize »f^2", "integral"),
    ("E207", F + "f >= »`y`", "on rows"),
    ("E207", F + "f >= »2(x + 1)", "2 * "),
    ("E207", 'fit y ~ f(»"x")', "backticks"),
    ("E207", "set S = [0, 1]\n" + F + "f >= »S", "set"),
    ("E208", F + "»f(0, 1) == 0", "f(x)"),
    ("E208", F + "»integral(f, 0, 1) == 1", "[0, 1]"),
    ("E208", F + "norm(»df) <= 1", "integral"),
    ("E208", F + "f »lipschitz", "lipschitz(2)"),
    ("E208", F + "»mean(f(0)) == 1", "nothing to run over"),
    ("E208", "fit y ~ f(x) loss »pinball", "tau"),
    ("E208", kernel("gaussian(»(1, 2, 3))", "x, z"), "2 arguments"),
    ("E208", kernel("»periodic(bandwidth = 1)"), "`period`"),
    ("E208", "kernel k(a, b) = min(a, b)\n" + kernel("»k", "x, z"), "dist(a, b)"),
    ("E209", Q + "q[»1] >= 0", "by value"),
    ("E209", Q + "q[»tau + 5] >= 0", "no member"),
    ("E209", Q + "minimize »q(0)^2", "sum"),
    ("E209", F + "»f noncrossing", "f <= g"),
    ("E209", F + "»f[0] >= 0", "f(…)"),
    ("E209", F + "f(x[»0]) >= 0", "rows count"),
    ("E210", "param a = »mean(x)\n" + F, "data"),
    ("E210", "fit y ~ f(x) ridge »w", "one number"),
    ("E210", "variable b\nfit y ~ f(x) weight »b", "weight"),
    ("E210", F + "f >= 0 on [0, »x]", "varies"),
    ("E211", F + "f <= »9^9^9", "finite"),
    ("E211", F + "f <= »1/0", "zero"),
    ("E211", F + "»f/0 <= 1", "zero"),
    ("E211", F + "f <= »sqrt(-1)", "undefined"),
    ("E211", F + "»1e308 * f <= -1e308 * f", "finite"),
    ("E211", F + "let h(x) = sqrt(x) * f(x)\n»dh(0) >= 0", "finite"),
    ("E212", "fit y ~ f(x) ridge »-1", "zero or more"),
    ("E212", "fit y ~ f(x) loss pinball(»1)", "between 0 and 1"),
    ("E212", "fit y ~ f(x) loss huber(»0)", "positive"),
    ("E212", kernel("gaussian(»0)"), "positive"),
    ("E212", kernel("matern(»2, 1)"), "2.5"),
    ("E212", kernel("»-2 * gaussian"), "positive"),
    ("E212", kernel("»gaussian - linear"), "subtracted"),
    ("E212", kernel("polynomial(»1.5)"), "whole"),
    ("E212", "variable z[i in {1, »1}]\n" + F, "twice"),
    ("E212", F + "f increasing penalty »0", "positive"),
    ("E213", F + "»f * df >= 0", "multiplies"),
    ("E213", F + "»abs(df) <= 2", "-c <= df <= c"),
    ("E213", F + "»norm(f) == 1", "equality"),
    ("E213", F + "»exp(f) increasing", "derivative"),
    ("E213", F + "»f(f(0)) >= 0", "unknown"),
    ("E213", "fit y ~ »exp(f(x))\nf increasing", "log(y)"),
    ("E214", F + "maximize »norm(f)", "concave"),
    ("E214", F + "minimize -»f(0)^2", "is convex"),
    ("E214", F + "minimize »(norm(f) - 1)^2", "cannot be shown"),
    ("E214", F + "minimize »f(0)^3", "abs"),
    ("E214", F + "minimize »sin(f(0))", "neither"),
    ("E214", F + "»norm(f) >= 1", "bounded above"),
    ("E214", F + "»abs(f - y) >= 1 on rows", "convex"),
    ("E215", G + "»df >= 0", "diff(f, x)"),
    ("E215", F + "»abs(x) * f increasing", "kink"),
    ("E215", F + "»f supermodular", "two or more"),
    ("E216", kernel("laplace(1)") + "»f increasing", "nu = 1.5"),
    ("E216", kernel("matern(1.5, 1)") + "f + »d2f >= 0", "nu = 2.5"),
    ("E216", kernel("gaussian + matern(1.5)", "x, z") + "»f supermodular", "order 2"),
    ("E217", F + "f >= 0 on »[1, 0]", "[0, 1]"),
    ("E217", F + "f >= 0 on [0, »inf]", "bounded"),
    ("E217", F + "f >= 0 on »{}", "empty"),
    ("E217", F + "f >= 0 on »(0, 1)", "[0, 1]"),
    ("E217", "function f(x, z) kernel gaussian\n" + G + "f >= 0 on »[0, 1]", "`x` and `z`"),
    ("E217", F + "f(0) >= 0 on »[0, 1]", "leave `on` out"),
    ("E217", F + "f >= 0 on »rows | [0, 1]", "combined"),
    ("E217", F + "set S = »[2, 1]", "empty"),
    ("E217", F + "variable b in »[2, 1]", "empty"),
    ("E218", FREE + "»f >= 0", "on [0, 1]"),
    ("E219", F + "»f(x^2) >= 0", "affine"),
    ("E219", G + "»f(x, x) >= 0", "its own"),
    ("E220", kernel("gaussian") + "»df == 1", "band"),
    ("E220", F + "»df == f", "different orders"),
    ("E220", F + "»f == exp(x)", "not a polynomial"),
    ("E220", F + "»x * f == 1", "coefficient varies"),
    ("E220", F + "»f(x + 1) == f(x)", "shifted"),
    ("E220", F + "»f == sin(x)", "band"),
    ("E221", F + "»1 >= 2", "never"),
    ("E221", F + "»y >= 0 on rows", "no function"),
    ("E221", "fit y ~ »2 * x", "offset"),
    ("E222", "function f(x) kernel »gaussian\nminimize norm(f)", "in full"),
    ("E222", "function f(x) kernel »matern(2.5)\nminimize norm(f)", "in full"),
    ("E224", F + "»d9f >= 0", "order 8"),
    ("E224", "variable z[i in »1..100000]\n" + F + "z >= 0", "1000"),
    ("E224", "variable »z[i in 1..100, j in 1..100]\n" + F + "z >= 0", "1000"),
    ("E224", F + "f >= 0 on »{0, 1}^50", "boxes"),
    ("E232", F + "extrapolate »cubic", "extrapolate"),
    ("E101", G + "f >= 0 on K where x <= 1», z <= 1", "repeat `where`"),
    ("E106", 'data "a.csv" (skip = 1, »skip = 2)\n' + F, "twice"),
    ("E212", 'data "a.csv" (skip = »1 + 2)\n' + F, "a number or a word"),
    ("E207", G + "»hessian(f) >= 0", "`>>`"),
    ("E213", G + "[[f, 0], [0, »abs(f)]] >> [[0, 1], [1, 0]] on {(0, 0)}", "affine"),
    ("E216", kernel("matern(1.5, 1)", "x, z") + "»f convex", "order 2"),
    ("E221", G + "»[[1, 2], [2, 1]] >> 0", "never"),
    ("E228", G + "»hessian(f) >> 1", "identity"),
    ("E228", G + "[[f, x], [»z, f]] >> 0", "symmetric"),
    ("E228", G + "[[f, x], »[x]] >> 0", "square"),
    ("E228", G + "»[f, f] >> 0", "rows"),
    ("E228", G + "»hessian(f) * hessian(f) >> 0", "only by a number"),
    ("E228", G + "»0 <= f << 1", "chained"),
    ("E228", "fit y ~ f(x, z) + g(z, x)\n»hessian(f) >> hessian(g)", "hessian(f - g)"),
    ("E228", PAIR + "coupling »[[1, 1], [1, 1]]", "positive definite"),
    ("E228", PAIR + "coupling »2", "2 members"),
    ("E210", PAIR + "coupling »x * identity", "fixed"),
    ("E207", F + "function f(x) coupling »identity", "no index"),
    ("E212", G + "f >= 0 on ball((0, 0), »0)", "radius"),
    ("E208", G + "f >= 0 on »ball(0, 0, 1)", "centre"),
    ("E217", G + "f >= 0 on »ball((0, 0, 0), 1)", "3 axes"),
    ("E217", G + "f >= 0 on [0, 1]^2 where »x * z <= 1", "affine"),
    ("E217", G + "f(x, 0) >= 0 on [0, 1] where »z <= 1", "not an axis"),
    ("E217", G + "f >= 0 on »[0, 1]^2 where x + z == 1", "no interior"),
    ("E217", G + "f >= 0 on »[0, 1]^2 where x + z <= 0", "no interior"),
    ("E217", G + "f >= 0 on »ball((0, 0), 1) where x >= 1", "no interior"),
    ("E217", G + "f >= 0 on »ball((0, 0), 1) where x + z >= 1.42", "empty"),
    ("E210", G + "f >= 0 on [0, 1]^2 where »f <= 1", "a cut"),
    ("E220", "function f(x) kernel gaussian\nfit y ~ f(x) + g(x)\n»f + g == 1", "one family"),
    ("E220", kernel("gaussian(1)") + "function g(x) kernel gaussian(2)\n»f == g", "kernels"),
    ("E220", PAIR + "kernel gaussian trend none\n»sum(p) == 1", "trend constant"),
    ("E220", kernel("gaussian", "x, z") + "»f == 0 on {0} * [0, 1]", "flat"),
    ("E220", T + "»x == v", "dynamics"),
    ("E229", "trajectory x(t), »v(t) on [0, 1]\ndynamics x' == v\nx <= 1", "no equation"),
    ("E229", T + "dynamics »dx == 1\nx <= 1", "already"),
    ("E229", HEAD.replace("u(t)", "»u(t)") + "dynamics x' == v, v' == x", "drives no state"),
    ("E229", HEAD + "dynamics x' == v, »v' == t * u", "constant coefficients"),
    ("E229", HEAD + "dynamics »x'' == u, v' == u", "first order"),
    ("E229", HEAD + "dynamics x' == »v(t - 1), v' == u", "running time"),
    ("E229", HEAD + "variable b\ndynamics »x' == b, v' == u", "only unknowns"),
    ("E229", T + "dynamics »u' == 1", "control"),
    ("E229", T + "»trajectory w(t) on [0, 1]\nw <= 1", "one `trajectory`"),
    ("E229", "trajectory x(t), v(»s) on [0, 1]", "one name"),
    ("E229", "»dynamics x' == 1\nx <= 1", "`trajectory`"),
    ("E213", HEAD + "dynamics x' == »x * v, v' == u", "affine"),
    ("E217", "trajectory x(t) on »{1}\ndynamics x' == 1", "one interval"),
    ("E217", T + "»x(1.5) == 0", "time 1.5"),
    ("E217", T + "»v <= 1 on [-1, 1]", "time -1"),
    ("E214", T + "minimize »integral(x^2 + 3 * x * v + v^2)", "cross term"),
    ("E230", T + "»u(0.5) <= 1", "bound it on an interval"),
    ("E230", T + "»u <= 1 on {0, 1}", "at an instant"),
    ("E230", T + "»x''(0) == 0", "the dynamics put it here"),
    ("E230", T + "»u(t / 2) <= 1", "own time"),
    ("E230", T + "»u increasing", "make `u` a state"),
    ("E230", T + "minimize integral(x^2 + »u(0.5))", "at an instant"),
    ("E230", T + "minimize integral(»u^4)", "linear or quadratic"),
    ("E230", T + "minimize integral(t * »abs(u))", "weight inside"),
    ("E230", T + "integral(»abs(u)) <= 1", "push - pull"),
    ("E230", T + "minimize integral(»u'^2)", "no derivative"),
    ("E230", T + "minimize norm(»u)", "integral(u^2)"),
]


@pytest.mark.parametrize(("code", "marked", "words"), BAD, ids=[text for _, text, _ in BAD])
def test_one_error_at_the_marked_place(code, marked, words):
    before = marked[: marked.index("»")].split("\n")
    found = errors(marked.replace("»", ""))
    places = [(error.code, error.span.line, error.span.column) for error in found]
    assert places == [(code, len(before), len(before[-1]) + 1)]
    assert words in f"{found[0].message} {found[0].suggestion}"


def test_independent_errors_come_together_in_file_order():
    text = """f >= 0 on [2, 1]
param a = 1 +
fit y ~ f(x) ridge -1 loss hubber(1)
f >= a
f incresing and convx
g(0) + h(0) >= 0 on [3, 2]
f(0 == 1
minimize -norm(f)
"""
    found = [(error.code, error.span.line) for error in errors(text)]
    expected = [("E217", 1), ("E101", 2), ("E212", 3), ("E201", 3), ("E201", 5), ("E201", 5)]
    expected += [("E201", 6), ("E201", 6), ("E217", 6), ("E103", 7), ("E214", 8)]
    assert found == expected


def test_missing_columns_are_column_errors_with_suggestions():
    with pytest.raises(ColumnError) as raised:
        checked("param lam = 1\nfit fod ~ f(incom) weight lamm\nf convex", data=["food", "income"])
    suggested = [error.suggestion for error in raised.value.diagnostics]
    assert suggested == [f"did you mean `{name}`?" for name in ("food", "income", "lam")]


def test_a_column_of_two_tables_is_ambiguous():
    with pytest.raises(ModelError) as raised:
        checked("data s\ndata t\nfit y ~ f(x)", s=["x", "y"], t=["x", "y"])
    (error,) = raised.value.diagnostics
    assert not isinstance(raised.value, ColumnError)
    assert error.code == "E205" and "`s.y`" in error.suggestion


@pytest.mark.parametrize(
    "value", [float("nan"), float("inf"), "1", None, True, 10**5000, 1j], ids=type
)
def test_a_given_param_must_be_a_finite_number(value):
    (error,) = errors("param lam = 1\n" + F, {"lam": value})
    assert error.code == "E223" and "`lam`" in error.message


def test_a_given_param_must_exist():
    (error,) = errors("param lam = 1\n" + F, {"lamb": 2})
    assert (error.code, error.suggestion) == ("E223", "did you mean `lam`?")


def chain(first, step, length):
    return first + "".join(step.format(n + 1, n) + "\n" for n in range(length))


RUNAWAYS = {
    "brackets": F + "f >= " + "(" * 5000 + "1" + ")" * 5000,
    "signs": F + "f >= " + "-" * 5000 + "1",
    "powers": F + "f >= " + "x^" * 5000 + "1",
    "product": F + "f >= " + "x*" * 5000 + "1",
    "primes": F + "f" + "'" * 5000 + " >= 0",
    "doubling lets": chain(F + "let a0 = f\n", "let a{0} = a{1} + a{1}", 30) + "a30 >= 0",
    "doubling formulas": chain(F + "let a0(x) = f(x)\n", "let a{0}(x) = a{1}(x * x)", 30)
    + "a30(x[1]) >= 0",
    "long chain of lets": chain(F + "let a0 = f\n", "let a{0} = a{1}", 300) + "a300 >= 0",
    "many names": chain(F, "param a{0} = {1}", 1001),
    "many errors": F + "f >= nothing\n" * 200,
    "deep calls": chain(F + "let a0(x) = f(x)\n", "let a{0}(x) = da{1}(x)", 100) + "a100 >= 0",
    "doubling sets": chain(F + "set a0 = [0, 1]\n", "set a{0} = a{1} | a{1}", 40) + "f >= 0 on a40",
    "nested diff": F + "diff(" * 50 + "f" + ", x)" * 50 + " >= 0",
    "many indices": "variable u[i in 1..999]\nvariable v[j in 1..999]\n" + F + "u <= v",
    "a table, not a model": "1,2,3\n" * 1000,
    "a wide Hessian": f"fit y ~ f({', '.join(f'x{j}' for j in range(31))})\nf convex",
    "many cuts": G + "f >= 0 on [0, 1]^2 where " + " <= ".join(f"x + {j} * z" for j in range(202)),
    "a huge file": "#" * 1_000_001,
}


@pytest.mark.parametrize("text", RUNAWAYS.values(), ids=RUNAWAYS)
def test_runaway_models_meet_a_limit(text):
    assert errors(text)[-1].code in ("E107", "E224")
