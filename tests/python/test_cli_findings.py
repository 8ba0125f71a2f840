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


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_the_maximum_of_padding_alone_is_the_lowest_code(cli, tmp_path, dtype):
    x = np.array([[[5, 7]]], dtype)
    model = build("y = MaxPool<kernel_shape=[1], pads=[1,0]>(x)", {"x": x})
    cli("run", save(tmp_path / "m.onnx", model.SerializeToString()), save(tmp_path / "x.npy", x), "-o", tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [[[np.iinfo(dtype).min, 5, 7]]]
