import numpy as np
import pytest

from shapedsl import DataError, ModelError, semantics
from shapedsl.binding import bind_facts, gather, walk
from shapedsl.diagnostics import Source
from shapedsl.model.formulas import Cell, Column, Number, Reduction
from shapedsl.tables import open_table

DATA = {"x": [1.0, 2.0, 4.0, 9.0], "y": [3.0, 1.0, 4.0, 8.0], "z": [10.0, 11.0, 12.0, 13.0]}
FIT = "fit y ~ f(x)\n"
SYSTEM = "trajectory s(t) on [0, max(x)] control u(t); dynamics s' == mean(y) * u\n"


def bound(text, tables=None, **changes):
    tables = {k: open_table(v, k) for k, v in (tables or {"data": DATA | changes}).items()}
    schema = {name: table.names for name, table in tables.items()}
    model = semantics.check(Source("m.shape", text), None, schema)
    return bind_facts(model, gather(model, tables))


def corners(problem):
    (box,) = problem.model.constraints[0].parts[0].domain.boxes
    return [corner.item() for corner in box.corners()]


def test_only_gaps_in_used_columns_drop_rows():
    problem = bound(FIT + "f increasing", y=[None, 1, 4, 8], z=[1, None, 1, 1])
    assert list(problem.row_numbers["data"]) == [2, 3, 4]
    assert list(problem.columns[Column("data", "x")]) == [2, 4, 9]
    assert corners(problem) == [2, 9]
    (warning,) = problem.warnings
    assert "dropped 1 of 4 rows" in warning.message and "`y` (row 1)" in warning.message


def test_a_cell_counts_rows_before_dropping_and_drops_none_itself():
    text = FIT + "f increasing on [0, z[3]]"
    problem = bound(text, y=[None, 1, 4, 8], z=[10, None, 12, 13])
    assert corners(problem) == [0, 12]
    assert list(problem.row_numbers["data"]) == [2, 3, 4]


def test_tables_drop_their_rows_separately():
    tables = {"a": {"x": [1, 2, None], "y": [1, 2, 3]}, "b": {"u": [None, 5], "v": [1, 2]}}
    problem = bound("data a; data b; fit y ~ f(x); fit v ~ g(u)", tables)
    assert {k: list(v) for k, v in problem.row_numbers.items()} == {"a": [1, 2], "b": [2]}


def test_no_cell_or_reduction_is_left_anywhere():
    problem = bound(
        """
        kernel c(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)
        function f(x) kernel gaussian(bandwidth = mean((x - mean(x))^2)) + c(s = max(x))
        variable v in [min(y), y[3]]
        fit y ~ f(x) + v loss huber(mean(y)) weight z / sum(z) ridge 1 / max(z)
        f <= max(y) on [x[2], max(x)]
        """
    )
    assert not [node for node, _ in walk(problem.model) if isinstance(node, Cell | Reduction)]
    model = problem.model
    assert model.functions[0].kernel.parts[0].bandwidth == (Number(9.5),)
    assert (model.variables[0].lower, model.variables[0].upper) == (Number(1), Number(4))
    assert model.fits[0].outputs[0].loss.parameter == Number(4)
    assert model.fits[0].ridge == Number(1 / 13)
    assert corners(problem) == [2, 9]


