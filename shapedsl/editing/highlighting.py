"""The Pygments lexer, found through the entry point `pygments.lexers`."""

import re
from collections.abc import Iterator
from typing import Any

from pygments import token
from pygments.lexer import Lexer

from shapedsl.editing.lexemes import CLOSERS, OPENERS, Lexeme, Role, read_statements

_STYLES = {
    Role.STATEMENT: token.Keyword.Declaration,
    Role.CLAUSE: token.Keyword,
    Role.SHAPE: token.Keyword.Type,
    Role.LABEL: token.Name.Label,
    Role.SETTING: token.Name.Attribute,
    Role.COLUMN: token.Name.Variable,
    Role.STAR: token.Name.Variable,
    Role.NUMBER: token.Number,
    Role.STRING: token.String,
    Role.STRAY: token.Error,
}
_GAP = re.compile(r"#[^\r\n]*|;|[^#;]+")
_GAP_STYLES = {"#": token.Comment.Single, ";": token.Punctuation}


class ShapeLexer(Lexer):  # type: ignore[misc]
    """A lexer that splits text with the language's own scanner."""

    name = "shapedsl"
    aliases = ("shape", "shapedsl")
    filenames = ("*.shape",)
    mimetypes = ("text/x-shapedsl",)

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        position = 0
        for statement in read_statements(text):
            for lexeme in statement:
                yield from _gap(text, position, lexeme.start)
                yield lexeme.start, _style(lexeme), lexeme.text
                position = lexeme.end
        yield from _gap(text, position, len(text))


def _gap(text: str, start: int, end: int) -> Iterator[tuple[int, Any, str]]:
    for found in _GAP.finditer(text, start, end):
        yield found.start(), _GAP_STYLES.get(found[0][0], token.Whitespace), found[0]


def _style(lexeme: Lexeme) -> Any:
    if lexeme.role is Role.NAME:
        plain = token.Name.Function if lexeme.is_applied else token.Name
        return token.Name.Builtin if lexeme.word else plain
    if lexeme.text in (*OPENERS, *CLOSERS, ",", ":", ".", ";"):
        return token.Punctuation
    return _STYLES.get(lexeme.role, token.Operator)
