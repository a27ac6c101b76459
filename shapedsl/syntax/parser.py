"""Parsing, one statement at a time."""

import difflib
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, islice, pairwise
from typing import Any

import lark

from shapedsl.diagnostics import Diagnostic, ModelError, Source, Span
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.syntax import codes, complaints, tree
from shapedsl.syntax.builder import MAX_NESTING, TreeBuilder, too_deep
from shapedsl.syntax.grammar import literal_terminals, statement_parser
from shapedsl.syntax.tokens import StatementTokens, Token, scan, split_statements
from shapedsl.syntax.words import (
    DECLARING_WORDS,
    FITTING_WORDS,
    STATEMENT_WORDS,
    UNRESERVED_WORDS,
    statement_word,
)

MAX_CHARACTERS = 200_000
MAX_TOKENS = 30_000
MAX_ERRORS = 100

_TABLE_SUFFIXES = (".csv", ".tsv")
_SAVED_FIT = re.compile(r'\{\s*"format":\s*"shapedsl-fit"')


@dataclass(frozen=True)
class Parsed:
    """A file's statements and errors. One with an error is broken, unless its sense is plain."""

    statements: tuple[tree.Stmt, ...]
    errors: tuple[Diagnostic, ...]


# A model is read when it is loaded, when its tables are found, and when it is checked with them.
@lru_cache(maxsize=4)
def parse(source: Source) -> Parsed:
    """Raises ModelError only for text that is no model, or too long or faulty to read through."""
    _refuse_other_files(source)
    _refuse_long_text(source)
    statements: list[tree.Stmt] = []
    errors: list[Diagnostic] = []
    for written in split_statements(source):
        statement, found = _read(written)
        if len(errors) >= MAX_ERRORS:
            message = f"stopped reading after {MAX_ERRORS} errors"
            advice = "check that this file is a model"
            raise ModelError(*errors, Diagnostic(codes.TOO_LARGE, message, statement.span, advice))
        statements.append(statement)
        errors += found
    return Parsed(tuple(statements), tuple(errors))


def _refuse_other_files(source: Source) -> None:
    """Each of their lines would be an error of its own."""
    if _SAVED_FIT.match(source.text):
        kind, advice = "a saved fit", "give the .shape file that it was made from"
    elif source.name.lower().endswith(_TABLE_SUFFIXES):
        kind, advice = "named as a table", "`shapedsl init` writes a starter model for a table"
    else:
        return
    message = f"{source.name} is {kind}, and a model is needed here"
    raise ModelError(Diagnostic(codes.NOT_A_MODEL, message, None, advice))


def _refuse_long_text(source: Source) -> None:
    written = (token for token in scan(source) if token.kind != "NEWLINE")
    if len(source.text) > MAX_CHARACTERS:
        span, limit = Span(source, 0, 1), f"{MAX_CHARACTERS:,} characters"
    elif excess := next(islice(written, MAX_TOKENS, None), None):
        span, limit = excess.span, f"{MAX_TOKENS:,} words, numbers and signs"
    else:
        return
    message = f"the model is longer than {limit}"
    advice = "keep data in a table, and write repeated statements once with an index"
    raise ModelError(Diagnostic(codes.TOO_LARGE, message, span, advice))


def _read(written: StatementTokens) -> tuple[tree.Stmt, list[Diagnostic]]:
    tokens, errors = written.tokens, []
    if word := _intended_word(tokens):
        message = f"`{tokens[0].text}` is not a statement word"
        advice = f"did you mean `{word}`?"
        errors.append(Diagnostic(codes.MISSPELT_WORD, message, tokens[0].span, advice))
        tokens = (replace(tokens[0], text=word), *tokens[1:])
    if stray := next((token for token in tokens if token.kind == "STRAY"), None):
        return _broken(tokens), [*errors, complaints.stray_character(stray)]
    if written.unclosed:
        return _broken(tokens), [*errors, complaints.unclosed_bracket(written.unclosed)]
    depths = [*accumulate(token.nesting for token in tokens)]
    if MAX_NESTING + 1 in depths:
        return _broken(tokens), [*errors, too_deep(tokens[depths.index(MAX_NESTING + 1)].span)]
    try:
        return TreeBuilder(tokens[0].span.source).statement(_run_parser(tokens)), errors
    except ModelError as error:
        return _broken(tokens), errors or [*error.diagnostics]


