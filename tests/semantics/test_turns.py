"""How `then`, `at`, `unimodal` and `sigmoid` are read, and what is refused."""

import pytest

from shapedsl import semantics
from shapedsl.diagnostics import ModelError, Source
from shapedsl.model.turns import open_parts


def check(text):
    return semantics.check(Source("model", text))


def places(text):
    return [*map(str, open_parts(check(text).constraints))]


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("f unimodal in x at m", "f increasing then decreasing in x at m"),
        ("f unimodal at m in x", "f increasing in x then decreasing in x at m"),
        ("f sigmoid in z at m", "f increasing in z and convex then concave in z at m"),
    ],
)
def test_spellings_that_mean_the_same(short, long):
    first, second = (check(f"fit y ~ f(x, z); {own}") for own in (short, long))
    assert first.constraints == second.constraints


def test_places_are_named_and_indexed():
    assert places("fit y ~ f(x); f unimodal on [0, 1]; f unimodal on [2, 3]; f sigmoid") == [
        "peak(f)",
        "peak2(f)",
        "inflection(f)",
    ]
    family = "function q[t in 1..2](x); fit y ~ q[t](x); fit y ~ f(x);"
    assert places(family + "f sigmoid at b and q unimodal at a") == ["b", "a[1]", "a[2]"]
    assert places("fit y ~ f(x) + factor(k, levels = [1, 2]); predicted unimodal at m") == ["m"]


@pytest.mark.parametrize("word", ["then", "at", "unimodal", "sigmoid"])
def test_the_new_words_are_still_names(word):
    for text in (
        f"fit {word} ~ f({word}2) + linear({word}) weight {word}",
        f"fit y ~ {word}(x); {word} increasing and {word}(0) >= 0 and {word} concave",
        f"param {word} = 2; fit y ~ f(x); {word}: f increasing and f <= {word} on [0, {word}]",
        f"fit y ~ f({word}, z); f increasing in {word} and concave in z, {word}",
    ):
        assert not places(text)
    assert places(f"fit y ~ f(x); f unimodal at {word}; ask a = f({word})") == [word]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("f increasing at m", "`increasing` has none"),
        ("f unimodal at 3", "expected a name"),
        ("f unimodal then convex", "has a change of its own"),
        ("f increasing then increasing", "two different shapes"),
        ("f increasing and then decreasing", "joins two shapes by itself"),
        ("f convex then concave then convex", "only one unknown place"),
        ("f unimodal on rows", "one interval, or one box"),
        ("f unimodal on [0, 1] | [2, 3]", "one interval, or one box"),
        ("f unimodal at m; f(m) <= 1", "a constraint cannot read it"),
        ("f unimodal at f", "already the name"),
        ("f unimodal at m; ask m = argmax(f)", "already the name"),
        ("fit w ~ g(x, z); g unimodal", "along one argument"),
        ("fit w ~ g(x, z); g increasing in x then decreasing in z", "the same argument"),
        ("fit w ~ g(z); f unimodal at m; g unimodal at m", "along another argument"),
        ("function g(x, z) kernel gaussian; fit w ~ g(x, z); g unimodal in x", "no room"),
    ],
)
def test_a_refusal_has_its_cause_and_a_way_out(text, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        check(f"fit y ~ f(x); {text}")
    (found,) = caught.value.diagnostics
    assert found.suggestion


def test_a_link_keeps_a_peak_but_not_an_inflection():
    head = "fit y ~ f(x) loss logistic; predicted "
    assert places(head + "unimodal") == ["peak(predicted)"]
    for words in ("sigmoid", "increasing then concave"):
        with pytest.raises(ModelError, match="a link does not keep"):
            check(head + words)
