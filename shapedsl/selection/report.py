"""The record of what was chosen, with the statements that would write it into the model."""

from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.formulas import number
from shapedsl.model.kernels import (
    Gaussian,
    Kernel,
    KernelSum,
    LinearSystem,
    Matern,
    Periodic,
    ScaledKernel,
    base_kernels,
)
from shapedsl.model.printing import formula_text, kernel_text, name_text, number_text
from shapedsl.selection.settings import Opening, Setting, Settings, openings
from shapedsl.syntax import parse, tree


def hyperparameters(model: CheckedModel, settings: Settings) -> dict[str, object]:
    """`model` is as written, but for the values of its tuned params."""
    found: dict[str, object] = {}
    for opening in openings(model):
        setting = settings[opening.name]
        if not isinstance(setting.kernel, LinearSystem):
            found[opening.name] = _function_entry(opening, setting)
        elif setting.ridge is not None:
            text = _ridge_text(setting.kernel.states[0], setting.ridge)
            found[opening.name] = {"ridge": setting.ridge, "chosen": ["ridge"], "text": text}
    return found | {param.name: param.value for param in model.params if param.tuned}


def _function_entry(opening: Opening, setting: Setting) -> dict[str, object]:
    function, kernel = opening.function, kernel_text(setting.kernel, opening.function.arguments)
    entry: dict[str, object] = {"kernel": kernel, "trend": setting.trend}
    if widths := _bandwidths(setting.kernel, is_chosen=function.kernel is None):
        entry["bandwidth"] = widths[0] if len(widths) == 1 else widths
    fits = (fit for fit in opening.model.fits if function.members[0] in fit.members)
    ridges = [number(fit.ridge) for fit in fits if fit.ridge is not None]
    if ridges := ridges if setting.ridge is None else [setting.ridge]:
        entry["ridge"] = sum(ridges)
    open_settings = {
        "kernel": function.kernel is None
        or (opening.kernel_is_open and not (widths and opening.spans)),
        "bandwidth": bool(widths and opening.spans),
        "trend": function.trend is None,
        "ridge": setting.ridge is not None,
    }
    entry["chosen"] = [name for name, is_open in open_settings.items() if is_open]
    lines = []
    if opening.kernel_is_open:
        clauses = f"kernel {kernel} trend {setting.trend}{_coupling_text(function)}"
        lines.append(f"function {_heading(opening)} {clauses}")
    if setting.ridge is not None:
        lines.append(_ridge_text(function.name, setting.ridge))
    return entry | ({"text": "\n".join(lines)} if lines else {})


def _bandwidths(kernel: Kernel, is_chosen: bool) -> list[float]:
    """Those of the only kernel that has any; of a chosen mixture, those of its heaviest part."""
    if is_chosen and isinstance(kernel, KernelSum):
        kernel = next(part for part in kernel.parts if not isinstance(part, ScaledKernel))
    bases = [k for k in base_kernels(kernel) if isinstance(k, Gaussian | Matern | Periodic)]
    return [*map(number, bases[0].bandwidth or ())] if len(bases) == 1 else []


def _ridge_text(name: str, ridge: float) -> str:
    return f"minimize {number_text(ridge)} * norm({name})^2"


def _coupling_text(function: Function) -> str:
    rows = (f"[{', '.join(map(formula_text, row))}]" for row in function.coupling or ())
    return f" coupling [{', '.join(rows)}]" if function.coupling else ""


def _heading(opening: Opening) -> str:
    """The checked model has forgotten the names of a family's indices, so its source gives them."""
    function, indices = opening.function, ""
    if function.members[0].index:
        declaration = next(
            statement
            for statement in parse(opening.model.source).statements
            if isinstance(statement, tree.FunctionDecl) and statement.name.name == function.name
        )
        text = opening.model.source.text
        indices = f"[{', '.join(text[i.span.start : i.span.end] for i in declaration.indices)}]"
    return f"{function.name}{indices}({', '.join(map(name_text, function.arguments))})"
