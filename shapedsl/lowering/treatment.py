"""What a method does with each part of each constraint."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from shapedsl.diagnostics import did_you_mean
from shapedsl.model.checked import CheckedModel, Constraint, Part
from shapedsl.model.formulas import number
from shapedsl.model.options import Options, PerConstraint, bad_option

Treatment: TypeAlias = Literal["hard", "sampled", "soft", "dropped"]


@dataclass(frozen=True)
class Softening:
    """A constraint's softening: add multiplier · C to the objective, or require C ≤ threshold."""

    multiplier: float | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Plan:
    """What a method does with a model's constraints."""

    method: str
    softenings: Mapping[str, Softening]
    constraints: tuple[Constraint, ...]

    @staticmethod
    def of(model: CheckedModel, options: Options) -> "Plan":
        softenings = {}
        for constraint in model.constraints:
            if constraint.penalty is not None:
                softenings[constraint.name] = Softening(multiplier=number(constraint.penalty))
            elif constraint.within is not None:
                softenings[constraint.name] = Softening(threshold=number(constraint.within))
        if options.method == "penalty":
            softenings |= _softened_by_method(model, options)
        return Plan(options.method, softenings, model.constraints)

    def promises(self, name: str) -> bool:
        """Whether a constraint, or a variable's bounds, must be proved."""
        named = (c for c in self.constraints if c.name == name)
        return all(p.is_mass or self.once_placed(c, p) == "hard" for c in named for p in c.parts)

    def is_free(self, name: str) -> bool:
        """Whether a constraint's multiplier is zero, so that its rows can be left out."""
        return name in self.softenings and self.softenings[name].multiplier == 0

    def treatment(self, constraint: Constraint, part: Part) -> Treatment:
        """Without its open parts, a model is a relaxation of itself at every place."""
        return "dropped" if part.is_open else self.once_placed(constraint, part)

    def once_placed(self, constraint: Constraint, part: Part) -> Treatment:
        if part.is_mass:
            return "dropped"
        if part.is_kept_by_every_method and not constraint.is_soft:
            return "hard"
        softening = self.softenings.get(constraint.name)
        if softening:
            # No finite multiplier reaches C = 0, but the hard rows do.
            return "hard" if softening.threshold == 0 else "soft"
        if self.method == "sampled":
            return "hard" if part.is_finite else "sampled"
        return "hard" if self.method == "hard" else "dropped"


def relaxable(model: CheckedModel) -> list[str]:
    """The constraints that a method may relax: those that the penalty needs a multiplier for."""
    return [
        constraint.name
        for constraint in model.constraints
        if not constraint.is_soft and not all(p.is_kept_by_every_method for p in constraint.parts)
    ]


def per_constraint(model: CheckedModel, what: str, given: PerConstraint) -> dict[str, float]:
    """One number for every relaxable constraint."""
    names = relaxable(model)
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, float(given))
    listed = f"it takes one for each of: {', '.join(names)}" if names else "none can take one"
    for name in given.keys() - set(names):
        if any(constraint.name == name for constraint in model.constraints):
            raise bad_option(
                f"`{what}` names `{name}`, which every method keeps as written", listed
            )
        message = f"`{what}` names `{name}`, which is no constraint of this model"
        raise bad_option(message, did_you_mean(name, names) or listed)
    if missing := [name for name in names if name not in given]:
        raise bad_option(f"`{what}` has no value for {', '.join(missing)}", listed)
    return {name: float(given[name]) for name in names}


def _softened_by_method(model: CheckedModel, options: Options) -> dict[str, Softening]:
    if options.thresholds is not None:
        limits = per_constraint(model, "thresholds", options.thresholds)
        return {name: Softening(threshold=limit) for name, limit in limits.items()}
    if options.multipliers is None and relaxable(model):
        advice = "give one number, or one for each of: " + ", ".join(relaxable(model))
        raise bad_option("the method `penalty` needs `multipliers`", advice)
    prices = per_constraint(
        model, "multipliers", 0.0 if options.multipliers is None else options.multipliers
    )
    return {name: Softening(multiplier=price) for name, price in prices.items()}
