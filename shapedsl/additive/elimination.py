"""The least of a sum of small tables, each over a few variables with finitely many states.

Where the tables' scopes form a forest, eliminating its leaves finds the least exactly, at a cost
that is linear in the tables. A scope that would close a cycle gets a copy of a variable to itself,
which can only lower the least.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.matrix import Indices

Scope = tuple[str, ...]


class Forest:
    """An order of elimination. `scopes` are the tables' own, with any copies put in."""

    def __init__(self, scopes: Sequence[Scope], sizes: Mapping[str, int], root: str | None) -> None:
        self._sizes, trees = dict(sizes), {name: {name} for name in sizes}
        cliques: dict[Scope, dict[str, str]] = {}
        for scope in sorted({tuple(sorted(own)) for own in scopes}, key=lambda s: (-len(s), s)):
            if len(scope) < 2 or any({*scope} <= {*other} for other in cliques):
                continue
            cliques[scope], joined = {}, set[str]()
            for name in scope:
                own = f"{name}`{len(cliques)}" if name in joined else name
                cliques[scope][name], self._sizes[own] = own, sizes[name]
                joined |= trees[name]
            trees |= dict.fromkeys(joined, joined)
        self.scopes: list[Scope] = []
        self._homes: list[Scope] = []
        for scope in scopes:
            holders = (names for key, names in cliques.items() if scope[1:] and {*scope} <= {*key})
            names = next(holders, {name: name for name in scope})
            self.scopes.append(tuple(names[name] for name in scope))
            self._homes.append(tuple(names.values()))
        self._steps: list[tuple[Scope, int]] = []
        left = [tuple(names.values()) for names in cliques.values()]
        while left:
            for clique in [*left]:
                held = {root, *(name for other in left if other != clique for name in other)}
                if len(shared := [j for j, name in enumerate(clique) if name in held]) <= 1:
                    self._steps.append((clique, max(shared, default=0)))
                    left.remove(clique)
        gone = {name for clique, kept in self._steps for name in clique if name != clique[kept]}
        self._roots = [name for name in self._sizes if name not in gone]

    def below(self, tables: Sequence[Array], bound: float, most: int) -> dict[str, Indices] | None:
        """Some states at which the sum is below the bound, the least first. None if there are none.

        They are the best for each state of one root, with the other roots at their own best.
        """
        totals: dict[Scope, Array] = {(name,): np.zeros(n) for name, n in self._sizes.items()}
        for table, scope, home in zip(tables, self.scopes, self._homes, strict=True):
            order = sorted(range(len(scope)), key=lambda j: home.index(scope[j]))
            shape = [self._sizes[name] if name in scope else 1 for name in home]
            totals[home] = totals.get(home, 0.0) + table.transpose(order).reshape(shape)
        choices = []
        for clique, kept in self._steps:
            table = np.moveaxis(totals[clique], kept, 0)
            for j, name in enumerate(own for own in clique if own != clique[kept]):
                table = table + totals[name,].reshape(-1, *[1] * (table.ndim - 2 - j))
            flat = table.reshape(len(table), -1)
            totals[clique[kept],] += flat.min(axis=1)
            choices.append(np.unravel_index(flat.argmin(axis=1), table.shape[1:]))
        best = {name: int(totals[name,].argmin()) for name in self._roots}
        least = float(totals.get((), 0.0) + sum(totals[name,][best[name]] for name in best))
        if least >= bound:
            return None
        rises = [(0.0, "", 0)]
        for name in self._roots:
            rise = totals[name,] - totals[name,][best[name]]
            low = np.argsort(rise)[:most]
            rises += [(rise[k], name, k) for k in low[least + rise[low] < bound] if k != best[name]]
        rises = sorted(rises)[:most]
        states = {
            root: np.array([k if name == root else best[root] for _, name, k in rises])
            for root in self._roots
        } | {"": np.zeros(len(rises), np.intp)}
        for (clique, kept), chosen in zip(self._steps[::-1], choices[::-1], strict=True):
            others = (name for name in clique if name != clique[kept])
            states |= {n: own[states[clique[kept]]] for n, own in zip(others, chosen, strict=True)}
        return states
