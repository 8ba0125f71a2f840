"""RoiAlign and ReverseSequence, which work on a part of each item of a batch."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, run, sample
from test_graph_operators import check, run_reference

BOXES = np.float32(
    [[0, 0, 25, 17], [3.3, 2.1, 9.7, 14.2], [-9, -7, 6, 5], [20, 12, 41, 33], [5, 5, 5.2, 5.4], [60, 60, 70, 70]]
)
IMAGES = {"x": sample((2, 5, 9, 13))}


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize(
    ("opset", "more"), [(10, ""), (16, ""), (16, ', coordinate_transformation_mode="output_half_pixel"')]
)
def test_roi_align(mode, samples, opset, more):
    attributes = f'mode="{mode}", sampling_ratio={samples}, output_height=3, output_width=2, spatial_scale=0.5{more}'
    check(f"y = RoiAlign<{attributes}>(x, r, i)", IMAGES, {"r": BOXES, "i": [0, 1, 1, 0, 1, 0]}, 1e-5, opset=opset)


@pytest.mark.parametrize("samples", [0, 3])
def test_regions_that_are_flat_or_backwards(samples):
    constants = {"r": np.float32([[4, 4, 4, 8], [20, 12, -6, -5]]), "i": [0, 1]}
    check(f"y = RoiAlign<sampling_ratio={samples}, output_width=2>(x, r, i)", IMAGES, constants, 1e-5, run_reference)


def test_a_vast_region_costs_no_more_than_its_image():
    inputs = {"x": np.ones((1, 1, 4, 4), np.float32)}
    model = build("y = RoiAlign(x, r, i)", inputs, {"r": np.float32([[-1, -1, 1, 1]]) * 2**20, "i": [0]})
    assert run(model, inputs)[0].item() == 6**2 / 2**42


def test_no_regions():
    model = build("y = RoiAlign(x, r, i)", IMAGES, {"r": BOXES[:0], "i": np.zeros(0, np.int64)})
    assert_same(run(model, IMAGES), [np.zeros((0, 5, 1, 1), np.float32)])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int64])
@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 3, 5)])
@pytest.mark.parametrize("axes", ["", "<batch_axis=0, time_axis=1>"])
def test_reverse_sequence(axes, shape, dtype):
    check(f"y = ReverseSequence{axes}(x, n)", {"x": sample(shape, dtype)}, {"n": [4, 1, 3, 2]})


@pytest.mark.parametrize(
    ("nodes", "constants", "message"),
    [
        ("y = RoiAlign(x, r, i)", {"r": BOXES[:1], "i": [2]}, "there are 2 images"),
        ("y = RoiAlign(x, r, i)", {"r": BOXES[:1], "i": [-1]}, "there are 2 images"),
        ("y = RoiAlign(x, r, i)", {"r": BOXES[:1] * np.nan, "i": [0]}, "far outside"),
        ("y = RoiAlign(x, r, i)", {"r": BOXES, "i": [0]}, "have shapes"),
        ("y = RoiAlign<sampling_ratio=9999>(x, r, i)", {"r": BOXES[:1], "i": [0]}, "sampling_ratio"),
        ("y = RoiAlign<output_width=-1>(x, r, i)", {"r": BOXES[:1], "i": [0]}, "negative"),
        ("y = ReverseSequence(x, n)", {"n": [0, 0, 3, 0, 0]}, "expected 0 to 2"),
        ("y = ReverseSequence(x, n)", {"n": [0, 0, -1, 0, 0]}, "expected 0 to 2"),
        ("y = ReverseSequence(x, n)", {"n": [0, 0]}, "do not fit"),
        ("y = ReverseSequence<time_axis=1>(x, n)", {"n": [0, 0]}, "in either order"),
    ],
)
def test_bad_nodes(nodes, constants, message):
    with pytest.raises(exint.Error, match=message):
        run(build(nodes, IMAGES, constants), IMAGES)
