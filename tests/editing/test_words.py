"""The vocabulary, the Pygments lexer and the TextMate grammar agree with the language."""

import json
import random
import re
import tomllib

import pytest

from editors import build_grammar
from shapedsl import semantics
from shapedsl.diagnostics import ModelError, Source
from shapedsl.editing import vocabulary
from shapedsl.editing.lexemes import Role, read_statements
from shapedsl.semantics.builtins import BUILTINS, KERNEL_BUILTINS
from shapedsl.syntax.grammar import literal_terminals
from shapedsl.syntax.words import STATEMENT_WORDS
from shapedsl.tables.options import CELL_OPTIONS, LAYOUT_OPTIONS
from tests.editing.corpus import CHECKOUT, MODELS, TOUR, mutated

SCOPES = {
    Role.STATEMENT: "storage.type",
    Role.CLAUSE: "keyword.control",
    Role.SHAPE: "support.type",
    Role.LABEL: "entity.name.label",
    Role.NUMBER: "constant.numeric",
    Role.STRING: "string.quoted.double",
}


def test_the_vocabulary_has_the_words_of_the_grammar_and_the_checker():
    keywords = {text for text in literal_terminals() if text.isalpha()}
    assert {*vocabulary.STATEMENTS, *vocabulary.CLAUSES} == keywords
    assert set(vocabulary.STATEMENTS) == set(STATEMENT_WORDS)
    assert set(vocabulary.TABLE_OPTIONS) >= {*CELL_OPTIONS, *LAYOUT_OPTIONS}
    assert {*vocabulary.FUNCTIONS, *vocabulary.CONSTANTS} >= {*BUILTINS, *KERNEL_BUILTINS}


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("function f(x) kernel zzz; fit y ~ f(x)", vocabulary.KERNELS),
        ("function f(x) trend zzz; fit y ~ f(x)", vocabulary.TRENDS),
        ("fit y ~ f(x) loss zzz", vocabulary.LOSSES),
    ],
)
def test_the_vocabulary_has_the_choices_that_the_checker_lists(model, words):
    with pytest.raises(ModelError) as raised:
        semantics.check(Source("m", model))
    (found,) = raised.value.diagnostics
    listed = set(re.findall(r"`(\w+)", f"{found.message} {found.suggestion}")) - {"zzz"}
    assert len(listed) > 2
    assert listed <= set(words)


def test_the_lexer_loses_nothing_and_reads_words_by_their_place():
    pytest.importorskip("pygments", reason="the extra `editor` is not installed")
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    module, name = project["entry-points"]["pygments.lexers"]["shape"].split(":")
    lexer = getattr(pytest.importorskip(module), name)()

    def styles(text):
        return " ".join(kind[-1] for kind, piece in lexer.get_tokens(text) if piece.strip())

    assert styles("fit weight ~ w weight w loss gamma # c") == (
        "Declaration Name Operator Name Keyword Name Keyword Builtin Single"
    )
    assert "Error" not in styles(TOUR)
    rng = random.Random(3)
    for text in (mutated(TOUR, rng) for _ in range(10)):
        assert "".join(piece for *_, piece in lexer.get_tokens_unprocessed(text)) == text


def textmate_scopes(text, rules):
    """The scope that starts at each offset. The earliest match wins, then the first rule."""
    scopes, start = {}, 0
    for line in text.split("\n"):
        position = 0
        while found := [(m, rule) for rule in rules if (m := rule[0].search(line, position))]:
            match, (_, captures) = min(found, key=lambda pair: pair[0].start())
            scopes |= {start + match.start(int(n)): own["name"] for n, own in captures.items()}
            position = match.end()
        start += len(line) + 1
    return scopes


def test_the_textmate_grammar_is_current_and_agrees_with_the_scanner():
    folder = CHECKOUT / "editors" / "vscode"
    contributed = json.loads((folder / "package.json").read_bytes())["contributes"]
    assert json.loads((folder / contributed["languages"][0]["configuration"]).read_bytes())
    grammar = json.loads((folder / contributed["grammars"][0]["path"]).read_bytes())
    assert grammar == build_grammar.grammar(), "run `python editors/build_grammar.py`"
    rules = [(re.compile(rule["match"]), rule["captures"]) for rule in grammar["patterns"]]
    text = "\n".join([TOUR, *MODELS])
    scopes = textmate_scopes(text, rules)
    for lexeme in (lexeme for statement in read_statements(text) for lexeme in statement):
        scope = scopes.get(lexeme.start, "").removesuffix(".shape")
        assert (scope if scope in SCOPES.values() else None) == SCOPES.get(lexeme.role), lexeme
