"""An evaluator as a Python module that needs only NumPy."""

import math
from importlib import resources

from shapedsl.export.evaluator import Evaluator
from shapedsl.export.graph import Instruction, Series
from shapedsl.export.text import ARITHMETIC, SourcePrinter

# Every step's values are held until a block of rows is done.
_HELD_VALUES = 1 << 22
_PREDICT = '''\
def predict(epoch=EPOCH, /, **columns):
    """The shape is (rows,) for one output, else (rows, outputs). Other columns are ignored.

    A missing input gives NaN, and an unseen level raises ValueError, unless the model has an effect
    for it. A row where a formula is undefined raises ValueError. So do plain numbers where the fit
    had dates, unless `epoch` names the day from which they count, and dates where it had numbers.
    """
    return run(evaluate, READERS, FAULTS, ROWS_AT_ONCE, columns, DATED, epoch)'''


def python_file(evaluator: Evaluator) -> bytes:
    printer, count = _PythonPrinter(), len(evaluator.outputs)
    lines, results = printer.body(evaluator.routine)
    values, faults = ", ".join(results[:count]), ", ".join(results[count:])
    functions = [["def evaluate(x):", *lines, f"    return [{values}], [{faults}]"]]
    for section, name in printer.sections.items():
        lines, (result,) = printer.body(section)
        functions.append([f"def {name}(x, y):", *lines, f"    return {result}"])
    readers = {
        given.name: (given.spellings, given.missing_texts, given.takes_unseen)
        for given in evaluator.inputs
    }
    dated = {x.name: x.is_dated for x in evaluator.inputs if x.calendar}
    constants = [
        '__all__ = ["INPUTS", "OUTPUTS", "predict"]',
        f"INPUTS = {tuple(given.name for given in evaluator.inputs)!a}",
        f"OUTPUTS = {evaluator.outputs!a}",
        f"DATED = {dated!a}",
        f"EPOCH = {evaluator.epoch!a}",
        f"FAULTS = {evaluator.faults!a}",
        f"ROWS_AT_ONCE = {max(1, _HELD_VALUES // max(len(evaluator.routine.steps), 256))}",
        "READERS = {",
        *(f"    {name!a}: {reader!a}," for name, reader in readers.items()),
        "}",
    ]
    runtime = resources.files(__package__).joinpath("python_runtime.py").read_text("utf-8")
    parts = [
        # Python looks for an encoding in the first two lines, so users' text must come later.
        '"""A fitted model: call `predict(**columns)`. It needs only NumPy."""\n\n'
        + "".join(f"# {line}".rstrip() + "\n" for line in evaluator.preface)
        + runtime.partition("\n")[2].rstrip(),
        "\n".join(constants),
        _PREDICT,
        *map("\n".join, functions),
        *(f"{name} = np.array([\n{printer.entries(t)}\n])" for t, name in printer.tables.items()),
    ]
    return ("\n\n\n".join(parts) + "\n").encode()


class _PythonPrinter(SourcePrinter):
    """The printer of Python."""

    templates = (
        ARITHMETIC
        | {f: f"np.{f}({{0}})" for f in ("exp", "log", "sqrt", "sin", "cos", "tanh", "abs", "sign")}
        | {
            "input": "x[{place}]",
            "centre": "y[{place}]",
            "pow": "np.power({0}, {1})",
            "min": "np.minimum({0}, {1})",
            "max": "np.maximum({0}, {1})",
            "finite": "np.isfinite({0})",
            "and": "{0} & {1}",
            "or": "{0} | {1}",
            "not": "np.logical_not({0})",
            "where": "np.where({0}, {1}, {2})",
            "search": 'np.searchsorted({table}[1:], {0}, "right")',
            "take": "{table}[{0}.astype(int)]",
        }
    )

    def number(self, value: float) -> str:
        return repr(value) if math.isfinite(value) else f'float("{value}")'

    def assignment(self, name: str, step: Instruction, value: str) -> str:
        return f"{name} = {value}"

    def series(self, series: Series, needed: str, point: list[str]) -> str:
        section, weights = self.section(series.section), self.table(series.weights)
        centres = ", ".join(map(self.table, series.centres))
        return f"series({section}, [{centres}], {weights}, {needed}, [{', '.join(point)}])"
