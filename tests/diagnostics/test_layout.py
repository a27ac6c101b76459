import pytest

from shapedsl.diagnostics.layout import aligned, figure


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.0, "0"), (1.23456, "1.235"), (12346.0, "12350"), (1e-6, "1e-6"), (2.5e10, "2.5e10")],
)
def test_figures(value, text):
    assert figure(value) == text


def test_columns_align_under_wide_characters_and_empty_ones_vanish():
    assert aligned([("年齢", "", "1"), ("x", "", "2")], ("n", "gone", "v")) == [
        "n     v",
        "年齢  1",
        "x     2",
    ]
