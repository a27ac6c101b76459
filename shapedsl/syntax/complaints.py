"""What to tell the writer of a statement that does not parse."""

import unicodedata
from collections.abc import Sequence, Set
from itertools import pairwise

from shapedsl.diagnostics import Diagnostic, did_you_mean
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.syntax import codes
from shapedsl.syntax.grammar import literal_terminals
from shapedsl.syntax.tokens import Token
from shapedsl.syntax.words import FITTING_WORDS, STATEMENT_WORDS

_KINDS = {"NAME": "a name", "STRING": "a path in double quotes", "$END": "the end of the statement"}
_OPERATORS = {"+", "-", "*", "/", "^", "**", "|", ".", "where", "by"}
_RELATIONS = {"<=", ">=", "==", "!=", "<<", ">>", "<", ">"}
_STRAY_ADVICE = {
    "&": "join conditions with `and`",
    "\\": "a statement runs over several lines only inside brackets",
    "%": "a comment starts with `#`; put a column's name in backticks if it has signs in it",
    **dict.fromkeys("–—‐‑", "write a minus as `-`"),
    **dict.fromkeys("·⋅∗", "write a product with `*`"),
    **dict.fromkeys("≦≧", "write `<=` or `>=`"),
    **dict.fromkeys("”„«»‘", 'text goes in double quotes, as in "table.csv"'),
    "∈": "write `in` for an index or a range, and `on` for a region",
    "…": "write a range as in `1..5`",
}


def unclosed_bracket(token: Token) -> Diagnostic:
    closer = {"(": ")", "[": "]", "{": "}"}[token.text]
    message = f"this `{token.text}` is never closed"
    return Diagnostic(codes.UNCLOSED, message, token.span, f"add the missing `{closer}`")


def stray_character(token: Token) -> Diagnostic:
    if token.text in '"“`':
        what = "column name" if token.text == "`" else "text"
        return Diagnostic(codes.UNCLOSED, f"this {what} is not closed on its line", token.span)
    shown = f"`{token.text}`"
    if not token.text.isprintable():
        shown = f"U+{ord(token.text):04X} {unicodedata.name(token.text, '')}".rstrip()
    advice = _STRAY_ADVICE.get(token.text, "put a column's name in backticks if it has signs in it")
    message = f"the character {shown} has no meaning here"
    return Diagnostic(codes.STRAY_CHARACTER, message, token.span, advice)


def unexpected(tokens: Sequence[Token], position: int, accepted: Set[str]) -> Diagnostic:
    """The token at `position`, or the statement's end, is none of the `accepted` terminals."""
    literals = [text for text, terminal in literal_terminals().items() if terminal in accepted]
    expected = _expectation(accepted, literals)
    if position == len(tokens):
        message = f"the statement ends after `{tokens[-1].text}`; expected {expected}"
        return Diagnostic(codes.UNEXPECTED, message, tokens[-1].span, _example(tokens))
    token = tokens[position]
    if token.kind == "NAME" and (near := did_you_mean(token.text, filter(str.isalpha, literals))):
        message = f"`{token.text}` is not a word of this statement"
        return Diagnostic(codes.MISSPELT_WORD, message, token.span, near)
    shown = token.text if token.kind == "QUOTED" else f"`{token.text}`"
    advice = _advice(tokens, position, literals) or _example(tokens)
    return Diagnostic(codes.UNEXPECTED, f"expected {expected}, not {shown}", token.span, advice)


def _expectation(accepted: Set[str], literals: list[str]) -> str:
    if "NUMBER" in accepted:
        return "an expression"
    continues = "+" in literals
    hidden = _OPERATORS | _RELATIONS | ({"(", "["} if continues else set())
    options = ["an operator"] if continues else []
    options += [f"`{text}`" for text in sorted(literals) if text not in hidden]
    options += ["a comparison"] if "<=" in literals else []
    kinds = _KINDS | {"NAME": "a shape word"} if continues else _KINDS
    options += [description for kind, description in kinds.items() if kind in accepted]
    return " or ".join(filter(None, [", ".join(options[:-1]), *options[-1:]]))


