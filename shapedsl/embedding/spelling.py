"""Python values as pieces of model text. No piece can end its statement or start another."""

import datetime
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from shapedsl.embedding.codes import unwritable, wrong_operand
from shapedsl.model.printing import number_text
from shapedsl.syntax.words import RESERVED_WORDS, statement_word

_WORD = r"[^\W\d][\w\u0300-\u036f\u0900-\u0e7f]*"
_QUOTED = r'"[^"\r\n]*"|“[^”\r\n]*”|`[^`\r\n]+`'
_TOKEN = re.compile(f"{_QUOTED}|{_WORD}|.", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# Words that mean something other than a column in some place, though nothing declares them.
_MEANINGFUL = {"density", "pi", "inf", "auto", "identity", "predicted", "K", "rows"}


def number(value: object) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise wrong_operand("a number", value)
    try:
        rounded = float(value)
    except OverflowError:
        rounded = math.inf
    if not math.isfinite(rounded):
        raise unwritable(f"a model's numbers must be finite, and this one is {rounded}")
    return number_text(rounded)


def name(value: object) -> str:
    """A name that a model may declare."""
    word = _text(value, "a name")
    if not re.fullmatch(_WORD, word):
        advice = "a name is letters, digits and underscores, and does not start with a digit"
        raise unwritable(f"{word!r} is not a name", advice)
    if word in RESERVED_WORDS:
        raise unwritable(f"`{word}` starts a statement, so it cannot be declared as a name")
    return word


def column(value: object) -> str:
    label = _text(value, "a column's name")
    if not re.fullmatch(r"[^`\r\n]+", label):
        advice = "a column's name is not empty, and has no backtick or line break"
        raise unwritable(f"{label!r} cannot name a column", advice)
    return f"`{label}`"


def argument(value: object) -> str:
    label = _text(value, "an argument's name")
    return label if re.fullmatch(_WORD, label) and label not in RESERVED_WORDS else column(label)


def string(value: object) -> str:
    text = _text(value, "text")
    if re.search(r'["\r\n]', text):
        raise unwritable(f"{text!r} cannot be written in a model: it has a quote or a line break")
    return f'"{text}"'


def fragment(value: object, what: str) -> str:
    """Model text that stays within one statement."""
    text = _text(value, f"{what} as text").strip()
    expected: list[str] = []
    for token in _TOKEN.findall(text):
        if token in _CLOSERS:
            expected.append(_CLOSERS[token])
        elif expected and token == expected[-1]:
            expected.pop()
        elif len(token) == 1 and token in ';#\r\n"“`)]}':
            raise unwritable(f"{token!r} cannot stand here in {what}: {text!r}")
    if expected or not text:
        raise unwritable(f"{what} is incomplete: {text!r}")
    return text


def constraint(value: object) -> str:
    text = fragment(value, "a constraint")
    if word := statement_word([*filter(str.strip, _TOKEN.findall(text))]):
        raise unwritable(f"{text!r} is a `{word}` statement, not a constraint")
    return text


def listed(values: object, spell: Callable[[object], str]) -> str:
    """The items with commas between them. A set is sorted, so that the text is reproducible."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise wrong_operand("a list", values)
    items = list(values)
    if isinstance(values, set | frozenset):
        try:
            items.sort()
        except TypeError:
            items.sort(key=spell)
    if not items:
        raise unwritable("a list in a model cannot be empty")
    return ", ".join(map(spell, items))


def table_options(options: Mapping[str, object]) -> str:
    """As they stand between the parentheses of a `data` statement."""

    def spelt(value: object) -> str:
        if isinstance(value, list | tuple | set | frozenset):
            return f"[{listed(value, spelt)}]"
        return string(str(value)) if isinstance(value, str | datetime.date) else number(value)

    return ", ".join(f"{name(key)} = {spelt(value)}" for key, value in options.items())


def without_needless_backticks(text: str, context: str) -> str:
    """Unquote each column that nothing in the text or its context could be mistaken for."""
    taken = {*RESERVED_WORDS, *_MEANINGFUL, *_TOKEN.findall(f"{context}\n{text}")}

    def respell(match: re.Match[str]) -> str:
        token = match[0]
        word = token[1:-1]
        if not (token.startswith("`") and re.fullmatch(_WORD, word)):
            return token
        neighbours = text[match.start() - 1 : match.start()] + text[match.end() : match.end() + 1]
        is_ambiguous = word in taken or re.sub(r"^d[0-9]*", "", word) in taken
        return token if is_ambiguous or re.search(r"[\w`]", neighbours) else word

    return _TOKEN.sub(respell, text)


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise wrong_operand(what, value)
    return str(value)
