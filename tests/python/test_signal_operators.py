"""DFT, STFT and windows, against NumPy in float64."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, run, sample
from test_graph_operators import check

LENGTHS = [1, 2, 3, 8, 20, 61, 67, 105, 400, 2 * 127, 4099]


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_parts(z, dtype):
    return (np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z[..., None]).astype(dtype)


@pytest.mark.parametrize(
    ("attributes", "parts", "transform"),
    [
        ("inverse=0", 1, np.fft.fft),
        ("inverse=0", 2, np.fft.fft),
        ("inverse=1", 1, np.fft.ifft),
        ("inverse=1", 2, np.fft.ifft),
        ("onesided=1", 1, np.fft.rfft),
        ("onesided=1, inverse=1", 2, np.fft.irfft),
    ],
)
def test_dft_of_any_length_pads_or_cuts(attributes, parts, transform):
    for length in LENGTHS:
        inputs = {"x": sample((2, 100, 3, parts), np.float64)}
        model = build(f"y = DFT<{attributes}>(x, n, a)", inputs, {"n": length, "a": -3})
        want = as_parts(transform(as_complex(inputs["x"]), length, 1), np.float64)
        assert_same(run(model, inputs), [want], 1e-12)


@pytest.mark.parametrize(("opset", "attributes", "axis"), [(17, "", 1), (17, "<axis=0>", 0), (20, "", 2)])
@pytest.mark.parametrize("shape", [(4, 5, 6, 2), (4, 5, 6, 0, 1)])
def test_the_axis_of_dft_in_each_opset(opset, attributes, axis, shape):
    x = sample(shape)
    if 0 in shape and opset == 20:
        x = np.moveaxis(x, 3, 1)
        axis = 3
    want = as_parts(np.fft.fft(as_complex(x), axis=axis), np.float32)
    check(f"y = DFT{attributes}(x)", {"x": x}, tolerance=1e-6, reference=lambda *_: [want], opset=opset)


@pytest.mark.parametrize(
    ("nodes", "shape", "length", "has_window"),
    [
        ("y = STFT(x, hop, w, n)", (2, 203, 1), 20, True),
        ("y = STFT(x, hop, w)", (2, 203), 20, True),
        ("y = STFT(x, hop, , n)", (1, 203, 1), 67, False),
        ("y = STFT<onesided=0>(x, hop, w)", (3, 50, 2), 9, True),
        ("y = STFT(x, hop)", (2, 30, 1), 30, False),
    ],
)
def test_stft(nodes, shape, length, has_window):
    x, window = sample(shape), sample((length,))
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(np.atleast_3d(x)), length, axis=1)[:, ::5]
    transform = np.fft.fft if "onesided" in nodes else np.fft.rfft
    want = as_parts(transform(frames * (window if has_window else 1)), np.float32)
    check(nodes, {"x": x}, {"hop": 5, "w": window, "n": length}, 1e-6, lambda *_: [want])


@pytest.mark.parametrize("length", [20, 2 * 67])
def test_threads_change_no_bit_and_the_outer_bins_of_real_signals_are_real(length):
    inputs = {"x": sample((2, 9000, 1))}
    model = build("y = STFT(x, hop, , n)", inputs, {"hop": 7, "n": length})
    (y,) = run(model, inputs, threads=1)
    assert_same(run(model, inputs, threads=3), [y])
    assert not y[:, :, [0, -1], 1].any()


@pytest.mark.parametrize(("op", "window"), [("Hann", np.hanning), ("Hamming", np.hamming), ("Blackman", np.blackman)])
@pytest.mark.parametrize("size", [1, 2, 9, 400])
def test_windows(op, window, size):
    for periodic, want in enumerate([window(size), window(size + 1)[:-1]]):
        model = build(f"y = {op}Window<periodic={periodic}>(n)", {}, {"n": size}, opset=29)
        assert_same(run(model, {}), [want.astype(np.float32)], 1e-7)


def test_the_hamming_window_of_older_opsets():
    check("y = HammingWindow(n)", {}, {"n": 16}, 1e-6, opset=17)


@pytest.mark.parametrize(
    ("nodes", "shape", "n", "message"),
    [
        ("y = DFT(x)", (2,), 0, "last axis of 1 or 2"),
        ("y = DFT(x)", (4, 3), 0, "last axis of 1 or 2"),
        ("y = DFT(x)", (0, 1), 0, "dft_length is 0"),
        ("y = DFT(x, n)", (4, 1), 2**62, "limit"),
        ("y = DFT(x, , n)", (4, 1), -1, "the last axis"),
        ("y = DFT<onesided=1>(x)", (4, 2), 0, "must be real"),
        ("y = DFT<onesided=1, inverse=1>(x)", (4, 1), 0, "must be complex"),
        ("y = STFT(x, n)", (1, 4, 1), 0, "frame_step is 0"),
        ("y = STFT(x, n, , n)", (1, 4, 1), 5, "the signal only 4"),
        ("y = STFT(x, n, x, n)", (1, 4, 1), 4, "window has shape"),
        ("y = STFT(x, n)", (4,), 1, "expected .batch"),
        ("y = HannWindow(n)", (1,), -1, "size is -1"),
    ],
)
def test_bad_nodes(nodes, shape, n, message):
    inputs = {"x": sample(shape)}
    with pytest.raises(exint.Error, match=message):
        run(build(nodes, inputs, {"n": n}), inputs)
