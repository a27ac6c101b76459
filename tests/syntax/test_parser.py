"""The shape of the syntax tree, and recovery from errors."""

import pytest

from shapedsl.diagnostics import ModelError, Source
from shapedsl.syntax import parse, tree


def statements(text):
    parsed = parse(Source("m", text))
    assert parsed.errors == ()
    return parsed.statements


@pytest.mark.parametrize(
    ("text", "grouped"),
    [
        ("-a^2", "-(a^2)"),
        ("a^b**c", "a^(b^c)"),
        ("a + b * c", "a + (b * c)"),
        ("-q[1]'(x)^2", "-((((q[1])')(x))^2)"),
        ("A^2 * B | C where x <= 1", "(((A^2) * B) | C) where x <= 1"),
    ],
)
def test_precedence(text, grouped):
    assert statements(f"set S = {text}") == statements(f"set S = {grouped}")


def test_a_number_has_a_digit_after_its_point():
    (variable,) = statements("variable z[i in 1..3] in [.5, 1.5e1]")
    values = variable.indices[0].values
    assert (values.first.value, values.last.value) == (1, 3)
    assert [end.value for end in variable.bounds.items] == [0.5, 15]


def test_spans_cover_the_text_as_written():
    text = '\ufeffdata "a;#.csv" # c\r\n\tfit (a + b) / 2 ~ f(x,\r\n  z); größe: f >= 0 on K'
    data, fit, constraint = statements(text)
    assert data.path == "a;#.csv"
    assert (fit.span.line, fit.span.column, fit.response.text) == (2, 2, "(a + b) / 2")
    assert fit.prediction.text == "f(x, z)"
    assert (constraint.name.name, constraint.body.text) == ("größe", "f >= 0 on K")


def test_a_keyword_is_a_whole_word():
    parsed = parse(Source("m", "f >= 0 onK\nfitness >= once"))
    assert [type(node) for node in parsed.statements] == [tree.BrokenStmt, tree.ConstraintStmt]


def test_words_after_and_continue_a_shape():
    (constraint,) = statements("f increasing in x and lipschitz(2) in z and g convex and f >= 0")
    first, second, third = constraint.conditions
    assert [(w.word.name, w.along.name) for w in first.words] == [
        ("increasing", "x"),
        ("lipschitz", "z"),
    ]
    assert (second.subject.name, third.relations) == ("g", (">=",))


def test_an_unclosed_bracket_costs_one_statement():
    parsed = parse(Source("m", "param a = (1 +\nparam b = (2 +\n 3)\nf >= b"))
    assert [type(node) for node in parsed.statements] == [
        tree.BrokenStmt,
        tree.ParamDecl,
        tree.ConstraintStmt,
    ]
    assert parsed.statements[0].names == ("a",)


@pytest.mark.parametrize(
    ("text", "advice"), [("f >= –1", "minus"), ("2 · f >= 1", "product"), ("data „a“", "quotes")]
)
def test_a_typographic_sign_is_given_its_spelling(text, advice):
    (error,) = parse(Source("m", text)).errors
    assert advice in error.suggestion


def test_an_unclosed_curly_quote_costs_one_line():
    parsed = parse(Source("m", "data “a.csv (\nf >= 0"))
    assert [type(node) for node in parsed.statements] == [tree.BrokenStmt, tree.ConstraintStmt]
    assert [error.span.text for error in parsed.errors] == ["“"]


def test_a_date_is_a_count_of_days_and_never_a_subtraction():
    # 54 years, of which 13 are leap years, and then 31 + 28 days.
    assert statements("set S = [1969-12-31, 2024-02-29]")[0].region.items[1].value == 19782
    assert statements("param a in 1970-01-02..1970-01-04") == statements("param a in 1..3")
    assert statements("param a = 2024 - 1 - 1 + 1/2/3") == statements("param a = 2024 -1 -1+1/2/3")


@pytest.mark.parametrize(
    "text", ["2023-02-29", "2024-1-3", "2024-01", "2024/01/31", "1/2/2024", "31-01-2024"]
)
def test_what_only_looks_like_a_date_is_refused(text):
    (error,) = parse(Source("m", f"f({text}) == 0")).errors
    assert (error.code, error.span.text) == ("E108", text)


@pytest.mark.parametrize(
    ("name", "text"), [("t.CSV", "x,y\n1,2\n3,4"), ("m", '{\n"format": "shapedsl-fit",\n"a": 1}')]
)
def test_a_table_or_a_saved_fit_is_one_error(name, text):
    with pytest.raises(ModelError) as caught:
        parse(Source(name, text))
    assert [found.code for found in caught.value.diagnostics] == ["E109"]
