"""What may be typed at the cursor."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from shapedsl.editing import vocabulary
from shapedsl.editing.document import Document
from shapedsl.editing.lexemes import FILLER, LINE_BREAK, Lexeme, Role, Statement, callee
from shapedsl.editing.vocabulary import Word
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.syntax.words import DECLARING_WORDS

# The last match in the start of a line is the piece that is being typed.
_PIECE = re.compile(r'#.*|"[^"]*"?|“[^”]*”?|`[^`]*`?|[\w\u0300-\u036f\u0900-\u0e7f]+|.')
_SIDES = [word for word, entry in SHAPE_WORDS.items() if entry.may_be_side]
_CLAUSES_OF = {
    "function": ("kernel", "trend", "coupling", "interactions"),
    "variable": ("integer", "in"),
    "fit": ("loss", "weight", "ridge", "missing"),
    "trajectory": ("on", "control"),
}
_VALUE_KINDS = ("function", "let", "state", "control", "variable", "param", "index", "data")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".ods", ".parquet")


@dataclass(frozen=True)
class Offer:
    """A completion. `kind` is that of its symbol, or another that the server has an icon for."""

    text: str
    kind: str
    word: Word | None = None


_STAR = Offer("*", "column", vocabulary.STAR)


def complete(document: Document, offset: int) -> tuple[int, int, list[Offer]]:
    """The offers, best first, after the start and end of the text that one would replace."""
    line = LINE_BREAK.split(document.text[:offset])[-1]
    piece = ["", *_PIECE.findall(line)][-1]
    is_open = piece[:1] in ('"', "`") and piece.count(piece[0]) == 1
    if not is_open and not re.match(r"[^\W\d]", piece):
        if re.match(r'[#"“`\d]', piece):
            return offset, offset, []
        piece = ""
    start = offset - len(piece)
    statement, before = _statement_at(document, start)
    cursor = _Cursor(document, statement, before)
    if piece.startswith('"'):
        folder, slash, name = piece[1:].rpartition("/")
        is_path = before is not None and before.clause == "data" and before.open_after is None
        return offset - len(name), offset, [*cursor.files(folder + slash)] if is_path else []
    if piece.startswith("`"):
        closed = re.compile(r"[^`\r\n,~]*`").match(document.text, offset)
        quoted = [Offer(f"`{offer.text.strip('`')}`", "column") for offer in cursor.columns()]
        return start, closed.end() if closed else offset, quoted
    unique: dict[str, Offer] = {}
    for offer in cursor.offers():
        unique.setdefault(offer.text, offer)
    return start, offset, [*unique.values()]


def _statement_at(document: Document, offset: int) -> tuple[Statement, Lexeme | None]:
    """The statement that text at this place would join, and the lexeme that it would follow."""
    statement = next((s for s in reversed(document.statements) if s[0].end <= offset), ())
    before = next((lexeme for lexeme in reversed(statement) if lexeme.end <= offset), None)
    if before and before is statement[-1] and FILLER.search(document.text, before.end, offset):
        return (), None
    return statement, before


def _words(words: Mapping[str, Word], kind: str, only: Iterable[str] | None = None) -> list[Offer]:
    return [Offer(text, kind, words[text]) for text in (words if only is None else only)]


@dataclass(frozen=True)
class _Cursor:
    """A place in a statement, after the lexeme `before`."""

    document: Document
    statement: Statement
    before: Lexeme | None

    def offers(self) -> list[Offer]:
        before = self.before
        if before is None:
            return [*_words(vocabulary.STATEMENTS, "keyword"), *self._subjects()]
        if before.text == ":":
            return self._subjects()
        if before.text == ".":
            return [*self.columns()]
        if before.ends_operand:
            return self._after_operand(before)
        if choices := before.choices_after:
            own = self._declared("kernel") if choices is vocabulary.KERNELS else []
            return [*own, *_words(choices, "builtin")]
        if before.role is Role.STATEMENT and before.text in (*DECLARING_WORDS, "ask"):
            return []
        if before.role is Role.CLAUSE and before.text in ("then", "at"):
            return _words(vocabulary.SHAPES, "keyword", _SIDES * (before.text == "then"))
        if before.clause == "data":
            return _settings(vocabulary.TABLE_OPTIONS) if before.text in ("(", ",") else []
        if before.clause == "function" and before.open_after:
            return [*self._declared("index"), *self.columns(), *[_STAR] * (before.text == "(")]
        if before.clause == "in" and before.text in ("in", ",") and self._is_constraint:
            return self._arguments()
        if before.clause in ("on", "set") and before.open_after is None:
            return [*self._declared("set"), *_words(vocabulary.REGIONS, "builtin")]
        asked = [*_words(vocabulary.QUESTIONS, "builtin"), *self._declared("place")]
        asked *= before.clause == "ask"
        return [*self._particular(before), *self._values(), *asked]

    def columns(self) -> Iterator[Offer]:
        dot = self.before if self.before and self.before.text == "." else None
        named = dot.before.text if dot and dot.before else None
        by_table = self.document.columns.names
        counts = Counter(name for names in by_table.values() for name in names)
        for table, names in by_table.items():
            for name in names if named in (None, table) else ():
                is_shared = counts[name] > 1
                if text := vocabulary.column_text(name, self.document.symbols.declared):
                    is_prefixed = (
                        is_shared and not named and table in self.document.symbols.declared
                    )
                    yield Offer(f"{table}.{text}" if is_prefixed else text, "column")

    def files(self, folder: str) -> Iterator[Offer]:
        if self.document.folder is None:
            return
        try:
            for path in sorted((self.document.folder / folder).iterdir()):
                is_table = path.suffix.lower() in _TABLE_SUFFIXES
                if not path.name.startswith(".") and (is_table or path.is_dir()):
                    yield Offer(path.name + "/" * path.is_dir(), "file")
        except (OSError, ValueError):
            return  # A folder that is half typed has nothing to offer.

    @property
    def _is_constraint(self) -> bool:
        return self.statement[0].role is not Role.STATEMENT

    def _after_operand(self, before: Lexeme) -> list[Offer]:
        if before.open_after:
            is_index = before.clause in ("function", "variable") and before.open_after.text == "["
            return _words(vocabulary.CLAUSES, "keyword", ["in"] * is_index)
        words = ["where"] * (before.clause in ("on", "where", "set"))
        written = {
            lexeme.text
            for lexeme in self.statement
            if lexeme.role is Role.CLAUSE and not lexeme.opener
        }
        if not self._is_constraint:
            word = self.statement[0].text
            words += ["in"] * (word == "param" and before is self.statement[1])
            own = ("on", "weight", "ridge") if "density" in written else _CLAUSES_OF.get(word, ())
            words += [clause for clause in own if clause not in written]
        elif before.clause in ("on", "where"):
            words += ["penalty", "within"]
        elif before.clause not in ("penalty", "within"):
            if not self._has_condition(before):
                return _words(vocabulary.SHAPES, "keyword")
            if before.role is Role.SHAPE:
                entry, is_second = SHAPE_WORDS.get(before.text), before.clause == "then"
                words += ["in", *["then"] * (before.text in _SIDES and not is_second)]
                words += ["at"] * bool(is_second or (entry and entry.turn))
            words += ["and", "on", "penalty", "within"]
        return _words(vocabulary.CLAUSES, "keyword", words)

    @staticmethod
    def _has_condition(last: Lexeme) -> bool:
        """Whether a shape word or a comparison stands since the last `and`."""
        lexeme: Lexeme | None = last
        while lexeme and not (lexeme.role is Role.CLAUSE and lexeme.text == "and"):
            if lexeme.role is Role.SHAPE or lexeme.text[0] in "<>=≤≥":
                return True
            lexeme = lexeme.before
        return False

    def _particular(self, before: Lexeme) -> list[Offer]:
        """What this place takes besides a value."""
        if before.role is Role.CLAUSE and before.text == "and":
            return _words(vocabulary.SHAPES, "keyword")
        if before.role is Role.STATEMENT and before.text == "fit":
            return [*self.columns(), *_words(vocabulary.CLAUSES, "keyword", ["density"])]
        name = callee(before) or ""
        if before.text not in ("(", ","):
            return []
        if name == "factor" and before.text == ",":
            orders = _words(vocabulary.SHAPES, "keyword", ["increasing", "decreasing"])
            return [*orders, *_settings(["levels"])]
        if name == "integral" and before.text == ",":
            return [*self._declared("set"), *_words(vocabulary.REGIONS, "builtin", ["K"])]
        if before.clause == "kernel" and name in vocabulary.KERNELS:
            own_settings = re.findall(r"\w+", vocabulary.KERNELS[name].usage)[1:]
            return _settings([*own_settings, *["of"] * (name != "spline")])
        if before.clause == "kernel" and (own := self.document.symbols.declared.get(name)):
            return _settings([*(lexeme.name for lexeme in own.arguments[2:]), "of"])
        takes_star = name not in vocabulary.FUNCTIONS
        return [*self.columns(), *[_STAR] * takes_star] if before.clause == "fit" else []

    def _values(self) -> list[Offer]:
        words = (
            word for word in vocabulary.CONSTANTS if word != "predicted" or self._is_constraint
        )
        constants = _words(vocabulary.CONSTANTS, "builtin", words)
        return [*self._arguments(), *self._unknowns(), *self.columns(), *constants]

    def _subjects(self) -> list[Offer]:
        """What a constraint may start with."""
        return [*self._unknowns(), *_words(vocabulary.CONSTANTS, "builtin", ["predicted"])]

    def _unknowns(self) -> list[Offer]:
        symbols = self.document.symbols
        scalar = [name for name, own in symbols.functions.items() if len(own.arguments) == 1]
        spellings = [prefix + name for name in scalar for prefix in ("d", "d2")]
        derivatives = [Offer(text, "derivative") for text in spellings]
        builtins = _words(vocabulary.FUNCTIONS, "builtin")
        return [*self._declared(*_VALUE_KINDS), *derivatives, *builtins]

    def _arguments(self) -> list[Offer]:
        """A `*` stands for the columns that its fit does not name."""
        arguments = self.document.symbols.arguments(self.statement)
        offers = [Offer(own.lexeme.text, "argument") for own in arguments.values()]
        if _STAR.text in arguments:
            fits = (s for s in self.document.statements if s[0].clause == "fit")
            fits = (s for s in fits if any(lexeme.role is Role.STAR for lexeme in s))
            named = {lexeme.name for own in fits for lexeme in own if not lexeme.is_applied}
            offers += [own for own in self.columns() if own.text.strip("`") not in named]
        return [offer for offer in offers if offer.text != _STAR.text]

    def _declared(self, *kinds: str) -> list[Offer]:
        symbols = self.document.symbols.declared.values()
        return [Offer(symbol.name, symbol.kind) for symbol in symbols if symbol.kind in kinds]


def _settings(names: Iterable[str]) -> list[Offer]:
    return [Offer(f"{name} = ", "setting", vocabulary.SETTINGS.get(name)) for name in names]
