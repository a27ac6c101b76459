"""A first model for a table: one column, as a wide function of the others or a sum of a few."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import TypeAlias

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic, printable
from shapedsl.editing import codes, evidence
from shapedsl.editing.candidates import Candidates, find_candidates
from shapedsl.editing.vocabulary import column_text
from shapedsl.embedding.spelling import string, table_options
from shapedsl.model.checked import TableOption
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import MOST_SPLINE_ARGUMENTS
from shapedsl.semantics.limits import MAX_ARGUMENTS
from shapedsl.tables import Table

# The columns that a model reads, its `fit` statement, and the lines that follow that.
_Draft: TypeAlias = tuple[list[str], str, list[str]]

_MIN_ROWS = 3
_ROWS_PER_INPUT = 10
# A further input must explain this share of the variance that the others leave.
_MIN_GAIN = 0.02
# Over the rows: about two standard deviations of what four pieces of pure noise would gain.
_GAIN_BY_CHANCE = 6
_NAMES_SHOWN = 30
_WIDTH = 100
# A wide table's shapes are looked for in at most about so many rows.
_ROWS_SEEN = 5000


@dataclass(frozen=True)
class Starter:
    """A first model's text, with its `fit` on one line and the cells that cost it a column."""

    text: str
    fit: str
    faults: Sequence[Diagnostic]


def starter_model(
    table: Table, path: str, response: str | None = None, options: Sequence[TableOption] = ()
) -> Starter:
    """`path` and `options` are the table's, as the model is to write them."""
    found = find_candidates(table)
    response = _response(table, found, response)
    usable = found.numbers | found.categories
    columns = {name: usable[name] for name in table.names if name in usable}
    kept = ~np.isnan(outcome := columns[response])
    inputs = {
        name: values[kept]
        for name, values in columns.items()
        if name != response and len(np.unique(values[kept])) > 1
    }
    if not inputs or kept.sum() < _MIN_ROWS:
        raise _no_starter(table, found)
    is_wide = len(inputs) > MOST_SPLINE_ARGUMENTS or any(
        name in found.categories or np.isnan(values).any() for name, values in inputs.items()
    )
    used, fit, advice = (_wide if is_wide else _narrow)(
        table, found, response, inputs, outcome[kept]
    )
    given = {own.name: [o.value for o in options if o.name == own.name] for own in options}
    settings = table_options({name: own if own[1:] else own[0] for name, own in given.items()})
    lines = [
        "# A starter model: the column to predict is left of `~`, and its inputs are right of it.",
        f"data {string(path)}" + f" ({settings})" * bool(options),
        fit,
        *advice,
    ]
    others = [name for name in columns if name not in (response, *used)]
    unused = {"they explain little": others} | found.unused
    notes = [_comment(f"Not used ({why}): {_listed(n)}") for why, n in unused.items() if n]
    lines += [*[""] * bool(notes), *chain(*notes)]
    return Starter("\n".join(lines) + "\n", re.sub(r"(?s)\n.*\n", "…", fit), found.faults)


def _narrow(
    table: Table, found: Candidates, response: str, inputs: Mapping[str, Array], outcome: Array
) -> _Draft:
    """A function of each input that adds to what the others explain."""
    used = _best(inputs, outcome)
    functions = [*islice(_function_names(table.names), len(used))]
    terms = (f"{f}({column_text(x, functions)})" for f, x in zip(functions, used, strict=True))
    fit, notes = f"fit {column_text(response, functions)} ~ {' + '.join(terms)}", []
    if response in found.categories:
        fit += " loss logistic"
    elif loss := evidence.loss(outcome):
        notes.append(f"# The response looks like {loss[1]}: if so, add `loss {loss[0]}`.")
    shapes = zip(functions, evidence.shapes([inputs[name] for name in used], outcome), strict=True)
    shown = [f"{name} {' and '.join(words)}" for name, words in shapes if words]
    return used, fit, [*notes, "", *_shape_advice(shown, f"{functions[0]} increasing")]


