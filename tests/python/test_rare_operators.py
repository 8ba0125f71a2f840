"""Col2Im, DeformConv, Det, MelWeightMatrix, GridSample's rarer forms and float64, beyond ONNX's own cases."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, run, sample
from test_graph_operators import check, run_reference


@pytest.mark.parametrize(
    ("window", "image", "block", "windows"),
    [
        ("pads=[1,1,1,1]", [9, 14], [3, 3], 126),
        ("strides=[2,3], dilations=[2,1], pads=[3,0,0,2]", [9, 14], [3, 4], 20),
        ("strides=[4]", [32], [16], 5),
        ("pads=[1,0,0,0,0,1]", [3, 4, 5], [2, 2, 2], 45),
    ],
)
def test_col2im(window, image, block, windows):
    x = sample((2, 3 * int(np.prod(block)), windows))
    check(f"y = Col2Im<{window}>(x, image, block)", {"x": x}, {"image": image, "block": block}, 1e-5)


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3), (6, 2)])
def test_deform_conv(groups, offset_groups):
    window = f"strides=[2,1], dilations=[1,2], pads=[1,0,1,2], group={groups}, offset_group={offset_groups}"
    inputs = {"x": sample((2, 6, 7, 8)), "o": sample((2, 12 * offset_groups, 4, 8))}
    constants = {"w": sample((6, 6 // groups, 3, 2)), "b": sample((6,))}
    check(f"y = DeformConv<{window}>(x, w, o)", inputs, {"w": constants["w"]}, 1e-4, opset=22)
    inputs["m"] = sample((2, 6 * offset_groups, 4, 8))
    check(f"y = DeformConv<{window}>(x, w, o, b, m)", inputs, constants, 1e-4, opset=22)


@pytest.mark.parametrize("size", [0, 1, 3, 12])
def test_det(size):
    x = sample((2, 5, size, size))
    x[0, 0, :, :1] = 0
    assert_same(run(build("y = Det(x)", {"x": x}), {"x": x}), [np.linalg.det(x.astype(np.float64)).astype("f")], 1e-6)


@pytest.mark.parametrize(("bands", "length"), [(80, 512), (40, 63), (0, 16)])
def test_mel_weight_matrix(bands, length):
    constants = {"bands": bands, "length": length, "rate": 16000, "low": 20.0, "high": 8000.0}
    check("y = MelWeightMatrix(bands, length, rate, low, high)", {}, constants, 1e-6, run_reference)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligns", [0, 1])
def test_grid_sample_by_cubics_and_of_volumes(padding, aligns):
    nodes = f'y = GridSample<mode="cubic", padding_mode="{padding}", align_corners={aligns}>(x, g)'
    inputs = {"x": sample((2, 3, 5, 6)), "g": sample((2, 4, 7, 2)) / 2}
    if padding == "border":  # the engines differ on whether a point outside is moved before its taps are
        inputs["g"] = inputs["g"].clip(-0.8, 0.8)
    check(nodes, inputs, None, 1e-4)
    for mode in "linear", "nearest":
        check(
            nodes.replace("cubic", mode), {"x": sample((2, 3, 4, 5, 6)), "g": sample((2, 2, 4, 7, 3)) / 2}, None, 1e-5
        )


@pytest.mark.parametrize("call", ["Softmax<axis=1>(x)", "LogSoftmax(x)", "Tanh(x)", "Sigmoid(x)", "MatMul(x, x)"])
def test_float64(call):
    check(f"y = {call}", {"x": sample((3, 20, 20), np.float64)}, None, 1e-13, run_reference)


@pytest.mark.parametrize(
    ("nodes", "constants", "message"),
    [
        ("y = Det(x)", {}, "expected square matrices"),
        ("y = Col2Im(x, n, k)", {"n": [4, 4], "k": [2, 2]}, r"expected \[N,C\*4,9\]"),
        ("y = Col2Im(x, n, k)", {"n": [4, 4], "k": [2, 0]}, "the kernel's shape holds 0"),
        ("y = DeformConv(x, w, x)", {"w": sample((2, 2, 1, 2))}, r"its offset has shape .* expected \[1,4,3,3\]"),
        ("y = DeformConv<offset_group=0>(x, w, x)", {"w": sample((2, 2, 1, 2))}, "do not fit"),
        ("y = MelWeightMatrix(n, n, n, low, high)", {"n": 16, "low": 0.0, "high": 9.0}, "half the sample rate"),
    ],
)
def test_what_does_not_fit_is_named(nodes, constants, message):
    inputs = {"x": sample((1, 2, 3, 4))}
    with pytest.raises(exint.Error, match=message):
        run(build(nodes, inputs, constants, opset=22), inputs)
