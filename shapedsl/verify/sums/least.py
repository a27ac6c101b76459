"""A lower bound on a sum of tables over all choices of their variables' states."""

from collections.abc import Sequence

import numpy as np

from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array

Table = tuple[tuple[str, ...], Array]


def least(tables: Sequence[Table]) -> tuple[float, dict[str, int]]:
    """The bound, and states that reach it. It is the least itself unless the tables form a cycle.

    One variable at a time is minimized out of the tables that have it.
    """
    left, choices = [*_without_cycles(tables)], []
    holders: dict[str, set[int]] = {}
    for place, (names, _) in enumerate(left):
        for name in names:
            holders.setdefault(name, set()).add(place)

    def around(name: str) -> set[str]:
        return {other for place in holders[name] for other in left[place][0]}

    total = sum(float(table) for names, table in left if not names)
    # In a forest, some variable has all its neighbours in one of its tables.
    while holders:
        checkpoint()
        for name in sorted(holders, key=lambda own: len(around(own))):
            others = sorted(around(name) - {name})
            if len(others) + 1 > max(len(left[place][0]) for place in holders[name]):
                continue
            places = holders.pop(name)
            joined = np.asarray(sum(_aligned(left[place], (*others, name)) for place in places))
            choices.append((name, others, joined.argmin(axis=-1)))
            total += 0.0 if others else float(joined.min())
            left.append((tuple(others), joined.min(axis=-1)))
            for other in others:
                holders[other] = holders[other] - places | {len(left) - 1}
    states: dict[str, int] = {}
    for name, others, best in reversed(choices):
        states[name] = int(best[tuple(states[other] for other in others)])
    return total, states


def _aligned(table: Table, order: Sequence[str]) -> Array:
    names, values = table
    moved = values.transpose([names.index(name) for name in order if name in names])
    return moved[tuple(slice(None) if name in names else None for name in order)]


def _without_cycles(tables: Sequence[Table]) -> list[Table]:
    """A table that would close a cycle may choose a state for itself, which only lowers the sum."""
    linked: dict[str, frozenset[str]] = {}
    renamings: list[dict[str, str]] = []
    scopes = {tuple(sorted(names)) for names, _ in tables if names[1:]}
    for scope in sorted(scopes, key=lambda own: (-len(own), own)):
        if not any(own.keys() >= {*scope} for own in renamings):
            reached, renaming = frozenset[str](), {}
            for name in scope:
                renaming[name] = f"{name}`{len(renamings)}" if name in reached else name
                reached |= linked.get(name, {name})
            linked |= dict.fromkeys(reached, reached)
            renamings.append(renaming)
    found = []
    for names, values in tables:
        own = next((own for own in renamings if names[1:] and own.keys() >= {*names}), {})
        found.append((tuple(own.get(name, name) for name in names), values))
    return found
