"""Tokens with the part that each plays. Unlike a syntax tree, they exist for half-typed text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from shapedsl.diagnostics import Source
from shapedsl.editing import vocabulary
from shapedsl.editing.vocabulary import Word
from shapedsl.syntax.tokens import Token, split_statements
from shapedsl.syntax.words import FITTING_WORDS, statement_word

OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")
LINE_BREAK = re.compile(r"\r\n?|\n")
# What stands between two tokens, apart from spaces.
FILLER = re.compile(r"(?P<comment>#[^\r\n]*)|(?P<newline>\r\n?|\n)|(?P<semicolon>;)")


class Role(Enum):
    """The part that a token plays in its statement."""

    STATEMENT = auto()
    CLAUSE = auto()
    SHAPE = auto()
    LABEL = auto()
    SETTING = auto()
    NAME = auto()
    COLUMN = auto()
    NUMBER = auto()
    STRING = auto()
    PRIMES = auto()
    STAR = auto()
    PREFIX = auto()
    SIGN = auto()
    STRAY = auto()


_ROLE_OF_KIND = {
    "QUOTED": Role.COLUMN,
    "NUMBER": Role.NUMBER,
    "DATE": Role.NUMBER,
    "STRING": Role.STRING,
    "PRIMES": Role.PRIMES,
    "STRAY": Role.STRAY,
}
_OPERANDS = (Role.SHAPE, Role.NAME, Role.COLUMN, Role.NUMBER, Role.STRING, Role.PRIMES, Role.STAR)
_WORDS_OF_ROLE = {
    Role.STATEMENT: vocabulary.STATEMENTS,
    Role.CLAUSE: vocabulary.CLAUSES,
    Role.SHAPE: vocabulary.SHAPES,
    Role.SETTING: vocabulary.SETTINGS,
    Role.STAR: {"*": vocabulary.STAR},
}


@dataclass(frozen=True)
class Lexeme:
    """A token with its role and its surroundings.

    `clause` is the last statement or clause word so far, outside brackets. `opener` is the bracket
    that the lexeme stands in; a bracket does not stand in itself.
    """

    text: str
    start: int
    role: Role
    clause: str
    is_applied: bool
    before: Lexeme | None = field(repr=False, compare=False)
    opener: Lexeme | None = field(repr=False, compare=False)

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str:
        return self.text.strip("`")

    @property
    def ends_operand(self) -> bool:
        return self.role in _OPERANDS or self.text in (*CLOSERS, "integer")

    @property
    def open_after(self) -> Lexeme | None:
        """The bracket that the next lexeme stands in."""
        return self if self.text in OPENERS else self.opener

    @property
    def choices_after(self) -> Mapping[str, Word] | None:
        """The words to choose from next, where a clause has its own."""
        if self.role is Role.STATEMENT:
            return vocabulary.EXTRAPOLATIONS if self.text == "extrapolate" else None
        if self.role is Role.CLAUSE and self.text in vocabulary.CHOICES:
            return vocabulary.CHOICES[self.text]
        opener = self.open_after
        in_call = opener and opener.before and opener.before.ends_operand
        if self.clause == "kernel" and not self.ends_operand and not in_call:
            return vocabulary.KERNELS
        return None

    @property
    def word(self) -> Word | None:
        """What the language means by it here, unless the model declares that name."""
        if self.role is not Role.NAME:
            return _WORDS_OF_ROLE.get(self.role, {}).get(self.text)
        if self.before and (choices := self.before.choices_after):
            return choices.get(self.text)
        if self.is_applied and self.clause == "ask" and self.text in vocabulary.QUESTIONS:
            return vocabulary.QUESTIONS[self.text]
        if self.is_applied and self.text in vocabulary.FUNCTIONS:
            return vocabulary.FUNCTIONS[self.text]
        if self.clause in ("on", "set") or self.opener:
            return (vocabulary.REGIONS | vocabulary.CONSTANTS).get(self.text)
        return vocabulary.CONSTANTS.get(self.text)


Statement = tuple[Lexeme, ...]


def read_statements(text: str) -> list[Statement]:
    return [tuple(_lexemes(found.tokens)) for found in split_statements(Source("", text))]


def _lexemes(tokens: Sequence[Token]) -> Iterator[Lexeme]:
    before: Lexeme | None = None
    clause, word = "", statement_word([token.text for token in tokens])
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        role = Role.STATEMENT if word and not before else _role(token, before, after)
        opener = before.open_after if before else None
        if opener and token.text in CLOSERS:
            opener = opener.opener
        if role is Role.STATEMENT and token.text == "kernel":
            clause = "let"  # Its body is a formula, unlike the clause of that name.
        elif role in (Role.STATEMENT, Role.CLAUSE) and not opener:
            clause = "fit" if token.text in FITTING_WORDS else token.text
        is_applied = after is not None and after.text == "("
        before = Lexeme(token.span.text, token.span.start, role, clause, is_applied, before, opener)
        yield before


def _role(token: Token, before: Lexeme | None, after: Token | None) -> Role:
    follows_operand = before is not None and before.ends_operand
    if token.text == "*" and before and before.text in ("(", ","):
        return Role.STAR
    if token.kind == "SIGN":
        return Role.PREFIX if token.text in ("+", "-") and not follows_operand else Role.SIGN
    if token.kind != "NAME":
        return _ROLE_OF_KIND[token.kind]
    next_text = after.text if after else ""
    if before is None:
        return Role.LABEL if next_text == ":" else Role.NAME
    if follows_operand:
        return Role.CLAUSE if token.text in vocabulary.CLAUSES else Role.SHAPE
    if before.text == ".":
        return Role.COLUMN
    if (before.text, token.text) == ("fit", "density") and after and after.kind == "NAME":
        return Role.CLAUSE
    if next_text == "=" and before.open_after:
        return Role.SETTING
    is_shape = token.text in vocabulary.SHAPES and (
        before.text in ("and", "then") or callee(before) == "factor"
    )
    return Role.SHAPE if is_shape else Role.NAME


def callee(before: Lexeme) -> str | None:
    """The name in front of the bracket that is open after this lexeme."""
    opener = before.open_after
    return opener.before.text if opener and opener.before else None
