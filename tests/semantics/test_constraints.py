"""What constraints mean: their forms, domains, names and labels."""

import math

import mpmath
import pytest

from shapedsl.diagnostics import ModelError, Source
from shapedsl.model.checked import Part
from shapedsl.model.forms import Aggregate, Evaluation, Form, Member, Nonlinear, Norm, Variable
from shapedsl.model.formulas import ONE, Argument, Cell, Column, Number, Operation, Reduction
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Box, Region, Rows
from shapedsl.model.shape_words import SHAPE_WORDS, ShapeEntry
from shapedsl.semantics import check_constraints
from tests.semantics.models import FAMILY, ONE_INPUT, TWO_INPUTS, checked, errors, form_value, parts

X, Z = Argument("x"), Argument("z")
MINUS = Number(-1.0)


def at(*point, order=None, name="f"):
    return Evaluation(Member(name), order or (0,) * len(point), point)


def column(name):
    return Column("data", name)


def boxes(part):
    """Each box as text, one "lower..upper" per axis."""
    return [
        " by ".join(
            f"{formula_text(a)}..{formula_text(b)}"
            for a, b in zip(box.lower, box.upper, strict=True)
        )
        for box in part.domain.boxes
    ]


def test_a_chain_gives_one_part_for_each_link():
    region = Region((X,), (Box((Number(0.0),), (Number(2.0),)),))
    assert parts(ONE_INPUT + "0 <= f <= 1 on [0, 2]") == (
        Part(Form(((at(X), ONE),)), ">=", region),
        Part(Form(((at(X), MINUS),), ONE), ">=", region),
    )


def test_equal_atoms_merge():
    (part,) = parts(ONE_INPUT + "f' + 2*df + diff(f, x) + f - f(x) >= 0")
    assert part.form == Form(((at(X, order=(1,)), Number(4.0)),))


FUNCTIONS = {"f": mpmath.sin, "g": lambda x, z: mpmath.exp(2 * x) * z**3}
x, z = 0.7, 1.3
E = math.exp(2 * x)
VALUES = [
    ("x*df <= f", [math.sin(x) - x * math.cos(x)]),
    ("d2f + 2*df - f >= 0.1", [-2 * math.sin(x) + 2 * math.cos(x) - 0.1]),
    ("f''' / 2 >= -x^2", [-math.cos(x) / 2 + x * x]),
    ("f(1 - 2*x) increasing and concave", [-2 * math.cos(1 - 2 * x), 4 * math.sin(1 - 2 * x)]),
    ("df(1 - 2*x) >= 0", [math.cos(1 - 2 * x)]),
    ("f / x decreasing", [(math.sin(x) - x * math.cos(x)) / x**2]),
    ("(x * f)'' >= 0", [2 * math.cos(x) - x * math.sin(x)]),
    ("(x * f)'(2) >= 0", [math.sin(2) + 2 * math.cos(2)]),
    ("df nonpositive", [-math.cos(x)]),
    ("g increasing", [2 * E * z**3, 3 * E * z**2]),
    ("g decreasing in z and convex in x", [-3 * E * z**2, 4 * E * z**3]),
    ("g supermodular", [6 * E * z**2]),
    ("g submodular", [-6 * E * z**2]),
    ("g lipschitz(2) in z", [3 * E * z**2 + 2, 2 - 3 * E * z**2]),
    ("laplacian(g) >= 0", [4 * E * z**3 + 6 * E * z]),
    ("diff(g, x, z, z)(0, 2) >= 0", [24]),
    ("diff(f - z * g, z) >= 0", [-4 * E * z**3]),
    ("g(x, 2) increasing", [16 * E]),
    (
        "let h(t) = t * f(2*t)\ndh(x) >= h(1)",
        [math.sin(2 * x) + 2 * x * math.cos(2 * x) - math.sin(2)],
    ),
    ("let h(x, z) = f + g\nh increasing", [math.cos(x) + 2 * E * z**3, 3 * E * z**2]),
    ("let h(x, z) = diff(g, x)\nh(z, x) >= 0", [2 * math.exp(2 * z) * x**3]),
    (
        "let s = x * f\nlet h(x) = 2 * s\nh(3) + ds >= 0",
        [6 * math.sin(3) + math.sin(x) + x * math.cos(x)],
    ),
    ("let floor = x^2\nf >= floor", [math.sin(x) - x * x]),
    ("param z = 5\nlet c = z\ng >= c + z", [E * z**3 - 5 - z]),
    ("param df = 3\nf >= df", [math.sin(x) - 3]),
    (
        "f >= tan(x) + log10(x) - log2(x) * pi",
        [math.sin(x) - math.tan(x) - math.log10(x) + math.log2(x) * math.pi],
    ),
    ("f >= 2^3^2 - -2**2 + 8/4/2 + 2^-1", [math.sin(x) - 517.5]),
    ("param pi = 3\nlet sin(u) = 2 * u\nf >= sin(pi)", [math.sin(x) - 6]),
    ("f ≥ 2 × x − 1 and f′ ≤ 0", [math.sin(x) - 2 * x + 1, -math.cos(x)]),
]


