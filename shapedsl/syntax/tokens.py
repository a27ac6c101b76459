"""Tokens, and their division into statements."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from shapedsl.diagnostics import Source, Span
from shapedsl.syntax.grammar import literal_terminals, statement_parser

_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_PASTED_SIGNS = {"≥": ">=", "≤": "<=", "−": "-", "×": "*", "⩾": ">=", "⩽": "<="}
_PASTED_SIGNS |= {"⪰": ">>", "⪯": "<<", "≽": ">>", "≼": "<<"}
_CONTINUING_SIGNS = (*_OPENERS, ",", "+", "-", "*", "/")


@dataclass(frozen=True)
class Token:
    """A word, number or sign. `kind` is a pattern of the grammar, or SIGN, NEWLINE or STRAY."""

    kind: str
    text: str
    span: Span

    @property
    def nesting(self) -> int:
        """1 for a bracket that opens, and -1 for one that closes."""
        return (self.text in _OPENERS) - (self.text in _CLOSERS)


@dataclass(frozen=True)
class StatementTokens:
    """The tokens of one statement. `unclosed` is a bracket among them that nothing closes."""

    tokens: tuple[Token, ...]
    unclosed: Token | None


def scan(source: Source) -> Iterator[Token]:
    for match in _scanner().finditer(source.text):
        if kind := match.lastgroup:
            text = _PASTED_SIGNS.get(match[kind], match[kind])
            yield Token(kind, text, Span(source, *match.span(kind)))


def split_statements(source: Source) -> Iterator[StatementTokens]:
    tokens = [*scan(source)]
    never_closed = _never_closed(tokens)
    current: list[Token] = []
    unclosed: Token | None = None
    depth = 0
    for position, token in enumerate(tokens):
        if token.kind == "NEWLINE" or token.text == ";":
            runs_on = unclosed is not None and current[-1].text in _CONTINUING_SIGNS
            if depth == 0 and not (runs_on and _is_indented(tokens, position + 1)):
                if current:
                    yield StatementTokens(tuple(current), unclosed)
                current, unclosed = [], None
                continue
            if token.kind == "NEWLINE":
                continue
        current.append(token)
        if position in never_closed:
            unclosed = token
        else:
            depth = max(0, depth + token.nesting)
    if current:
        yield StatementTokens(tuple(current), unclosed)


def _is_indented(tokens: list[Token], position: int) -> bool:
    return position < len(tokens) and tokens[position].span.start > tokens[position - 1].span.end


def _never_closed(tokens: list[Token]) -> set[int]:
    """The positions of such brackets, which must not swallow the rest of the file."""
    opened: list[int] = []
    for position, token in enumerate(tokens):
        if token.nesting > 0:
            opened.append(position)
        elif token.nesting < 0 and opened:
            opened.pop()
    return set(opened)


@cache
def _scanner() -> re.Pattern[str]:
    signs = [text for text in literal_terminals() if not text.isalpha()]
    signs = sorted([*signs, *_PASTED_SIGNS, ";"], key=len, reverse=True)
    patterns = {
        terminal.name: terminal.pattern.to_regexp()
        # A date starts as a number does, so it is tried first.
        for terminal in sorted(statement_parser().terminals, key=lambda t: t.name != "DATE")
        if terminal.pattern.type == "re"
    }
    patterns |= {"SIGN": "|".join(map(re.escape, signs)), "NEWLINE": r"\r\n?|\n", "STRAY": "."}
    named = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items())
    # A curly quote that is never closed takes its line along, or each one would search it again.
    unclosed = r"(?:(?<=“)[^\r\n]*)?"
    return re.compile(rf"[^\S\r\n]+|[\ufeff\u200b\u2060]|#[^\r\n]*|{named}{unclosed}")
