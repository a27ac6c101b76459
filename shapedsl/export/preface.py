"""What an exported file says about itself."""

from shapedsl.export.evaluator import Evaluator
from shapedsl.export.inputs import Input
from shapedsl.records import Record


def preface(record: Record, evaluator: Evaluator) -> list[str]:
    """Lines of printable characters only, so that users' text cannot end one."""
    source = record.model.source
    lines = [
        f"Exported by shapedsl from a fit of {source.name}, with status {record.outcome.status}.",
        "A shape is promised only on its constraint's region, and nothing here warns outside it.",
        "A date is given in days since 1970-01-01.",
        "",
        "Inputs:",
        *(f"  {j}: {_described(given)}" for j, given in enumerate(evaluator.inputs)),
        "Outputs:",
        *(f"  {j}: {label}" for j, label in enumerate(evaluator.outputs)),
        "Model:",
        *(f"  {line}".expandtabs() for line in source.text.splitlines()),
        *(f"With {name} = {value!r}" for name, value in record.params.items()),
    ]
    return ["".join(c if c.isprintable() else ascii(c)[1:-1] for c in x).rstrip() for x in lines]


def _described(given: Input) -> str:
    if not given.levels:
        return given.name
    shown = (f"{x!r} = {j}" if given.labels else repr(x) for j, x in enumerate(given.levels))
    return f"{given.name}, one of {', '.join(shown)}"
