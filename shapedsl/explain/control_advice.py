"""Advice for models of trajectories, which have no bandwidth, kernel or trend to change."""

from shapedsl.model.problem import Problem
from shapedsl.spaces.control.costs import free_controls

UNREACHABLE = "check that the controls can do this in the time given, or ease one of these"
RUNS_OFF = "nothing holds the trajectory back: fix its start, charge its controls, or bound a state"
ROUNDING = "turns far shorter than the interval do this: ease the constraint that forces them"
ILL_CONDITIONED = "a cost on each control, or a shorter interval, often helps"
SMALL_BASIS = (
    "the finite basis is the limit: a larger cost on the controls, a cost on unstable states "
    "or a shorter interval needs less of it"
)


def without_bound(problem: Problem) -> str:
    """Why nothing bounds what a trajectory could gain outside its basis."""
    if free := free_controls(problem):
        return (
            f"the control `{free[0]}` has no quadratic cost, so a faster one may do better: "
            f"charge a small multiple of `integral({free[0]}^2)`"
        )
    return "a trajectory's bound needs the square of each control to be charged at every time"