def _advice(tokens: Sequence[Token], position: int, literals: list[str]) -> str | None:
    token, before = tokens[position], tokens[max(0, position - 1)]
    after = tokens[position + 1].text if position + 1 < len(tokens) else ""
    for first, second in pairwise(tokens[: position + 1]):
        touch = first.span.end == second.span.start
        if touch and first.kind == "NUMBER" and second.kind == "NAME":
            return f"write the product out: `{first.text} * {second.text}`"
    if token.text == "=" and position == 1 and after not in ("<", ">"):
        return f"write `param {before.text} = …` or `let {before.text} = …`; an equality is `==`"
    if token.text == "=" and "==" in literals:
        return f"write `{after}=`" if after in ("<", ">") else "an equality is written `==`"
    if token.text == "." and before.kind == "NUMBER":
        return f"a number has a digit after its point: `{before.text}.0`"
    if token.text == "~" and tokens[0].text not in FITTING_WORDS:
        return "start the statement with `fit`"
    if token.text == "|" and "-" in literals:
        return "an absolute value is written `abs(…)`"
    if token.text == "/" and before.text == "/":
        return "a comment starts with `#`"
    if token.kind == "PRIMES":
        return "text goes in double quotes"
    if token.text in (")", "]") and {")", "]"} & set(literals):
        return "brackets come in matching pairs; an interval is closed, as in `[0, 1]`"
    if position == 0 and token.kind == "SIGN":
        return "a statement runs over several lines only inside brackets"
    if position == 1 and token.text == ":":
        return f"`{before.text}` starts a statement, so it cannot name a constraint"
    if token.text in ("and", ",") and any(seen.text == "where" for seen in tokens[:position]):
        return "repeat `where` for each cut, as in `where x >= 0 where z >= 0`"
    if position > 1 and tokens[position - 2].text == "where" and before.kind == "NAME":
        return f"`where` takes a comparison; for a column of true and false, `{before.text} == 1`"
    in_formula = not {"loss", "weight", "ridge", "on"} & {seen.text for seen in tokens[:position]}
    if tokens[0].text == "interpolate" and token.text in ("loss", "weight", "ridge"):
        return f"`interpolate` meets every row exactly, so it takes no `{token.text}`; `fit` does"
    in_formula &= position > 1 and tokens[0].text in FITTING_WORDS
    if in_formula and before.kind == token.kind == "NAME":
        return f"a column's name with spaces goes in backticks, as in `{before.text} {token.text}`"
    if tokens[0].text in STATEMENT_WORDS:
        return None
    if before.text in SHAPE_WORDS and position > 1 and tokens[position - 2].text == ",":
        return "join shape words with `and`"
    if token.text == "," and after == "then":
        return "leave out the comma"
    if token.text in ("at", "then") and any(seen.text == "on" for seen in tokens[:position]):
        return f"`{token.text}` comes before `on`, as in `f convex then concave at mid on [0, 5]`"
    if before.text == "at" and position > 2:
        return "`at` names a place that the fit finds; for a known one, give each shape its `on`"
    if token.text in ("for", "over", "in") or (before.text == "in" and token.text in "[{"):
        return "a region follows `on`, as in `f increasing on [0, 1]`"
    if token.text in SHAPE_WORDS and before.text == "is":
        return "leave out `is`"
    if token.text in SHAPE_WORDS or (token.text == "," and after in SHAPE_WORDS):
        return "join shape words with `and`"
    if token.text in ("on", "penalty", "within", "and") and before.kind != "NAME":
        return "`on`, then `penalty` or `within`, close the statement and cover all of it"
    return None


def _example(tokens: Sequence[Token]) -> str:
    if tokens[0].text in STATEMENT_WORDS:
        return f"the statement looks like `{STATEMENT_WORDS[tokens[0].text]}`"
    return "a constraint looks like `f increasing` or `0 <= f <= 1 on [0, 5]`"
