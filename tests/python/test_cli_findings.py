"""What the fuzzers have found. These go through the command line, as `make sanitize` runs that."""

import numpy as np
import pytest

from fronts import save
from graphs import build, sample

X = {"x": sample((1, 4, 3, 3), np.uint8)}
CONSTANTS = {"one": 1.0, "w": sample((4, 4, 1, 1), np.int8), "scales": [1.0, 2.0, 3.0, 4.0]}


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (f"a = DQ(x, one) k = DQ(w, one) c = Conv(a, k) y = Q<axis={axis}>(c, scales)", f"axis {axis} is out of range")
        for axis in (2**63 - 1, -(2**63) + 1)
    ],
)
def test_refusal(cli, tmp_path, nodes, message):
    model = save(tmp_path / "m.onnx", build(nodes, X, CONSTANTS).SerializeToString())
    assert message in cli("run", model, save(tmp_path / "x.npy", X["x"]), status=1).stderr