def _wide(
    table: Table, found: Candidates, response: str, inputs: Mapping[str, Array], outcome: Array
) -> _Draft:
    """One function of all the inputs, or of as many as it can take that explain the most."""
    f, loss = next(_function_names(table.names)), evidence.loss(outcome)
    texts = {name: str(column_text(name, [f])) for name in (response, *inputs)}
    is_counted = loss and loss[0] in ("poisson", "negbin") and len(inputs) > 1
    exposures = (n for n in inputs if n.lower() == "exposure" and n in found.numbers)
    offset = [name for name in exposures if is_counted and (inputs[name] > 0).all()][:1]
    step = max(1, len(outcome) // _ROWS_SEEN)
    seen = {n: np.nan_to_num(x[::step], nan=np.nanmedian(x)) for n, x in inputs.items()}
    used = [name for name in inputs if name not in offset]
    if len(used) > MAX_ARGUMENTS:
        ranked = sorted(used, key=lambda name: -evidence.explained([seen[name]], outcome[::step]))
        used = [name for name in used if name in ranked[:MAX_ARGUMENTS]]
    is_all = len(used) + len(offset) + 1 == len(table.header)
    rows = ["*"] if is_all else _in_rows([texts[name] for name in used])
    listed = "\n    " + ",\n    ".join(rows) + "\n" if rows[1:] else rows[0]
    fit = f"fit {texts[response]} ~ {f}({listed})" + "".join(f" + log({texts[n]})" for n in offset)
    fit += f" loss {loss[0]}" if loss else ""
    numeric = [name for name in used if name in found.numbers]
    # A function of a few numbers would otherwise be a spline, which drops rows with gaps.
    is_few = not is_all and len(numeric) == len(used) <= MOST_SPLINE_ARGUMENTS
    fit += " missing keep" * (is_few and any(np.isnan(inputs[name]).any() for name in used))
    shapes = evidence.shapes([seen[name] for name in numeric], outcome[::step]) if numeric else []
    shown = [
        f"{f} {word} in {row}"
        for word in ("increasing", "decreasing")
        for row in _in_rows(
            [texts[n] for n, own in zip(numeric, shapes, strict=True) if word in own]
        )
    ]
    notes = [f"# The response looks like {loss[1]}, and the loss is for those."] if loss else []
    advice = (
        ["", *_shape_advice(shown, f"{f} increasing in {texts[numeric[0]]}")] if numeric else []
    )
    return [*used, *offset], fit, [*notes, *advice]


def _response(table: Table, found: Candidates, asked: str | None) -> str:
    binary = [name for name in found.categories if len(table.labels(name).values) == 2]
    if asked is None:
        measured = [name for name in found.numbers if not table.holds_dates(name)]
        if not (offered := measured or binary or [*found.numbers]):
            raise _no_starter(table, found)
        return offered[-1]
    table.require(asked)
    (name,) = table.names.matches(asked)
    if name in found.numbers or name in binary:
        return name
    if name not in found.categories:
        table.numbers([name])  # Its bad cell says more than a refusal could.
    why = next(
        (why for why, names in found.unused.items() if name in names), "it has more than two labels"
    )
    raise DataError(Diagnostic(codes.NO_STARTER, f"`{name}` cannot be the response ({why})"))


def _no_starter(table: Table, found: Candidates) -> DataError:
    message = f"{table.label} has no response and input that vary over {_MIN_ROWS} shared rows"
    unused = found.unused | {"categories": [*found.categories]}
    advice = "; ".join(f"{why}: {_listed(names)}" for why, names in unused.items() if names)
    # A stray cell or a row of units is often all that is wrong.
    return DataError(
        Diagnostic(codes.NO_STARTER, message, None, advice or None), *found.faults[-1:]
    )


def _best(inputs: Mapping[str, Array], outcome: Array) -> list[str]:
    """Chosen one at a time by the variance that they explain, while the rows are enough."""
    chosen: list[str] = []
    reached, least = -np.inf, max(_MIN_GAIN, _GAIN_BY_CHANCE / len(outcome))
    while len(chosen) < min(len(inputs), max(1, len(outcome) // _ROWS_PER_INPUT)):
        shares = {
            name: evidence.explained([inputs[own] for own in (*chosen, name)], outcome)
            for name in inputs
            if name not in chosen
        }
        best = max(shares, key=shares.__getitem__)
        if chosen and shares[best] <= reached + least * max(1 - reached, 0.01):
            break
        chosen.append(best)
        reached = shares[best]
    return [name for name in inputs if name in chosen]


def _in_rows(items: Sequence[str]) -> list[str]:
    """With commas between them, in rows that leave room on a line."""
    rows: list[str] = []
    for item in items:
        if rows and len(rows[-1]) + len(item) < _WIDTH - 25:
            rows[-1] += f", {item}"
        else:
            rows.append(item)
    return rows


def _function_names(taken: Sequence[str]) -> Iterator[str]:
    return (name for name in chain("fgh", (f"f{n}" for n in count(1))) if name not in taken)


def _shape_advice(shown: Sequence[str], example: str) -> list[str]:
    if shown:
        head = "# The data suggest these shapes. Uncomment those that you know to hold."
        return [head, *(f"# {line}" for line in shown)]
    return [f"# The data show no clear shape. State any that you know: `{example}`."]


def _listed(names: Sequence[str]) -> str:
    shown = [column_text(name, ()) or ascii(name) for name in names[:_NAMES_SHOWN]]
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, initial_indent="# ", subsequent_indent="#   ")
