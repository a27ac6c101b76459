"""`trajectory` and `dynamics`: together, one function with a linear system's kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from shapedsl.diagnostics import Span
from shapedsl.model.checked import Function
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import ZERO, Argument, Formula, apply, number, varies
from shapedsl.model.horizons import TRAJECTORY
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.regions import Box
from shapedsl.semantics import algebra, codes, declarations
from shapedsl.semantics.boxes import BoxReader
from shapedsl.semantics.context import Context
from shapedsl.semantics.limits import MAX_OUTPUTS
from shapedsl.semantics.outputs import is_output
from shapedsl.semantics.report import Report, each, error, listing
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree

_EXAMPLE = "write, say, `trajectory x(t), v(t) on [0, 1] control u(t)`"


@dataclass(frozen=True)
class _Equation:
    """A state's rate: its coefficient on each output, and a constant."""

    state: int
    coefficients: dict[int, Formula]
    constant: Formula
    span: Span


def declare_outputs(statements: Sequence[tree.Stmt], scope: Scope) -> None:
    """Each state and control is declared as a function of time, so that it is named like one."""
    written = [node for node in statements if isinstance(node, tree.TrajectoryStmt)]
    for node in written:
        items = (*node.states, *node.controls)
        with scope.defining(TRAJECTORY, *declarations.applied_names(items)):
            if node is not written[0]:
                advice = "list all the states and controls in the first"
                raise error(codes.BAD_DYNAMICS, "a model has one `trajectory`", node.span, advice)
            if len(items) > MAX_OUTPUTS:
                message = f"a trajectory has at most {MAX_OUTPUTS} states and controls"
                raise error(codes.TOO_LARGE, message, node.span)
            each(lambda item: _declare_output(item, scope), items)
    broken = {node.word for node in statements if isinstance(node, tree.BrokenStmt)}
    dynamics = next((node for node in statements if isinstance(node, tree.DynamicsStmt)), None)
    if dynamics and not written and TRAJECTORY not in broken:
        names = (name.name for name, _, _ in scope.names_in([dynamics]))
        scope.failed.update(name for name in names if name not in scope.declarations)
        message = "`dynamics` needs a `trajectory` that declares its states"
        scope.complain(codes.BAD_DYNAMICS, message, dynamics.span, _EXAMPLE)
    if "dynamics" in broken:
        scope.failed.update([TRAJECTORY, *scope.outputs])


def read_system(
    node: tree.TrajectoryStmt, dynamics: Sequence[tree.DynamicsStmt], context: Context
) -> LinearSystem:
    """Also enters the system in the scope, after which derivatives go through the dynamics."""
    scope, report = context.scope, Report()
    names = tuple(scope.outputs)
    states, controls = names[: len(node.states)], names[len(node.states) :]
    with report.catching():
        start, end = _interval(node.region, context.about([*node.states]))
    with report.catching():
        written = [equation for statement in dynamics for equation in statement.equations]
        found = each(lambda equation: _equation(equation, states, context), written)
        equations = _one_for_each_state(found, node, states)
        each(lambda item: _check_is_used(*item, found), [*enumerate(node.controls, len(states))])
    report.raise_errors()
    drift = any(equation.constant != ZERO for equation in equations)
    rows = [tuple(e.coefficients.get(j, ZERO) for j in range(len(names))) for e in equations]
    rates, gains = [row[: len(states)] for row in rows], [row[len(states) :] for row in rows]
    if drift:
        states = (*states, "1")
        rates = [(*row, equation.constant) for row, equation in zip(rates, equations, strict=True)]
        rates.append((ZERO,) * len(states))
        gains.append((ZERO,) * len(controls))
    scope.system = LinearSystem(states, controls, tuple(rates), tuple(gains), start, end, drift)
    scope.outputs = {name: (*states, *controls).index(name) for name in names}
    return scope.system


def function(node: tree.TrajectoryStmt, system: LinearSystem, scope: Scope) -> Function:
    """Once the fits are read. From here on, the interval is the `K` of every output."""
    arguments, extent = scope.arguments_of(TRAJECTORY), scope.extents.get(TRAJECTORY)
    scope.extents |= dict.fromkeys(scope.outputs, Box((system.start,), (system.end,)))
    scope.extents[TRAJECTORY] = Box((system.start, ZERO), (system.end, ZERO))
    return Function(TRAJECTORY, arguments, (Member(TRAJECTORY),), system, "none", extent, node.span)


def _interval(node: tree.Expr, context: Context) -> tuple[Formula, Formula]:
    def refuse(_: Span) -> NoReturn:
        message = "a trajectory runs on one interval of some length"
        raise error(codes.BAD_REGION, message, node.span, "write, say, `on [0, 1]`")

    box, *others = BoxReader(context, context.scope.arguments_of(TRAJECTORY)[:1], refuse).of(node)
    if others or box.cuts or box.is_point or len(box.lower) != 1:
        refuse(node.span)
    return box.lower[0], box.upper[0]


