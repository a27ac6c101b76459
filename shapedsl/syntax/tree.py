"""The syntax tree. Two nodes that are written alike compare equal, wherever they stand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from shapedsl.diagnostics import Span


@dataclass(frozen=True)
class SyntaxNode:
    span: Span = field(compare=False, repr=False)

    @property
    def text(self) -> str:
        """The node as written, on one line."""
        lines = self.span.text.splitlines()
        return " ".join(line.strip() for line in lines)

    def children(self) -> Iterator[SyntaxNode]:
        for member in fields(self):
            value = getattr(self, member.name)
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, SyntaxNode):
                    yield item

    def walk(self) -> Iterator[SyntaxNode]:
        """This node and all those under it, from left to right."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed([*node.children()])


@dataclass(frozen=True)
class Expr(SyntaxNode):
    """A value, a region or a kernel; its place decides which."""


@dataclass(frozen=True)
class Numeral(Expr):
    value: float


@dataclass(frozen=True)
class Text(Expr):
    value: str


@dataclass(frozen=True)
class Name(Expr):
    name: str


@dataclass(frozen=True)
class ColumnName(Expr):
    """A name in backticks, or after a table's name."""

    name: str
    table: str | None = None


@dataclass(frozen=True)
class SumExpr(Expr):
    """Each term has a sign, "+" or "-". A negation is a sum of one term."""

    signs: tuple[str, ...]
    terms: tuple[Expr, ...]


@dataclass(frozen=True)
class ProductExpr(Expr):
    """Each factor has a sign, "*" or "/"."""

    signs: tuple[str, ...]
    factors: tuple[Expr, ...]


@dataclass(frozen=True)
class Power(Expr):
    base: Expr
    exponent: Expr


@dataclass(frozen=True)
class Clause(SyntaxNode):
    """`name = value` in a call, or a clause such as `ridge 0.1`."""

    name: Name
    value: Expr


@dataclass(frozen=True)
class Call(Expr):
    callee: Expr
    operands: tuple[Expr, ...]
    settings: tuple[Clause, ...] = ()


@dataclass(frozen=True)
class Subscript(Expr):
    base: Expr
    indices: tuple[Expr, ...]


@dataclass(frozen=True)
class Prime(Expr):
    operand: Expr
    order: int


@dataclass(frozen=True)
class Tuple(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Brackets(Expr):
    """An interval where a region is expected, and a list elsewhere."""

    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Braces(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Range(Expr):
    first: Expr
    last: Expr


@dataclass(frozen=True)
class Union(Expr):
    regions: tuple[Expr, ...]


@dataclass(frozen=True)
class Compare(SyntaxNode):
    """`relations[i]` stands between `sides[i]` and `sides[i + 1]`."""

    sides: tuple[Expr, ...]
    relations: tuple[str, ...]


@dataclass(frozen=True)
class Where(Expr):
    region: Expr
    cut: Compare


@dataclass(frozen=True)
class ShapeWord(SyntaxNode):
    """`along` is the name after `in`."""

    word: Name
    operands: tuple[Expr, ...]
    along: Name | ColumnName | None


@dataclass(frozen=True)
class Shape(SyntaxNode):
    subject: Expr
    words: tuple[ShapeWord, ...]


@dataclass(frozen=True)
class Index(SyntaxNode):
    """`values` is None where the index takes its set from another declaration."""

    name: Name
    values: Expr | None


@dataclass(frozen=True)
class Stmt(SyntaxNode):
    """One statement of a file."""


@dataclass(frozen=True)
class DataStmt(Stmt):
    name: Name | None
    path: str | None
    options: tuple[Clause, ...]


@dataclass(frozen=True)
class Decl(Stmt):
    name: Name


@dataclass(frozen=True)
class ParamDecl(Decl):
    """`value` holds the candidates where `is_choice`."""

    value: Expr
    is_choice: bool


@dataclass(frozen=True)
class SetDecl(Decl):
    region: Expr


@dataclass(frozen=True)
class LetDecl(Decl):
    parameters: tuple[Name, ...]
    body: Expr


@dataclass(frozen=True)
class KernelDecl(Decl):
    parameters: tuple[Name, ...]
    body: Expr


@dataclass(frozen=True)
class FunctionDecl(Decl):
    indices: tuple[Index, ...]
    parameters: tuple[Name, ...]
    kernel: Expr | None = None
    trend: Expr | None = None
    coupling: Clause | None = None


@dataclass(frozen=True)
class VariableDecl(Decl):
    indices: tuple[Index, ...]
    integer: bool
    bounds: Expr | None


@dataclass(frozen=True)
class FitStmt(Stmt):
    """`support` is set only in the fit that stands for a `DensityStmt`."""

    response: Expr
    prediction: Expr
    loss: Expr | None = None
    weight: Expr | None = None
    ridge: Expr | None = None
    support: Expr | None = None


@dataclass(frozen=True)
class DensityStmt(Stmt):
    function: Expr
    region: Expr
    clauses: tuple[Clause, ...]


@dataclass(frozen=True)
class ObjectiveStmt(Stmt):
    maximize: bool
    value: Expr


@dataclass(frozen=True)
class TrajectoryStmt(Stmt):
    states: tuple[Expr, ...]
    region: Expr
    controls: tuple[Expr, ...]


@dataclass(frozen=True)
class DynamicsStmt(Stmt):
    equations: tuple[Compare, ...]


@dataclass(frozen=True)
class ExtrapolateStmt(Stmt):
    manner: Name


@dataclass(frozen=True)
class ConstraintStmt(Stmt):
    """`body` is the statement without its name."""

    name: Name | None
    conditions: tuple[Compare | Shape, ...]
    region: Expr | None
    softening: Clause | None
    body: Span = field(compare=False, repr=False)


@dataclass(frozen=True)
class BrokenStmt(Stmt):
    """A statement that did not parse: its statement word, and the names it may have declared."""

    word: str | None
    names: tuple[str, ...]