@pytest.mark.parametrize(("text", "expected"), VALUES)
def test_forms_have_the_values_worked_out_by_hand(text, expected):
    found = parts("function g(x, z)\nfit y ~ f(x) + g(x, z)\n" + text)
    assert [form_value(p.form, FUNCTIONS, x=x, z=z) for p in found] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ONE_INPUT + "f >= 0", ["min(x)..max(x)"]),
        (ONE_INPUT + "f(x + 1) >= f(x)", ["min(x)..max(x)"]),
        (ONE_INPUT + "f >= 0 on K | [7, 8] | {9}", ["min(x)..max(x)", "7..8", "9..9"]),
        (ONE_INPUT + "set K = [0, 1]\nf >= 0", ["0..1"]),
        (ONE_INPUT + "param K = 3\nf >= K on K", ["min(x)..max(x)"]),
        ("function f(p)\nfit y ~ f(w)\nset S = [min(p), 5]\nf >= 0 on S", ["min(w)..5"]),
        ("fit y ~ f(log(x))\nf convex", ["min(log(x))..max(log(x))"]),
        ("fit y ~ f(x) - f(0)\nf convex", ["min(min(x), 0)..max(max(x), 0)"]),
        (
            "function f(x)\nfunction g(x)\nfit y ~ f(a) + g(b)\nf >= g",
            ["max(min(a), min(b))..min(max(a), max(b))"],
        ),
        (
            "function g(x) kernel linear\nminimize norm(g)\n" + ONE_INPUT + "f >= g",
            ["min(x)..max(x)"],
        ),
        (ONE_INPUT + "let h(t) = f(-2 * t)\nh >= 0", ["max(x) / -2..min(x) / -2"]),
        (TWO_INPUTS + "f(0, z) >= 0", ["min(z)..max(z)"]),
        (TWO_INPUTS + "f >= 0 on [0, 1]^2 | [2, 3] * [4, 5]", ["0..1 by 0..1", "2..3 by 4..5"]),
        (TWO_INPUTS + "f >= 0 on ([0, 1] | {3}) * [4, 5]", ["0..1 by 4..5", "3..3 by 4..5"]),
        (TWO_INPUTS + "f == 0 on {(0, 1), (2, 3)}", ["0..0 by 1..1", "2..2 by 3..3"]),
        (FAMILY + "set S = [0, tau]\nq >= 0 on S", ["0..0.1"]),
    ],
)
def test_regions(text, expected):
    assert boxes(parts(text)[0]) == expected


def test_axes_follow_first_appearance_and_parts_keep_their_own():
    model = "function g(z, x)\nfit y ~ f(x) + g(z, x)\n"
    first, second, third = parts(model + "f(0) <= f(1) <= f <= g on [0, 1] * [2, 3]")
    assert first.domain is None
    assert (second.domain.axes, boxes(second)) == ((X,), ["0..1"])
    assert (third.domain.axes, boxes(third)) == ((X, Z), ["0..1 by 2..3"])
    assert parts(model + "diff(g, z) >= 0")[0].domain.axes == (Z, X)