def _declare_output(item: tree.Expr, scope: Scope) -> None:
    match item:
        case tree.Call(callee=tree.Name() as name, operands=(tree.Name() as time,), settings=()):
            if scope.outputs and time.name != (first := scope.arguments_of(TRAJECTORY)[0]):
                message = f"the time is `{first}` in the first state, and `{time.name}` here"
                raise error(codes.BAD_DYNAMICS, message, time.span, "give it one name")
            if name == time:
                message = f"`{name.name}` names both the time and a function of it"
                raise error(codes.DECLARED_TWICE, message, name.span, "rename one of them")
            declarations.declare(tree.FunctionDecl(item.span, name, (), (time,)), scope)
            scope.outputs[name.name] = len(scope.outputs)
        case _:
            message = "a state or a control is a name applied to the time"
            raise error(codes.BAD_DYNAMICS, message, item.span, _EXAMPLE)


def _equation(node: tree.Compare, states: Sequence[str], context: Context) -> _Equation:
    scope, names = context.scope, [*context.scope.outputs]
    scope.begin(node)
    if node.relations != ("==",):
        advice = "a bound on a state is a constraint of its own"
        raise error(codes.BAD_DYNAMICS, "each equation has one `==`", node.span, advice)
    left, right = context.about([node]).forms(node.sides)
    form = algebra.subtract(right, left)
    atoms = _outputs_now(form, node.span, scope)
    rates = [atom for atom in atoms if any(atom.order)]
    if len(rates) != 1:
        message = (
            f"an equation gives the derivative of one state, and this has {len(rates) or 'none'}"
        )
        raise error(codes.BAD_DYNAMICS, message, node.span, f"write `{states[0]}' == …`")
    state = int(number(rates[0].point[1]))
    name = names[state]
    if name not in states:
        advice = "list it among the states, before `on`"
        message = f"`{name}` is a control, so it has no equation"
        raise error(codes.BAD_DYNAMICS, message, node.span, advice)
    if rates[0].order[0] > 1:
        advice = f"add a state for the rate, as in `{name}' == v, v' == …`"
        raise error(codes.BAD_DYNAMICS, "the dynamics are of first order", node.span, advice)
    divisor = apply("neg", atoms.pop(rates[0]))
    terms = tuple((atom, apply("div", c, divisor)) for atom, c in atoms.items())
    constant = ZERO if form.constant == ZERO else apply("div", form.constant, divisor)
    scope.budget.admit(Form(terms, constant), node.span)
    coefficients = {int(number(atom.point[1])): c for atom, c in terms}
    return _Equation(state, coefficients, constant, node.span)


def _outputs_now(form: Form, span: Span, scope: Scope) -> dict[Evaluation, Formula]:
    """The terms of an equation, which must be constant multiples of outputs at the running time."""
    time, found = scope.arguments_of(TRAJECTORY)[0], {}
    for atom, coefficient in form.terms:
        place = scope.atom_spans.get(atom, span)
        if not algebra.single(atom).is_affine:
            message = (
                f"the dynamics must be affine in the states and controls, and `{place.text}` is not"
            )
            raise error(codes.NOT_AFFINE, message, place, "linearize them about a working point")
        if not is_output(atom):
            message = "the only unknowns in the dynamics are states and controls"
            advice = "an unknown constant is a state whose derivative is 0"
            raise error(codes.BAD_DYNAMICS, message, place, advice)
        if atom.point[0] != Argument(time):
            message = f"the dynamics take every state and control at the running time `{time}`"
            raise error(codes.BAD_DYNAMICS, message, place)
        found[atom] = coefficient
    if any(map(varies, (form.constant, *found.values()))):
        message = f"the dynamics must have constant coefficients, and this varies with `{time}`"
        advice = "a forcing term can be a state: `s' == 1` with `s(0) == 0` is the time itself"
        raise error(codes.BAD_DYNAMICS, message, span, advice)
    return found


def _one_for_each_state(
    found: Sequence[_Equation], node: tree.TrajectoryStmt, states: Sequence[str]
) -> list[_Equation]:
    equations: dict[int, _Equation] = {}
    for equation in found:
        if (earlier := equations.setdefault(equation.state, equation)) is not equation:
            message = (
                f"`{states[equation.state]}` already has an equation on line {earlier.span.line}"
            )
            raise error(codes.BAD_DYNAMICS, message, equation.span, "keep one of them")
    if missing := [j for j in range(len(states)) if j not in equations]:
        message = f"the dynamics have no equation for {listing(states[j] for j in missing)}"
        advice = f"write `dynamics {states[missing[0]]}' == …`, or list it after `control`"
        raise error(codes.BAD_DYNAMICS, message, node.states[missing[0]].span, advice)
    return [equations[j] for j in range(len(states))]


def _check_is_used(position: int, node: tree.Expr, equations: Sequence[_Equation]) -> None:
    if not any(position in equation.coefficients for equation in equations):
        message = f"the control `{node.text}` drives no state"
        raise error(codes.BAD_DYNAMICS, message, node.span, "use it in the dynamics, or remove it")
