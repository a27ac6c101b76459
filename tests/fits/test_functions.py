import numpy as np
import pytest
from numpy.testing import assert_allclose

from shapedsl import DataError, ModelError
from shapedsl.model.formulas import Number
from shapedsl.model.kernels import Matern
from tests.fits.handmade import bump, handmade

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, 1.5, 3.0])
FAMILY = "function q[t in {0.3, 0.5}](x); fit y ~ q[t](x) loss pinball(t)"


def test_functions_take_scalars_and_broadcast():
    f = handmade("fit y ~ f(x, z)")["f"]
    assert isinstance(f(1, 2), float)
    assert_allclose(f(X[:, None], [1, 2]), np.outer(bump(X), bump([1, 2])))
    assert_allclose(f.diff("x")(z=1, x=[2, None]), [-2 * bump(2) * bump(1), np.nan])
    assert_allclose(f.diff("x", "z").diff("z")(X, 2), -X * bump(X) * 3 * bump(2))


def test_a_family_is_indexed_by_value_or_called_whole():
    q = handmade(FAMILY)["q"]
    assert list(q) == [0.3, 0.5]
    assert_allclose(q[0.1 * 3](X), bump(X))
    assert_allclose(q.diff()(X), np.column_stack([-X * bump(X), -X * bump(X, 2)]))
    with pytest.raises(KeyError, match=r"select by value: 0\.3, 0\.5"):
        q[0]


def test_variables():
    fit = handmade("variable b; variable c[i in 1..2]; fit y ~ f(x) + b + c[1] * z + c[2] * x")
    assert (fit["b"], fit["c"][2], dict(fit["c"])) == (10, 30, {1: 20, 2: 30})
    assert "b" in fit and "B" not in fit
    with pytest.raises(ModelError, match="did you mean `b`"):
        fit["B"]


def test_a_derivative_that_the_chosen_kernel_lacks_is_refused():
    fit = handmade("fit y ~ f(x)", kernel=Matern((0,), (Number(1.0),), 1.5))
    assert_allclose(fit["f"].diff("x")(X), -3 * X * np.exp(-np.sqrt(3) * X))
    with pytest.raises(ModelError, match="no derivative of order 2"):
        fit["f"].diff("x", "x")
    with pytest.raises(ModelError, match=r"<constraint>:1:1: .*too rough"):
        fit.verify("f convex")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda f: f(1), ModelError, "each of its arguments"),
        (lambda f: f(1, x=2), ModelError, "each of its arguments"),
        (lambda f: f.diff(), ModelError, "needs the name"),
        (lambda f: f.diff("w"), ModelError, "no argument 'w'"),
        (lambda f: f([1, 2], [1, 2, 3]), DataError, "do not broadcast"),
        (lambda f: f("a", 1), DataError, "real number"),
        (lambda f: f(1j, 1), DataError, "real number"),
    ],
)
def test_bad_calls(call, error, cause):
    with pytest.raises(error, match=cause):
        call(handmade("fit y ~ f(x, z)")["f"])


def test_lets():
    fit = handmade(
        """
        variable b
        let total(u, v) = f(v) + u * g(u) + mean(z)
        let twice = 2 * b + f(0)
        let tripled = 3 * f
        let capped(u) = max(f(u), 1)
        fit y ~ f(x) + g(z) + b * z
        """
    )
    assert_allclose(fit["total"](X, 2), bump(2) + X * bump(X) + 2.5)
    assert_allclose(fit["total"].diff("u")(X, 2), (1 - X**2) * bump(X))
    assert_allclose(fit["tripled"].diff()(X), -X * bump(X, 3))
    assert fit["twice"] == pytest.approx(21)
    with pytest.raises(ModelError, match="cannot be evaluated on its own"):
        fit["capped"]
