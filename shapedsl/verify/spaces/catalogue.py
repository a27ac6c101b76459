"""Which implementation encloses a fitted function."""

from shapedsl.model.fitted import Expansion
from shapedsl.model.kernels import LinearSystem, Spline
from shapedsl.verify.spaces.control import EnclosedTrajectory
from shapedsl.verify.spaces.interface import EnclosedFunction
from shapedsl.verify.spaces.kernel.expansion import EnclosedExpansion
from shapedsl.verify.spaces.spline.function import EnclosedSpline

# By the type of an expansion's `kernel`. Every other type is a kernel proper.
SPACES: dict[type, type[EnclosedFunction]] = {
    LinearSystem: EnclosedTrajectory,
    Spline: EnclosedSpline,
}


def space_of(expansion: Expansion) -> type[EnclosedFunction]:
    return SPACES.get(type(expansion.kernel), EnclosedExpansion)
