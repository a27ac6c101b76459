"""What to say about the name under the cursor, and where it is defined."""

import re
from pathlib import Path

from shapedsl.editing.document import Document
from shapedsl.editing.lexemes import LINE_BREAK, Lexeme, Role, Statement
from shapedsl.editing.symbols import Symbol
from shapedsl.editing.vocabulary import Word

_KINDS = {
    "data": "A table",
    "param": "A param",
    "set": "A region",
    "function": "An unknown function",
    "kernel": "A kernel",
    "variable": "A scalar unknown",
    "let": "A name for an expression",
    "index": "An index",
    "argument": "An argument",
    "state": "A state of a trajectory",
    "control": "A control of a trajectory",
    "place": "A place at which a shape changes",
    "constraint": "A constraint",
}
_ORDINALS = {1: "first", 2: "second", 3: "third"}
_COLUMNS_SHOWN = 40


def explain(document: Document, lexeme: Lexeme, statement: Statement) -> str | None:
    """Markdown, in which the user's own text stands only in code blocks."""
    if lexeme.role is Role.PRIMES:
        return f"{_derivative(len(lexeme.text))} of a function of one argument."
    if symbol := document.symbols.resolve(lexeme, statement):
        about = _KINDS[symbol.kind]
        if symbol.kind == "function" and symbol.statement[0].clause == "fit":
            about += ", declared by its use in this fit"
        if symbol.name != lexeme.text and (spelled := document.symbols.derivative(lexeme.text)):
            about = f"{_derivative(spelled[1])} of `{symbol.name}`"
        return f"{_block(_declaration(document.text, symbol), 'shape')}\n\n{about}."
    if tables := document.tables_with(lexeme):
        files = "\n".join(document.columns.paths[table].name for table in tables)
        return f"A column of\n\n{_block(files)}"
    if table := _table_named_by(document, lexeme):
        names = document.columns.names[table]
        shown = [*names[:_COLUMNS_SHOWN], *["…"] * (len(names) > _COLUMNS_SHOWN)]
        return f"A table with the columns\n\n{_block(', '.join(shown))}"
    return describe(lexeme.word) if lexeme.word else None


def definition(document: Document, lexeme: Lexeme, statement: Statement) -> Lexeme | Path | None:
    """A name's declaration, or the file of a column or a path."""
    if symbol := document.symbols.resolve(lexeme, statement):
        return symbol.lexeme
    table = next(iter(document.tables_with(lexeme)), None) or _table_named_by(document, lexeme)
    return document.columns.paths[table] if table else None


def describe(word: Word) -> str:
    return f"{_block(word.usage, 'shape')}\n\n{word.about}"


def _table_named_by(document: Document, lexeme: Lexeme) -> str | None:
    if lexeme.role is not Role.STRING or lexeme.clause != "data" or document.folder is None:
        return None
    path = document.folder / lexeme.text[1:-1]
    return next((table for table, own in document.columns.paths.items() if own == path), None)


def _derivative(order: int) -> str:
    ordinal = _ORDINALS.get(order)
    return f"The {ordinal} derivative" if ordinal else f"The derivative of order {order}"


def _declaration(text: str, symbol: Symbol) -> str:
    """The statement, with the comments just above it and at its end."""
    start, end = symbol.statement[0].start, symbol.statement[-1].end
    *above, beside = LINE_BREAK.split(text[:start])
    trailing = LINE_BREAK.split(text[end:], maxsplit=1)[0].rstrip()
    lines = [text[start:end] + (trailing if trailing.lstrip().startswith("#") else "")]
    while above and not beside.strip() and above[-1].lstrip().startswith("#"):
        lines.insert(0, above.pop().strip())
    return "\n".join(lines)


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
