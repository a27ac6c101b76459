"""A linear change of unknowns that is dense within sets of columns, and diagonal elsewhere."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.matrix import Entries, Indices, Matrix, Panel

# A panel with more entries than this is not multiplied out.
_MOST_COPIED = 500_000


@dataclass(frozen=True, eq=False)
class Link:
    """The change x[columns] = matrix @ y[run]. Rows read a `grouped` set of columns densely."""

    columns: Indices
    run: slice
    matrix: Array
    grouped: bool


@dataclass(frozen=True, eq=False)
class Substitution:
    """A map to x from y. The links' runs come first in y; after them, x[lone] = factors · y."""

    links: tuple[Link, ...]
    lone: Indices
    factors: Array

    @property
    def first_lone(self) -> int:
        return int(self.links[-1].run.stop) if self.links else 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._homes[0]), self.first_lone + len(self.lone)

    @cached_property
    def _homes(self) -> tuple[Indices, Indices]:
        """Each column's link, or −1, and its place in that link or among the lone columns."""
        size = len(self.lone) + sum(len(link.columns) for link in self.links)
        owners, places = np.full(size, -1), np.zeros(size, np.intp)
        places[self.lone] = np.arange(len(self.lone))
        for i, link in enumerate(self.links):
            owners[link.columns], places[link.columns] = i, np.arange(len(link.columns))
        return owners, places

    def place(self, lone_column: int) -> int:
        return self.first_lone + int(self._homes[1][lone_column])

    def __matmul__(self, y: Array) -> Array:
        x = np.empty(self.shape[0])
        x[self.lone] = self.factors * y[self.first_lone :]
        for link in self.links:
            x[link.columns] = link.matrix @ y[link.run]
        return x

    def dense(self) -> Array:
        matrix = np.zeros(self.shape)
        matrix[self.lone, self.first_lone + np.arange(len(self.lone))] = self.factors
        for link in self.links:
            matrix[link.columns, link.run] = link.matrix
        return matrix

    def row(self, row: Array) -> Array:
        """A row over x as a row over y."""
        parts = [row[link.columns] @ link.matrix for link in self.links]
        return np.concatenate([*parts, row[self.lone] * self.factors])

    def followed_by(self, matrices: list[Array], factors: Array) -> "Substitution":
        """With a square change within each run, and a factor for each lone unknown."""
        pairs = zip(self.links, matrices, strict=True)
        links = tuple(replace(link, matrix=link.matrix @ matrix) for link, matrix in pairs)
        return Substitution(links, self.lone, self.factors * factors)

    def rows(self, matrix: Matrix, factor: float = 1.0, share: bool = False) -> Matrix:
        """`factor` times rows over x, as rows over y. With `share`, tall panels are not copied."""
        owners, places = self._homes
        count, scattered = matrix.shape[0], [matrix.entries]
        pieces: dict[int, list[tuple[Array, Array]]] = {}
        for panel in matrix.panels:
            homes = owners[panel.columns]
            if not len(homes) or np.any(homes != homes[0]) or not self._is_grouped(homes[0]):
                scattered.append(Entries.of(panel.dense(), panel.start))
                continue
            mapping = factor * self.links[homes[0]].matrix[places[panel.columns]]
            mapping = mapping if panel.mapping is None else panel.mapping @ mapping
            pieces.setdefault(homes[0], []).append((panel.features, mapping))

        entries = Entries.join(scattered)
        homes = owners[entries.columns]
        rows, columns, values = entries.where(homes < 0)
        at = places[columns]
        parts = [Entries(rows, self.first_lone + at, factor * values * self.factors[at])]
        for owner in np.unique(homes[homes >= 0]):
            link, (rows, columns, values) = self.links[owner], entries.where(homes == owner)
            read, columns = np.unique(places[columns], return_inverse=True)
            used = np.arange(count) if link.grouped else np.unique(rows)
            features = np.zeros((len(used), len(read)))
            features[np.searchsorted(used, rows), columns] = factor * values
            if link.grouped:
                pieces.setdefault(owner, []).append((features, link.matrix[read]))
            else:
                found = Entries.of(features @ link.matrix[read], link.run.start)
                parts.append(found._replace(rows=used[found.rows]))

        panels = []
        for owner, products in pieces.items():
            start = self.links[owner].run.start
            if share and any(features.size > _MOST_COPIED for features, _ in products):
                panels += [Panel(start, *product) for product in products]
            else:
                panels.append(Panel(start, np.asarray(sum(a @ b for a, b in products))))
        return Matrix((count, self.shape[1]), tuple(panels), Entries.join(parts))

    def _is_grouped(self, owner: int) -> bool:
        return owner >= 0 and self.links[owner].grouped
