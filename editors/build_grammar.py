"""Write the TextMate grammar from the language's vocabulary: `python editors/build_grammar.py`."""

import json
from collections.abc import Iterable
from pathlib import Path

from shapedsl.editing import vocabulary
from shapedsl.syntax.words import RESERVED_WORDS

TARGET = Path(__file__).parent / "vscode" / "syntaxes" / "shape.tmLanguage.json"

# A word that is followed by an operand takes the spaces after it. So the operand cannot match a
# rule that starts with _AFTER_OPERAND, and `weight` is a column in `fit weight ~ f(age)`.
_AFTER_OPERAND = r"(?<=[\w)\]}'′’\"”`])(?:[ \t]+|(?<!\w))"
_AT_START = r"(?:^|(?<=;))[ \t]*"
_SPACES = r"[ \t]*"
_NAME = r"[^\W\d]\w*"


def _any(words: Iterable[str]) -> str:
    return rf"\b({'|'.join(sorted(set(words)))})\b"


def _rule(pattern: str, *scopes: str) -> dict[str, object]:
    """Each scope names one group of the pattern."""
    captures = {str(group): {"name": f"{scope}.shape"} for group, scope in enumerate(scopes, 1)}
    return {"match": pattern, "captures": captures}


def grammar() -> dict[str, object]:
    statement, clause, builtin = "storage.type", "keyword.control", "support.function"
    choices = vocabulary.CHOICES | {"kernel": vocabulary.KERNELS}
    called = [*vocabulary.FUNCTIONS, *vocabulary.QUESTIONS, *vocabulary.KERNELS]
    rules = [
        _rule(r"(#.*)", "comment.line.number-sign"),
        _rule(r'("[^"]*"|“[^”]*”)', "string.quoted.double"),
        _rule(r"(`[^`]+`)", "variable.other.column"),
        _rule(rf"{_AT_START}(fit)[ \t]+(density)[ \t]+(?=[^\W\d])", statement, clause),
        _rule(
            rf"{_AT_START}(extrapolate)[ \t]+{_any(vocabulary.EXTRAPOLATIONS)}", statement, builtin
        ),
        _rule(_AT_START + _any(RESERVED_WORDS) + _SPACES, statement),
        _rule(rf"{_AT_START}{_any(vocabulary.STATEMENTS)}(?=[^;#]*~){_SPACES}", statement),
        _rule(rf"{_AT_START}(ask)[ \t]+(?={_NAME}{_SPACES}=(?!=))", statement),
        _rule(rf"{_AT_START}({_NAME})(?={_SPACES}:)", "entity.name.label"),
        *(
            _rule(rf"{_AFTER_OPERAND}({word})[ \t]+{_any(words)}", clause, builtin)
            for word, words in choices.items()
        ),
        _rule(rf"{_AFTER_OPERAND}(integer)\b", clause),
        _rule(_AFTER_OPERAND + _any(vocabulary.CLAUSES) + _SPACES, clause),
        _rule(rf"({_NAME})(?={_SPACES}=(?!=))", "variable.parameter"),
        _rule(_any(vocabulary.SHAPES), "support.type"),
        _rule(
            rf"{_any(called)}(?={_SPACES}\()",
            builtin,
        ),
        _rule(_any([*vocabulary.REGIONS, *vocabulary.CONSTANTS]), "support.constant"),
        _rule(rf"({_NAME})(?={_SPACES}\()", "entity.name.function"),
        _rule(rf"({_NAME})", "variable.other"),
        _rule(rf"(?<=[(,]){_SPACES}(\*)(?={_SPACES}[,)])", "variable.other.column"),
        _rule(r"(\.\.|[-+*/^|~=<>≤≥−×'′’]+)", "keyword.operator"),
        _rule(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?![0-9])", "constant.numeric"),
        _rule(r"((?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)", "constant.numeric"),
    ]
    return {
        "comment": "Written by editors/build_grammar.py.",
        "name": "shapedsl",
        "scopeName": "source.shape",
        "fileTypes": ["shape"],
        "patterns": rules,
    }


if __name__ == "__main__":
    text = json.dumps(grammar(), indent=2, ensure_ascii=False) + "\n"
    TARGET.write_text(text, encoding="utf-8", newline="\n")
