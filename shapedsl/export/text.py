"""What the printers of source code share: names for tables and sections, and assignments."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping

from shapedsl.export.graph import Instruction, Routine, Series, Table

ARITHMETIC = {
    "neg": "-{0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "at_most": "{0} <= {1}",
    "equal": "{0} == {1}",
}


class SourcePrinter(ABC):
    """A printer of routines. Equal tables and sections appear once, under names of its own."""

    templates: Mapping[str, str]

    def __init__(self) -> None:
        self.tables: dict[Table, str] = {}
        self.sections: dict[Routine, str] = {}

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def assignment(self, name: str, step: Instruction, value: str) -> str: ...

    @abstractmethod
    def series(self, series: Series, needed: str, point: list[str]) -> str: ...

    def table(self, table: Table) -> str:
        return self.tables.setdefault(table, f"table{len(self.tables)}")

    def section(self, section: Routine) -> str:
        return self.sections.setdefault(section, f"section{len(self.sections)}")

    def entries(self, table: Table) -> str:
        text = ", ".join(map(self.number, table))
        indent = " " * 4
        return textwrap.fill(
            text, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )

    def body(self, routine: Routine) -> tuple[list[str], list[str]]:
        """The statements, and what then holds each result."""
        lines: list[str] = []
        names: list[str] = []
        for step in routine.steps:
            value = self._value(step, [names[place] for place in step.operands])
            if step.operands:
                names.append(f"v{len(lines)}")
                lines.append(f"    {self.assignment(names[-1], step, value)}")
            else:
                names.append(f"({value})" if value.startswith("-") else value)
        return lines, [names[place] for place in routine.results]

    def _value(self, step: Instruction, operands: list[str]) -> str:
        if step.op == "number":
            return self.number(step.datum)
        if step.op == "series":
            return self.series(step.datum, operands[0], operands[1:])
        template = self.templates[step.op]
        if step.op in ("search", "take"):
            return template.format(*operands, table=self.table(step.datum), size=len(step.datum))
        return template.format(*operands, place=step.datum)
