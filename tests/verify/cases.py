"""Short ways to write expansions and constraints by hand."""

import ast

import numpy as np

from shapedsl.diagnostics import Source
from shapedsl.model.checked import CheckedModel, Constraint, Function, Part
from shapedsl.model.fitted import Estimate, Expansion
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import Argument, Column, Number, apply
from shapedsl.model.kernels import (
    Gaussian,
    LinearSystem,
    Matern,
    Periodic,
    PriorTerm,
    Spline,
    UserKernel,
)
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Box, Region
from shapedsl.verify import DEFAULT_BUDGET, certify

F, G = Member("f"), Member("g")
AXES = tuple(map(Argument, "xzvw"))
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}


def formula(text):
    """A formula from a number or from Python syntax. A name in capitals is a column."""
    return (
        _read(ast.parse(text, mode="eval").body) if isinstance(text, str) else Number(float(text))
    )


def _read(node):
    match node:
        case ast.Constant():
            return Number(float(node.value))
        case ast.Name():
            return Column("data", node.id) if node.id.isupper() else Argument(node.id)
        case ast.UnaryOp():
            return apply("neg", _read(node.operand))
        case ast.BinOp():
            return apply(_OPERATORS[type(node.op)], _read(node.left), _read(node.right))
    return apply(node.func.id, *map(_read, node.args))


def numbers(values):
    return tuple(Number(float(value)) for value in np.atleast_1d(values))


def _axes(bandwidth, axes):
    return axes or tuple(range(np.size(bandwidth)))


def gaussian(bandwidth, axes=None):
    return Gaussian(_axes(bandwidth, axes), numbers(bandwidth))


def matern(nu, bandwidth, axes=None):
    return Matern(_axes(bandwidth, axes), numbers(bandwidth), nu)


def periodic(period, bandwidth, axes=None):
    return Periodic(_axes(bandwidth, axes), numbers(bandwidth), numbers(period))


def users(body, axes=(0,)):
    return UserKernel(axes, "k", formula(body))


def expansion(kernel, centres, coefficients, orders=None, constant=0.0, slopes=None, origin=None):
    centres = np.asarray(centres, dtype=float)
    centres = centres[:, None] if centres.ndim == 1 else centres
    orders = np.zeros(centres.shape) if orders is None else np.reshape(orders, centres.shape)
    slopes, origin = (
        np.zeros(centres.shape[1]) if given is None else np.atleast_1d(given).astype(float)
        for given in (slopes, origin)
    )
    coefficients = np.asarray(coefficients, dtype=float)
    return Expansion(
        kernel, centres, orders.astype(np.int64), coefficients, float(constant), slopes, origin
    )


def spline(knots, coefficients, degree=3, prior=None, constant=0.0):
    """`knots` has a list for each argument. The default prior measures curvature."""
    arity, none = len(knots), ((),) * len(knots)
    prior = prior or (PriorTerm(1.0, (2,) * arity, none, none),)
    kernel = Spline(tuple(range(arity)), degree, (0,) * arity, tuple(map(numbers, knots)), prior)
    return expansion(kernel, np.zeros((0, arity)), np.ravel(coefficients), constant=constant)


def line(constant=0.0, slope=0.0):
    return expansion(gaussian(1), [], [], constant=constant, slopes=slope)


def at(*point, order=0, member=F):
    """A derivative at a point, which is the running point if none is given."""
    order = tuple(np.atleast_1d(order).tolist())
    return Evaluation(member, order, tuple(map(formula, point)) or AXES[: len(order)])


def form(*terms, constant=0):
    """Each term is an atom, or a coefficient and an atom."""
    pairs = [term if isinstance(term, tuple) else (1, term) for term in terms]
    return Form(tuple((atom, formula(factor)) for factor, atom in pairs), formula(constant))


def region(*boxes):
    """Each box is (lower, upper), followed by its cuts."""
    built = tuple(Box(numbers(a), numbers(b), tuple(map(formula, cuts))) for a, b, *cuts in boxes)
    return Region(AXES[: len(built[0].lower)], built)


UNIT = region((0, 1))
SQUARE = region(((0, 0), (1, 1)))


def setting(functions, variables=None, columns=None, spread=None, extent=None, **model):
    """A problem and an estimate. `functions` is the expansion of f, or a dict by member."""
    functions = functions if isinstance(functions, dict) else {F: functions}
    box = extent and Box(numbers(extent[0]), numbers(extent[1]))
    declared = {
        member.function: Function(member.function, (), (member,), fitted.kernel, "none", box)
        for member, fitted in functions.items()
    }
    checked = CheckedModel(Source("test.shape", ""), functions=(*declared.values(),), **model)
    table = {Column("data", name): np.asarray(v, float) for name, v in (columns or {}).items()}
    rows = {"data": np.arange(len(next(iter(table.values())))) + 1} if table else {}
    spreads = {} if spread is None else dict.fromkeys(declared, spread)
    return Problem(checked, table, rows, spreads), Estimate(functions, variables or {})


def matrix(entries, domain):
    # The verifier has no use for the trace.
    return Part(Form(), ">>", domain, entries=tuple(entries))


def hessian(arity, shift=0):
    """The entries of the Hessian of f plus `shift` times the identity."""
    unit, pairs = np.eye(arity, dtype=int), zip(*np.triu_indices(arity), strict=True)
    return [form(at(order=unit[i] + unit[j]), constant=shift * (i == j)) for i, j in pairs]


def system(rates, gains, start=0, end=1, drift=False):
    states, controls = (
        tuple(f"{n}{i}" for i in range(k)) for n, k in zip("xu", np.shape(gains), strict=True)
    )
    rates, gains = (tuple(map(numbers, rows)) for rows in (rates, gains))
    return LinearSystem(states, controls, rates, gains, *numbers([start, end]), drift)


def output(index, time="x"):
    return at(time, index, order=(0, 0))


def of_formula(found):
    """The verdict on the exact formula, whatever doubles would lose in evaluating it."""
    return "proved" if found.rounding > 1 and found.margin >= -found.tolerance else found.verdict


def check(functions, left, domain=UNIT, relation=">=", budget=DEFAULT_BUDGET, **options):
    """The verdict on `left >= 0` over the domain. A list is a matrix's upper triangle."""
    part = matrix(left, domain) if isinstance(left, list) else Part(left, relation, domain)
    constraint = Constraint("c", (part,))
    return certify(*setting(functions, **options), [constraint], budget).checks[0]
