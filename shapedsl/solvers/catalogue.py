"""Which solvers can be asked for, and whether they can run here."""

import importlib.util
from collections.abc import Set

from shapedsl.diagnostics import Diagnostic, ModelError, did_you_mean
from shapedsl.model.options import bad_option
from shapedsl.program.cone_program import Cone

_UNAVAILABLE, _UNSUITED = "E501", "E509"

FALLBACK = "clarabel"
BRANCHING = "branching"
INTEGER_GAP = 1e-7

OWN = ("auto", "dense")
_MODULES = ("clarabel", "scs", "mosek")


def resolve_solver(asked: str) -> str:
    """The solver to use. Raises, in one line, where the one asked for cannot run."""
    name = asked.lower()
    if name in OWN:
        return name
    if name not in _MODULES:
        choices = [*OWN, *_MODULES]
        message = f"`solver` must be one of {', '.join(choices)}, not {asked!r}"
        raise bad_option(message, did_you_mean(asked, choices))
    if importlib.util.find_spec(name) is None:
        raise _unavailable(f"{name} is not installed: run `pip install {name}`")
    if name == "mosek":
        _require_mosek_licence()
    return name


def integer_solver(asked: str, cones: Set[Cone]) -> str:
    """The search for a program's integers: MOSEK's if asked for, else an open one, else our own.

    A square in the objective counts as a second-order cone.
    """
    if asked == "mosek" and "psd" not in cones:
        return asked
    if cones <= {"zero", "nonneg"}:
        return "highs"
    if not cones <= {"zero", "nonneg", "soc"}:
        return BRANCHING
    if importlib.util.find_spec("pyscipopt") is None:
        message = "integer variables beside squares or norms need SCIP, which is not installed"
        advice = "install the extra `[integer]`, or run `pip install pyscipopt`"
        raise ModelError(Diagnostic(_UNAVAILABLE, message, None, advice))
    return "scip"


def unsuited(obstacle: str) -> ModelError:
    message = f"the solver `dense` does not take {obstacle}, which this model's program has"
    advice = "leave `solver` out, so that another is used where it is needed"
    return ModelError(Diagnostic(_UNSUITED, message, None, advice))


def needs_dense(loss: str, advice: str) -> ModelError:
    message = f"{loss} has no conic form, so only the solver `dense` takes it"
    return ModelError(Diagnostic(_UNSUITED, message, None, advice))


def _unavailable(reason: str) -> ModelError:
    return ModelError(Diagnostic(_UNAVAILABLE, f"{reason}, or leave `solver` out"))


def _require_mosek_licence() -> None:
    import mosek

    try:
        with mosek.Env() as environment:
            environment.checkoutlicense(mosek.feature.pts)
    except mosek.Error as error:
        reason = "MOSEK found no valid licence: put one in ~/mosek/mosek.lic"
        raise _unavailable(reason) from error
