"""`fit density`: a fit with a loss of its own, a region, and two constraints."""

from collections.abc import Sequence
from dataclasses import replace

from shapedsl.model.checked import Constraint, Output, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import ONE, Number, varies
from shapedsl.model.levels import indicated
from shapedsl.model.regions import Region
from shapedsl.semantics import algebra, codes, regions
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import error
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree


def as_fit(node: tree.DensityStmt, scope: Scope) -> tree.FitStmt:
    clauses = {clause.name.name: clause for clause in node.clauses}
    if "loss" in clauses:
        message = "a density has its own loss, the negative log-likelihood"
        scope.report.add(*error(codes.MISPLACED, message, clauses["loss"].span).diagnostics)
    weight, ridge = (clauses[k].value if k in clauses else None for k in ("weight", "ridge"))
    zero = tree.Numeral(node.function.span, 0.0)
    return tree.FitStmt(node.span, zero, node.function, None, weight, ridge, node.region)


def support(node: tree.FitStmt, outputs: Sequence[Output], context: Context) -> Region:
    """The density's region. Its constraints go to the scope."""
    assert node.support is not None
    scope, atoms = context.scope, _densities(node, outputs)
    name = atoms[0].member.function
    written = node.support
    if isinstance(written, tree.Name) and written.name == "K" and "K" not in scope.declarations:
        message = "a density's region is its `K`, so it must be written out"
        raise error(codes.NO_REGION, message, written.span, "write, say, `on [min(x), max(x)]`")
    inside = replace(context, over_rows=False, in_fit=False, running={})
    point = tuple(inside.argument(a, node.span).constant for a in scope.arguments_of(name))
    forms = {atom.member: algebra.single(replace(atom, point=point)) for atom in atoms}
    region = regions.region_over(written, [*forms.values()], inside, node.span)
    if region.is_finite:
        raise error(codes.BAD_REGION, "a density needs more than single points", written.span)
    if scope.supports.setdefault(name, written) != written:
        message = f"`{name}` is already a density on `{scope.supports[name].text}`"
        raise error(codes.BAD_REGION, message, written.span)
    signs = [Part(form, ">=", region, f"{member} >= 0") for member, form in forms.items()]
    masses = [
        Part(
            Form(((Aggregate("integral", region, form), ONE),), Number(-1.0)),
            "==",
            None,
            f"integral({member}) == 1",
        )
        for member, form in forms.items()
    ]
    for label, parts, text in (
        ("nonnegative", signs, f"{name} >= 0 on {written.text}"),
        ("integral", masses, f"integral({name}, {written.text}) == 1"),
    ):
        constraint = Constraint(f"{name}_{label}", tuple(parts), text=text, span=node.span)
        scope.implied_constraints.append(constraint)
    return region


def _densities(node: tree.FitStmt, outputs: Sequence[Output]) -> list[Evaluation]:
    terms = [term for output in outputs for term in output.prediction.terms]
    atoms = [
        atom
        for atom, factor in terms
        if isinstance(atom, Evaluation)
        and (factor == ONE or indicated(factor))
        and not any(atom.order)
        and all(map(varies, atom.point))
    ]
    is_one_function = len({atom.member.function for atom in atoms}) == 1
    is_bare = all(output.prediction == Form(output.prediction.terms) for output in outputs)
    is_call = isinstance(node.prediction, tree.Call) and len({atom.point for atom in atoms}) == 1
    if not (is_call and is_bare and is_one_function and len(atoms) == len(terms)):
        message = "a density is one function applied to columns"
        advice = "write, say, `fit density p(x) on [0, 1]`"
        raise error(codes.MISPLACED, message, node.prediction.span, advice)
    return atoms