def test_over_rows_an_argument_is_what_its_fit_supplies():
    model = "function f(p)\nfit y ~ f(w)\n"
    low, _ = parts(model + "bid <= f <= p on rows")
    assert low == Part(
        Form(((at(column("w")), ONE),), Operation("neg", (column("bid"),))), ">=", Rows("data")
    )
    (mean,) = parts(model + "mean(f(p)) == 0")
    body = Form(((at(column("w")), ONE),))
    assert mean == Part(Form(((Aggregate("mean", Rows("data"), body), ONE),)), "==", None)
    (cells,) = parts(model + "f(p[3]) >= f(`p`[7])")
    assert [atom.point for atom, _ in cells.form.terms] == [
        (Cell(column("w"), 3),),
        (Cell(column("p"), 7),),
    ]


@pytest.mark.parametrize("written", ["df", "df(log(x))", "df(log(`x`))", "df(x)"])
def test_a_transformed_column_is_transformed_once(written):
    model = checked(f"fit y ~ f(log(x))\n{written} >= 0 on rows")
    (part,) = model.constraints[0].parts
    assert part.form == Form(((at(Operation("log", (column("x"),)), order=(1,)), ONE),))
    assert [w.code for w in model.warnings] == (["W204"] if written == "df(x)" else [])


def test_a_let_over_rows_takes_the_columns_that_it_was_fitted_at():
    model = "function f(x)\nlet h(u) = f(2 * u)\nfit y ~ h(w)\n"
    assert parts(model + "h >= 0 on rows") == parts(model + "f(2 * w) >= 0 on rows")


def test_a_reduction_in_a_let_runs_afresh():
    model = ONE_INPUT + "let h(x) = f(x) - mean(f(x)) - integral(f, [0, x])\n"
    assert parts(model + "h(2) >= 0") == parts(model + "f(2) - mean(f) - integral(f, [0, 2]) >= 0")


def test_an_integral_without_a_region_uses_the_data_box():
    (part,) = parts(ONE_INPUT + "integral(d2f^2) <= 1")
    box = Box(*((Reduction(kind, "data", column("x")),) for kind in ("min", "max")))
    square = Nonlinear("power", (Form(((at(X, order=(2,)), ONE),)),), 2.0)
    integral = Aggregate("integral", Region((X,), (box,)), Form(((square, ONE),)))
    assert part == Part(Form(((integral, MINUS),), ONE), ">=", None)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (FAMILY + "q[0.5] increasing and concave", ["dq[0.5] >= 0", "d2q[0.5] <= 0"]),
        (FAMILY + "dq <= tau", ["dq[0.1] <= 0.1", "dq[0.5] <= 0.5", "dq[0.9] <= 0.9"]),
        (FAMILY + "q[tau] <= q[tau + 0.4]", ["q[0.1] <= q[0.1 + 0.4]", "q[0.5] <= q[0.5 + 0.4]"]),
        (FAMILY + "sum(q) <= 1", ["sum(q) <= 1"]),
        (FAMILY + "q'[0.1](0) <= q[0.1]'(1)", ["q'[0.1](0) <= q[0.1]'(1)"]),
        (
            "function q[t in {3, 1, 2}](x)\nfit y ~ q\nq noncrossing",
            ["q[1] <= q[2]", "q[2] <= q[3]"],
        ),
        ('function q[t in {"lo", "hi"}](x)\nfit y ~ q\nq noncrossing', ['q["lo"] <= q["hi"]']),
        (
            ONE_INPUT + "variable z[i in 1..2]\n0 <= z[i] <= z[i + 1]",
            ["0 <= z[1]", "z[1] <= z[1 + 1]", "0 <= z[2]"],
        ),
        (TWO_INPUTS + "f increasing", ["diff(f, x) >= 0", "diff(f, z) >= 0"]),
    ],
)
def test_labels(text, labels):
    assert [part.label for part in parts(text)] == labels