def _intended_word(tokens: Sequence[Token]) -> str | None:
    """The statement word that the first token misspells, where no constraint could start so."""
    if len(tokens) < 2 or tokens[0].kind != "NAME" or tokens[0].text in STATEMENT_WORDS:
        return None
    second = tokens[1]
    if second.kind in ("SIGN", "PRIMES", "STRAY") or second.text in ("is", "on", "in"):
        return None
    if difflib.get_close_matches(second.text, SHAPE_WORDS, cutoff=0.8):
        return None
    first = tokens[0].text.casefold()
    near = difflib.get_close_matches(first, STATEMENT_WORDS, n=1, cutoff=0.65)
    near = near or [word for word in STATEMENT_WORDS if len(first) > 2 and word.startswith(first)]
    return near[0] if near else None


def _run_parser(tokens: Sequence[Token]) -> lark.Tree[lark.Token]:
    parser: Any = statement_parser().parse_interactive("")
    position = 0
    try:
        for position, token in enumerate(tokens):
            terminal = _terminal(tokens, position, parser.choices())
            start, end = token.span.start, token.span.end
            parser.feed_token(lark.Token(terminal, token.text, start, 1, 1, 1, 1, end))
        position = len(tokens)
        parsed: lark.Tree[lark.Token] = parser.feed_token(lark.Token("$END", ""))
    except lark.UnexpectedToken:
        accepted = _accepted_after(tokens, position)
        raise ModelError(complaints.unexpected(tokens, position, accepted)) from None
    return parsed


def _accepted_after(tokens: Sequence[Token], count: int) -> set[str]:
    """Parses afresh, because a refused token may have set off reductions that hide options."""
    parser: Any = statement_parser().parse_interactive("")
    for position in range(count):
        terminal = _terminal(tokens, position, parser.choices())
        parser.feed_token(lark.Token(terminal, tokens[position].text))
    return set(parser.accepts())


def _terminal(tokens: Sequence[Token], position: int, choices: Container[str]) -> str:
    token = tokens[position]
    literal = literal_terminals().get(token.text)
    if token.kind == "SIGN":
        return literal or token.kind
    is_before_name = position + 1 < len(tokens) and tokens[position + 1].kind == "NAME"
    if token.text == "density" and not is_before_name:
        return token.kind  # The response may be a column of that name.
    if token.text in UNRESERVED_WORDS and (
        position or not statement_word([t.text for t in tokens])
    ):
        return token.kind
    return literal if literal is not None and literal in choices else token.kind


def _broken(tokens: Sequence[Token]) -> tree.BrokenStmt:
    span = Span(tokens[0].span.source, tokens[0].span.start, tokens[-1].span.end)
    texts = [token.text for token in tokens]
    word = statement_word(texts)
    word = "fit" if word in FITTING_WORDS or (word is None and "~" in texts) else word
    names: list[str] = []
    if word in DECLARING_WORDS:
        names += [token.text for token in tokens[1:] if token.kind == "NAME"][:1]
    if word in ("fit", "trajectory"):
        names += [name for name, after in pairwise(texts) if after == "("]
    if word in ("function", "variable"):
        names += [name for name, after in pairwise(texts) if after == "in"]
    if word is None:
        # `a = 1` and `f(x) = …` read like declarations that lack their word.
        names += texts[:1] if texts[1:2] == ["="] else []
        names += texts[1:2] if len(tokens) > 2 and tokens[1].kind == "NAME" else []
    return tree.BrokenStmt(span, word, tuple(names))