@pytest.mark.parametrize(
    ("text", "changes", "cause"),
    [
        (FIT, {"x": [], "y": [], "z": []}, "has no rows"),
        (FIT, {"y": [None] * 4}, "no rows left: each has a missing value in `y`"),
        (FIT + "f(x[5]) >= 0", {}, r"m.shape:2.*`x\[5\]` is out of range"),
        (FIT + "f(z[2]) >= 0", {"z": [1, None, 1, 1]}, "is a missing value"),
        ("fit log(y) ~ f(x)", {"y": [None, 1, -4, 8]}, r"row 3: the response `log\(y\)`.*y = -4"),
        ("fit y ~ f(log(x))", {"x": [1, 0, 2, 3]}, r"row 2: .*`log\(x\)` is infinite"),
        ("fit y ~ f(x) / (z - 13)", {}, "row 4: the coefficient"),
        ("fit y ~ f(x) weight 1 / (x - 4)^2", {}, "row 3: the weight"),
        ("fit y ~ f(x) weight x - 2", {}, "row 1: the weight `x - 2` is negative"),
        ("fit y ~ f(x) weight z", {"z": [0] * 4}, "zero in every row"),
        (FIT + "f(x) <= sqrt(12 - z) on rows", {}, "row 4: .* is undefined"),
    ],
)
def test_faults_of_the_data(text, changes, cause):
    with pytest.raises(DataError, match=cause):
        bound(text, **changes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FIT + "f increasing on [max(x), 5]", "region is empty: `x` runs from 9 to 5"),
        ("function f(x); function g(x)\nfit y ~ f(x) + g(z); f >= g", "from 10 to 9"),
        (FIT + "function f(x) kernel gaussian(bandwidth = min(x) - 1)", "bandwidth must be"),
        ("\nfit y ~ f(x) ridge -min(x)", "ridge must be zero or more"),
        ("\nfit y ~ f(x) loss pinball(min(x))", "between 0 and 1"),
        ("\nfit y ~ f(x) loss huber(-min(x))", "threshold must be positive"),
        (FIT + "variable v in [max(x), min(x)]; f <= v", "range of `v` is empty"),
        (FIT + "f >= log(x - 2)", r"`log\(x - 2\)` is undefined .* at x = 1"),
        (FIT + "f <= 1 / (x - 3.1415)", "passes through zero"),
        (FIT + "f <= 1 / (min(y) - 1)", "undefined or infinite for this data"),
        ("fit y ~ f(x, z)\nf >= 0 on K where x + z <= 10", "region is empty"),
        ("fit y ~ f(x, z)\nf >= 0 on K where x + z <= 11", "no interior"),
        (FIT + "[[1, f], [f, log(x - 2)]] >> 0", "undefined"),
        (FIT + "function f[i in 1..2](x) coupling [[1, max(x)], [max(x), 1]]", "definite"),
        ("dynamics s' == 1\ntrajectory s(t) on [1, min(x)]", "no length"),
        (SYSTEM + "s(10) == 0", "time 10, outside"),
        (SYSTEM + "fit y ~ s(z)", "time 10, outside"),
    ],
)
def test_faults_of_the_model_have_a_place(text, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        bound(text)
    assert caught.value.diagnostics[0].span.line == 2


def test_cuts_are_applied_once_the_data_give_the_bounds():
    assert corners(bound(FIT + "f >= 0 on K where x <= mean(y)")) == [1, 4]
    problem = bound("fit y ~ f(x, z)\nf >= log(15 - x - z) on K where x + z <= 14")
    (box,) = problem.model.constraints[0].parts[0].domain.boxes
    assert (np.array(box.corners()).tolist(), len(box.cuts)) == ([[1, 10], [4, 13]], 1)


def test_the_dynamics_and_a_matrix_take_numbers_from_the_data():
    model = bound(SYSTEM + "[[1, s - y[2]], [s - y[2], 1]] >> 0").model
    system = model.functions[0].kernel
    assert (system.end, system.gains) == (Number(9), ((Number(4),),))
    assert model.constraints[0].parts[0].entries[1].constant == Number(-1)


def test_independent_faults_are_reported_together():
    with pytest.raises(ModelError) as caught:
        bound("fit y ~ f(x) ridge -min(x)\nf increasing on [max(x), 5]")
    assert [found.span.line for found in caught.value.diagnostics] == [1, 2]


SD = np.std(DATA["y"])


@pytest.mark.parametrize(
    ("text", "changes", "expected"),
    [
        (FIT, {}, SD),
        ("fit y ~ 4 * f(x)", {}, SD / 4),
        ("fit y ~ f(x) + z", {}, np.std([-7, -10, -8, -5])),
        ("function f(x); fit y ~ df(x)", {}, SD * 8),
        ("function f(x); fit y ~ d2f(x)", {}, SD * 64),
        ("fit y ~ f(x) weight z", {"z": [1, 1, 0, 0]}, 1),
        (FIT, {"y": [-0.1, -0.1, -0.1, None]}, 0.1),
        (FIT, {"y": [0] * 4}, 1),
    ],
)
def test_spreads(text, changes, expected):
    assert bound(text, **changes).spreads == {"f": pytest.approx(expected, rel=1e-14)}


@pytest.mark.parametrize("unit", [2.0**-160, 2.0**-20, 2.0**160])
def test_spreads_scale_exactly_with_the_units(unit):
    scaled = bound(FIT, y=np.array(DATA["y"]) * unit)
    assert scaled.spreads["f"] == bound(FIT).spreads["f"] * unit


def test_a_table_that_is_never_read_warns():
    problem = bound("function f(x) kernel laplace(bandwidth = 1); minimize norm(f); f(0) == 1")
    assert [warning.code for warning in problem.warnings] == ["W302"]
