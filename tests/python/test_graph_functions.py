"""exint's own transcendental functions, against float64."""

import math

import numpy as np
import pytest

from graphs import build, run

SPECIAL = np.array([0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 65, -65, 1e-45, 3e38, np.inf, -np.inf, np.nan], np.float32)
EVERY_SIZE = np.arange(0, 2**32, 42013, dtype=np.uint64).astype(np.uint32).view(np.float32)
X = np.concatenate([SPECIAL, EVERY_SIZE, np.linspace(-20, 20, 100001, dtype=np.float32)])


def assert_within_ulps(got, exact, ulps):
    want = exact.astype(np.float32)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    assert np.max(np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(want[finite]))) <= ulps


@pytest.mark.parametrize(
    ("op", "exact", "ulps"),
    [
        ("Log", np.log, 1.5),
        ("Erf", np.vectorize(math.erf), 1.5),
        ("Sin", np.sin, 0.51),
        ("Cos", np.cos, 0.51),
        ("Tan", np.tan, 0.51),
        ("Asin", np.arcsin, 0.51),
        ("Acos", np.arccos, 0.51),
        ("Atan", np.arctan, 0.51),
        ("Sinh", np.sinh, 0.51),
        ("Cosh", np.cosh, 0.51),
        ("Asinh", np.arcsinh, 0.51),
        ("Acosh", np.arccosh, 0.51),
        ("Atanh", np.arctanh, 0.51),
        ("Log1p", np.log1p, 0.51),
        ("Expm1", np.expm1, 0.51),
        ("Softplus", lambda x: np.logaddexp(0, x), 4),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x), 8),
    ],
)
def test_unary_functions_over_their_whole_range(op, exact, ulps):
    (got,) = run(build(f"y = {op}(x)", {"x": X}), {"x": X})
    with np.errstate(all="ignore"):
        assert_within_ulps(got, exact(X.astype(np.float64)), ulps)


@pytest.mark.parametrize("op", ["Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Log1p", "Expm1"])
def test_functions_of_float64(op):
    with np.errstate(all="ignore"):
        x = np.concatenate([X[::50].astype(np.float64) / 3, SPECIAL, [1e-300, 1e300, -1e300, 710.4, 1 + 1e-15]])
        want = getattr(np, op.replace("A", "arc").lower())(x)
    (got,) = run(build(f"y = {op}(x)", {"x": x}), {"x": x})
    np.testing.assert_allclose(got, want, rtol=2e-13 if op in ("Sinh", "Cosh", "Expm1") else 1e-15)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


def test_pow_has_the_special_cases_of_c():
    inputs = {"a": np.concatenate([SPECIAL, X[::200]])[:, None], "b": np.concatenate([SPECIAL, X[-100001::997]])}
    (got,) = run(build("y = Pow(a, b)", inputs), inputs)
    with np.errstate(all="ignore"):
        exact = np.power(inputs["a"].astype(np.float64), inputs["b"])
        assert_within_ulps(got, exact, 0.51)
    assert (np.signbit(got) == np.signbit(exact))[~np.isnan(exact)].all()
