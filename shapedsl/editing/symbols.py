"""The names that a model declares, read from lexemes so that a broken statement still counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from shapedsl.editing import vocabulary
from shapedsl.editing.lexemes import Lexeme, Role, Statement
from shapedsl.syntax.words import DECLARING_WORDS

_DIFFERENTIABLE = ("function", "let", "state", "control")
_HAS_ARGUMENTS = ("function", "let", "kernel")
_KIND_BY_CLAUSE = {
    "fit": "function",
    "density": "function",
    "trajectory": "state",
    "control": "control",
}


@dataclass(frozen=True)
class Symbol:
    """A declared name, with its place.

    `kind` is a declaring word, or "index", "argument", "state", "control", "place" or
    "constraint".
    """

    kind: str
    lexeme: Lexeme
    statement: Statement
    arguments: tuple[Lexeme, ...] = ()

    @property
    def name(self) -> str:
        return self.lexeme.name


class Symbols:
    """The names that a model declares, by statement or by use."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.declared: dict[str, Symbol] = {}
        written = [symbol for statement in statements for symbol in _declarations(statement)]
        # An index is declared where its set is written, which need not be its first mention.
        for symbol in sorted(written, key=_lacks_its_set):
            self.declared.setdefault(symbol.name, symbol)
        applied = [symbol for statement in statements for symbol in _by_use(statement)]
        names = {*self.declared, *(symbol.name for symbol in applied)}
        for symbol in applied:
            if not vocabulary.derivative(symbol.name, names):
                self.declared.setdefault(symbol.name, symbol)
        self.functions = {n: s for n, s in self.declared.items() if s.kind in _DIFFERENTIABLE}

    def arguments(self, statement: Statement) -> dict[str, Symbol]:
        """Those in scope: the statement's own, then those of the functions that it names."""
        own = [symbol for symbol in self.declared.values() if symbol.statement is statement]
        spelled = (self.derivative(lexeme.text) or (lexeme.text,) for lexeme in statement)
        named = [self.functions[name] for name, *_ in spelled if name in self.functions]
        found: dict[str, Symbol] = {}
        for owner in (*own, *named):
            for lexeme in owner.arguments:
                found.setdefault(lexeme.name, Symbol("argument", lexeme, owner.statement))
        return found

    def derivative(self, name: str) -> tuple[str, int] | None:
        return None if name in self.declared else vocabulary.derivative(name, self.functions)

    def resolve(self, lexeme: Lexeme, statement: Statement) -> Symbol | None:
        """What the lexeme refers to. A derivative spelling refers to its function."""
        if lexeme.role is Role.LABEL:
            return Symbol("constraint", lexeme, statement)
        if lexeme.role is not Role.NAME:
            return None
        name = lexeme.text
        # In a fit, a name that is also an argument's is a column.
        arguments = {} if statement[0].clause == "fit" else self.arguments(statement)
        if name in arguments and not lexeme.is_applied:
            return arguments[name]
        return self.declared.get((self.derivative(name) or (name,))[0])


def _declarations(statement: Statement) -> Iterator[Symbol]:
    word = statement[0].text
    for before, name in pairwise(statement):
        if (before.role, before.text, name.role) == (Role.CLAUSE, "at", Role.NAME):
            yield Symbol("place", name, statement)
    if word not in DECLARING_WORDS or len(statement) < 2 or statement[1].role is not Role.NAME:
        return
    brackets: dict[str, Lexeme] = {}
    for lexeme in statement[2:]:
        if lexeme.opener is None:
            if lexeme.text not in ("(", ")", "[", "]"):
                break
            brackets.setdefault(lexeme.text, lexeme)
    arguments = _items(statement, brackets.get("(")) if word in _HAS_ARGUMENTS else ()
    yield Symbol(word, statement[1], statement, arguments)
    yield from (Symbol("index", index, statement) for index in _items(statement, brackets.get("[")))


def _lacks_its_set(symbol: Symbol) -> bool:
    following = (lexeme.text for lexeme in symbol.statement if lexeme.before is symbol.lexeme)
    return symbol.kind == "index" and next(following, None) != "in"


def _by_use(statement: Statement) -> Iterator[Symbol]:
    """The functions on the right of a fit, and the states and controls of a trajectory."""
    on_the_left = statement[0].clause == "fit"
    for lexeme, after in pairwise(statement):
        on_the_left = on_the_left and lexeme.text != "~" and lexeme.clause == "fit"
        kind = _KIND_BY_CLAUSE.get(lexeme.clause)
        is_new_call = lexeme.role is Role.NAME and lexeme.is_applied and lexeme.word is None
        if kind and is_new_call and not on_the_left:
            yield Symbol(kind, lexeme, statement, _items(statement, after))


def _items(statement: Statement, opener: Lexeme | None) -> tuple[Lexeme, ...]:
    """The names, or the `*`, that start the items in this bracket."""
    return tuple(
        lexeme
        for lexeme in statement
        if opener and lexeme.opener is opener and lexeme.role in (Role.NAME, Role.COLUMN, Role.STAR)
        if not lexeme.is_applied and lexeme.before and lexeme.before.text in (opener.text, ",")
    )
