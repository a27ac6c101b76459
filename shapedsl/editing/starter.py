"""A first model for a table: one column, as a sum of terms in those that best explain it."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic, printable
from shapedsl.editing import codes, evidence
from shapedsl.editing.candidates import Candidates, find_candidates
from shapedsl.editing.vocabulary import column_text
from shapedsl.embedding.spelling import number, string
from shapedsl.model.checked import TableOption
from shapedsl.model.formulas import Array
from shapedsl.tables import Table

_MAX_INPUTS, _MAX_FACTORS = 3, 2
_MIN_ROWS = 3
_ROWS_PER_INPUT = 10
# A further input must explain this share of the variance that the others leave.
_MIN_GAIN = 0.02
# Over the rows: about two standard deviations of what four pieces of pure noise would gain.
_GAIN_BY_CHANCE = 6
_NAMES_SHOWN = 30
_WIDTH = 100
_LOSS_ADVICE = "# The response is 0 or 1: add `loss logistic` to fit a probability."


@dataclass(frozen=True)
class Starter:
    """A first model's text, with its one line to check and the cells that cost it a column."""

    text: str
    fit: str
    faults: Sequence[Diagnostic]


def starter_model(
    table: Table, path: str, response: str | None = None, options: Sequence[TableOption] = ()
) -> Starter:
    """`path` and `options` are the table's, as the model is to write them."""
    found = find_candidates(table)
    response = _response(table, found, response)
    columns = {name: [values] for name, values in found.numbers.items()} | found.categories
    inputs, factors = _best(columns, response, found)
    if not inputs:
        raise _no_starter(table, found)
    functions = [*islice(_function_names(table.names), len(inputs))]
    terms = [
        f"{term}({column_text(name, functions)})"
        for term, name in zip(
            [*functions, *["factor"] * len(factors)], inputs + factors, strict=True
        )
    ]
    is_labelled = response in found.categories
    fit = f"fit {column_text(response, functions)} ~ {' + '.join(terms)}"
    fit += " loss logistic" * is_labelled
    *values, outcome = _complete_rows(columns, [*inputs, *factors, response])
    settings = ", ".join(f"{option.name} = {_value_text(option.value)}" for option in options)
    lines = [
        "# A starter model: the column to predict is left of `~`, and its inputs are right of it.",
        f"data {string(path)}" + f" ({settings})" * bool(options),
        fit,
        *[_LOSS_ADVICE] * (not is_labelled and set(np.unique(outcome)) == {0, 1}),
        "",
        *_shape_advice(functions, evidence.shapes(values, outcome)[: len(inputs)]),
    ]
    used = (response, *inputs, *factors)
    unused = {
        "other numeric columns": [name for name in found.numbers if name not in used],
        "categories, for `factor`": [name for name in found.categories if name not in used],
    } | found.unused
    notes = [_comment(f"Not used ({why}): {_listed(n)}") for why, n in unused.items() if n]
    lines += [*[""] * bool(notes), *chain(*notes)]
    return Starter("\n".join(lines) + "\n", fit, found.faults)


def _response(table: Table, found: Candidates, asked: str | None) -> str:
    if asked is None:
        measured = [name for name in found.numbers if not table.holds_dates(name)]
        if not found.numbers:
            raise _no_starter(table, found)
        return (measured or [*found.numbers])[-1]
    table.require(asked)
    (name,) = table.names.matches(asked)
    if name in found.numbers or len(found.categories.get(name, ())) == 1:
        return name
    table.numbers([name])  # Its bad cell says more than a refusal could.
    why = next(why for why, names in found.unused.items() if name in names)
    raise DataError(Diagnostic(codes.NO_STARTER, f"`{name}` cannot be the response ({why})"))


def _no_starter(table: Table, found: Candidates) -> DataError:
    message = f"{table.label} has no two numeric columns that vary over {_MIN_ROWS} shared rows"
    unused = found.unused | {"categories": [*found.categories]}
    advice = "; ".join(f"{why}: {_listed(names)}" for why, names in unused.items() if names)
    # A stray cell or a row of units is often all that is wrong.
    return DataError(
        Diagnostic(codes.NO_STARTER, message, None, advice or None), *found.faults[-1:]
    )


def _best(
    columns: Mapping[str, Sequence[Array]], response: str, found: Candidates
) -> tuple[list[str], list[str]]:
    """Inputs and factors, chosen one at a time by the variance that they explain."""
    inputs: list[str] = []
    factors: list[str] = []
    reached = -np.inf
    least = max(_MIN_GAIN, _GAIN_BY_CHANCE / len(columns[response][0]))
    while True:
        offered = [*found.numbers] * (len(inputs) < _MAX_INPUTS)
        offered += [*found.categories] * (bool(inputs) and len(factors) < _MAX_FACTORS)
        shares = {
            name: _explained(columns, [*inputs, *factors, name], response)
            for name in offered
            if name not in (response, *inputs, *factors)
        }
        best = max(shares, key=shares.__getitem__, default=None)
        gain = least * max(1 - reached, 0.01) if inputs else 0.0
        if best is None or shares[best] <= reached + gain:
            return [n for n in columns if n in inputs], [n for n in columns if n in factors]
        (inputs if best in found.numbers else factors).append(best)
        reached = shares[best]


def _explained(
    columns: Mapping[str, Sequence[Array]], names: Sequence[str], response: str
) -> float:
    """Minus infinity if the rows that these columns share are too few or too alike."""
    *inputs, outcome = rows = _complete_rows(columns, [*names, response])
    is_enough = len(outcome) >= (_ROWS_PER_INPUT * len(inputs) if len(names) > 1 else _MIN_ROWS)
    if is_enough and all(values.min() < values.max() for values in rows):
        return evidence.explained(inputs, outcome)
    return -np.inf


def _complete_rows(columns: Mapping[str, Sequence[Array]], names: Sequence[str]) -> list[Array]:
    arrays = [values for name in names for values in columns[name]]
    kept = ~np.isnan(arrays).any(axis=0)
    return [values[kept] for values in arrays]


def _value_text(value: str | float) -> str:
    return string(value) if isinstance(value, str) else number(value)


def _function_names(taken: Sequence[str]) -> Iterator[str]:
    return (name for name in chain("fgh", (f"f{n}" for n in count(1))) if name not in taken)


def _shape_advice(functions: Sequence[str], shapes: Sequence[Sequence[str]]) -> list[str]:
    shown = [
        f"# {name} {' and '.join(words)}"
        for name, words in zip(functions, shapes, strict=True)
        if words
    ]
    if shown:
        return ["# The data suggest these shapes. Uncomment those that you know to hold.", *shown]
    return [
        f"# The data show no clear shape. State any that you know: `{functions[0]} increasing`."
    ]


def _listed(names: Sequence[str]) -> str:
    shown = [column_text(name, ()) or ascii(name) for name in names[:_NAMES_SHOWN]]
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, initial_indent="# ", subsequent_indent="#   ")
