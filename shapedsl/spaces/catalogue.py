"""Which kind of space each function has."""

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.functionals.sites import leaders, sites
from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.problem import Problem
from shapedsl.spaces import codes
from shapedsl.spaces.control.spec import ControlSpec
from shapedsl.spaces.interface import Spaces
from shapedsl.spaces.kernel.spec import KernelSpec
from shapedsl.spaces.spec import SpaceSpec
from shapedsl.spaces.spline.spec import SplineSpec

# By the type of a function's `kernel`. Every other type is a kernel proper.
SPECS: dict[type, type[SpaceSpec]] = {LinearSystem: ControlSpec}


def spec_of(model: CheckedModel, function: Function) -> SpaceSpec:
    if function.is_spline:
        return SplineSpec(model, function)
    return SPECS.get(type(function.kernel), KernelSpec)(model, function)


def specs(model: CheckedModel) -> list[SpaceSpec]:
    return [spec_of(model, function) for function in model.functions]


def first_spaces(problem: Problem, cut: float, fineness: float = 1) -> Spaces:
    """The spaces that a solve starts from. Like functions that a constraint compares share one."""
    leader, found, spaces = leaders(problem.model), sites(problem), {}
    for name in dict.fromkeys(leader.values()):
        shared = [site for other, led in leader.items() if led == name for site in found[other]]
        spec = spec_of(problem.model, problem.model.function(name))
        spaces[name] = spec.first_space(problem, shared, cut, fineness)
        if lacking := [sum(own.order) for own in shared if not spaces[name].admits(own.order)]:
            message = f"the model takes a derivative of order {lacking[0]}, which `{name}` lacks"
            raise ModelError(Diagnostic(codes.TOO_ROUGH, message, spec.function.span))
    return {name: spaces[led] for name, led in leader.items()}
