"""Which columns, which arguments of functions and which axes of regions are dates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from shapedsl.model.dates import Calendar, Day, coordinate_text
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import Argument, Column, Formula, is_of_numbers
from shapedsl.model.regions import Domain, Windows


@dataclass(frozen=True, eq=False)
class Calendars:
    """The calendar of each column that a model reads as numbers or as numeric levels.

    `columns` go by table and name. `arguments` has those that are dates, by function and place.
    Calendars that `are_recovered` come from the warnings in a file that saved none. They have
    only the dates that those name, and refuse no table.
    """

    columns: Mapping[tuple[str, str], Calendar] = field(default_factory=dict)
    are_recovered: bool = False
    arguments: Mapping[tuple[str, int], Calendar] = field(default_factory=dict)

    @property
    def dated(self) -> dict[tuple[str, str], Calendar]:
        return {key: own for key, own in self.columns.items() if own != "none"}

    def of(self, formula: Formula | None) -> Calendar:
        """Only a column as it is counts: `day - 19723` is no date, nor is the place of a level."""
        if not (isinstance(formula, Column) and is_of_numbers(formula)):
            return "none"
        return self.columns.get((formula.table, formula.name), "none")

    def text(self, formula: Formula, value: float, digits: int = 6) -> str:
        """A formula's value in one row."""
        return coordinate_text(value, self.of(formula), digits)

    def with_dated_levels(self, column: Column) -> Column:
        """An equal column, whose levels print as dates if they are. A file has only numbers."""
        is_plain = self.columns.get((column.table, column.name), "none") == "none"
        if is_plain or any(isinstance(level, str) for level in column.levels[:1]):
            return column
        return replace(column, levels=tuple(map(Day, column.levels)))

    def of_argument(self, function: str, place: int) -> Calendar:
        return self.arguments.get((function, place), "none")

    def by_name(self, function: str, arguments: Iterable[str]) -> dict[str, Calendar]:
        return {name: self.of_argument(function, place) for place, name in enumerate(arguments)}

    def of_axes(self, forms: Iterable[Form]) -> dict[str, Calendar]:
        """The axes that are dates where these forms run, by name.

        An axis that functions take as it is has their arguments' calendar. Any other has that of
        the column that it is named after, as where `predicted` reads `linear(day)`.
        """
        if not (named := {name: own for (_, name), own in self.dated.items()}):
            return {}
        taken: dict[str, Calendar] = {}
        for atom in (a for form in forms for a in form.atoms() if isinstance(a, Evaluation)):
            for place, x in enumerate(atom.point):
                if isinstance(x, Argument) and taken.get(x.name, "none") == "none":
                    taken[x.name] = self.of_argument(atom.member.function, place)
        return {name: own for name, own in (named | taken).items() if own != "none"}

    def with_arguments(self, read: Iterable[tuple[Evaluation, Domain | None]]) -> "Calendars":
        """An argument is a date if it is given a column of dates, or runs up to or from one."""
        arguments: dict[tuple[str, int], Calendar] = {}
        for atom, domain in read if self.dated else ():
            for place, x in enumerate(atom.point):
                slot = atom.member.function, place
                for given in domain.at_corners(x) if isinstance(domain, Windows) else [x]:
                    if (own := self.of(given)) != "none" and arguments.get(slot) != "times":
                        arguments[slot] = own
        return replace(self, arguments=arguments)