def test_noncrossing_puts_each_member_below_the_next():
    values = {"q[0.1]": lambda x: x, "q[0.5]": lambda x: 3 * x, "q[0.9]": lambda x: 8 * x}
    assert [form_value(p.form, values, x=1) for p in parts(FAMILY + "q noncrossing")] == [2, 5]


def test_a_reduction_over_an_index_is_written_out():
    (part,) = parts(ONE_INPUT + "variable z[i in 1..4]\nmean(i * z[i]) + sum(z[i + 3]) >= 0")
    weights = {1.0: 0.25, 2.0: 0.5, 3.0: 0.75, 4.0: 2.0}
    assert dict(part.form.terms) == {Variable("z", (i,)): Number(w) for i, w in weights.items()}


def test_long_sums_are_flat():
    written = " + ".join(f"f({n})" for n in range(3000))
    assert len(parts(f"{ONE_INPUT}{written} >= 0")[0].form.terms) == 3000
    (part,) = parts(ONE_INPUT + "variable z[i in 1..1000]\nsum(abs(z[i] - x[i]) + y[i]) <= 1")
    assert len(part.form.terms) == 1000


def test_a_norm_is_per_member_in_a_constraint():
    found = [part.form.terms[0][0] for part in parts(FAMILY + "norm(q) <= 1")]
    assert found == [Norm((Member("q", (tau,)),)) for tau in (0.1, 0.5, 0.9)]


def test_names_text_and_softening():
    text = "f >= 0 penalty 10\nup: f increasing on [0, 1] within 0.01\nf <= 1\nc3: f <= 2\nf <= 3"
    found = checked(ONE_INPUT + text).constraints
    assert [constraint.name for constraint in found] == ["c1", "up", "c2", "c3", "c4"]
    assert (found[0].penalty, found[0].within, found[1].within) == (Number(10), None, Number(0.01))
    assert found[1].text == "f increasing on [0, 1] within 0.01"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (ONE_INPUT + "1 <= 2", ["W201"]),
        ("fit y ~ f(x) + ln(z)", ["W205"]),
        (ONE_INPUT + "0 <= 1 <= f", []),
        (ONE_INPUT + "f increasing on [0, 1] | [2, 3]", ["W202"]),
        (ONE_INPUT + "f increasing on [0, 1] | [2, 3] | [1, 2]", []),
        (ONE_INPUT + "f nonnegative on [0, 1] | [2, 3]", []),
        (TWO_INPUTS + "z <= f on [0, 1] * [0, 2]", ["W203"]),
        (TWO_INPUTS + "z <= f on [0, 1]^2", []),
    ],
)
def test_warnings(text, codes):
    assert [warning.code for warning in checked(text).warnings] == codes


def test_extra_constraints_are_read_in_the_scope_of_the_model():
    model = "param top = 2\n" + ONE_INPUT + "f >= 0\n"
    extra = Source("extra", "f convex on [0, top]")
    (found,) = check_constraints(Source("m", model), extra, {"top": 3})
    assert found == checked(model + "f convex on [0, 3]").constraints[1]
    assert (found.name, found.span.source) == ("c2", extra)


@pytest.mark.parametrize(
    ("text", "code"),
    [("param a = 1", "E227"), ("", "E227"), ("g convex", "E201"), ("f >=", "E101")],
)
def test_bad_extra_constraints(text, code):
    with pytest.raises(ModelError) as raised:
        check_constraints(Source("m", ONE_INPUT), Source("extra", text))
    assert [error.code for error in raised.value.diagnostics] == [code]


def test_a_shape_word_needs_only_its_entry(monkeypatch):
    monkeypatch.setitem(SHAPE_WORDS, "prudent", ShapeEntry("f‴ ≥ 0.", 3, 1))
    assert parts(ONE_INPUT + "f prudent") == parts(ONE_INPUT + "d3f >= 0")
    (found,) = errors(ONE_INPUT + "f is prudent")
    assert found.suggestion == "leave out `is`"
