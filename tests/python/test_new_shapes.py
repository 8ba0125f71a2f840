"""What is kept from one plan to the next must not show in any result."""

import numpy as np
import pytest

import decoders
import exint
from graphs import assert_same, build, load, run, run_peer, sample

TAIL = "a = Tanh(t) b = Mul(a, x) c = Relu(b) d = Add(c, x) e = Neg(d) f = MatMul(e, w) g = Abs(f) h = Sqrt(g)"
WEIGHTS = {"w": sample((8, 8)), "first": [0], "second": [1], "three": [3], "two": [2]}


def with_past(nodes, outputs=("y",)):
    """`nodes` make t from x and a past; most of the model then sees only t and x."""
    return build(f"{nodes} {TAIL} y = Sub(h, e)", feed(1), WEIGHTS, outputs=outputs)


def feed(length, rows=1):
    return {"x": sample((rows, 8), seed=length), "past": sample((length, 8))}


def assert_like_fresh_sessions(model, feeds, **options):
    session = load(model, **options)
    for inputs in feeds:
        assert_same(session.run(None, inputs), run(model, inputs, **options))
    return session


SUM = "p = Concat<axis=0>(past, x) t = ReduceSum(p, first)"


@pytest.mark.parametrize(
    ("nodes", "outputs"),
    [
        (SUM, ("y", "p")),
        (SUM, ("t", "y", "x", "past", "a")),
        (
            "q = Exp(x) p = Mul(past, q) r = ReduceMax(p, first) s = Sin(r) u = Add(past, s) t = ReduceMin(u, first)",
            "yuq",
        ),
        ("n = Shape(past) k = Gather(n, second) s = Concat<axis=0>(second, k) t = Reshape(x, s)", "y"),
        ("n = Shape(past) k = Gather(n, first) m = Cast<to=1>(k) t = Add(x, m)", "y"),
        ("n = Shape(past) k = Gather(n, first) q = Exp(x) p = Slice(q, first, k, first) t = Neg(p)", "yp"),
        ("t = Slice(past, first, second, first)", "yt"),
    ],
    ids=["a cache", "many outputs", "two crossings", "a steady size", "a changing number", "a view", "a row"],
)
def test_a_past_that_grows(nodes, outputs):
    lengths = [1, 2, 3, 4, 5, 900, 6, 5, 7, 8, 9, 10, 11, 12, 13, 3]
    assert_like_fresh_sessions(with_past(nodes, outputs), [feed(n) for n in lengths])


@pytest.mark.parametrize(
    "nodes",
    [
        "p = Slice(past, first, three, first) t = ReduceSum(p, first)",
        "p = Slice(past, first, three, first) q = Abs(p) t = ReduceSum(q, first)",
        "n = Shape(past) k = Gather(n, first) j = Min(k, three) m = Cast<to=1>(j) t = Add(x, m)",
    ],
)
def test_what_seemed_steady_may_change_after_all(nodes):
    assert_like_fresh_sessions(with_past(nodes), [feed(n) for n in [4, 5, 6, 7, 2, 8, 1, 0, 9, 10]])


def test_the_other_inputs_may_change_too():
    feeds = [feed(n, rows) for rows in (1, 2, 1, 3) for n in range(10 * rows, 10 * rows + 6)]
    assert_like_fresh_sessions(with_past(SUM, ("y", "p")), feeds, threads=2)


def test_a_bad_shape_fails_as_ever_and_harms_nothing():
    model = with_past(SUM)
    session = assert_like_fresh_sessions(model, [feed(n) for n in range(1, 6)])
    with pytest.raises(exint.errors.InvalidError, match="cannot be joined"):
        session.run(None, {**feed(6), "past": sample((6, 7))})
    assert_same(session.run(None, feed(7)), run(model, feed(7)))


def test_shared_steps_are_listed_and_timed():
    model = with_past(SUM)
    session = assert_like_fresh_sessions(model, [feed(n) for n in range(1, 6)])
    steps = session.steps(feed(6), timed=True)
    assert {step.op for step in steps} == {step.op for step in load(model).steps(feed(6))}
    assert "float32[7,8]" in {step.inputs for step in steps}
    assert [step.start_ns for step in steps] == sorted(step.start_ns for step in steps)


@pytest.mark.parametrize("lowering", [True, False])
@pytest.mark.parametrize("decoder", [decoders.grouped, decoders.spelt, decoders.merged])
def test_decoding_step_by_step(decoder, lowering):
    model = decoder()
    session = load(model, lowering=lowering)
    for length in range(1, 8):
        usual = {
            "input_ids": np.array([[length]]),
            "position_ids": np.array([[length]]),
            "attention_mask": np.ones((1, length + 1), np.int64),
            "encoder_hidden_states": sample((1, 5, decoders.WIDTH)),
            "use_cache_branch": np.array([True]),
        }
        inputs = {
            port.name: usual[port.name]
            if port.name in usual
            else sample((1, port.shape[1], 5 if "encoder" in port.name else length, decoders.SIZE))
            for port in session.get_inputs()
        }
        assert_same(session.run(None, inputs), run(model, inputs, lowering=lowering))


@pytest.mark.parametrize(
    "sizes",
    [
        "a = Gather(s, zero) b = Unsqueeze(a, first) c = Gather(s, second) n = Concat<axis=0>(b, c, rest)",
        "a = Gather(s, last) b = Unsqueeze(a, rest) n = Concat<axis=0>(b, rest)",
        "a = Slice(s, first, two) b = Shape<start=2, end=3>(x) n = Concat<axis=-1>(b, a, rest)",
        "a = Shape<start=7>(x) b = Slice(s, second, rest, first, second) n = Concat<axis=0>(a, b, rest)",
        "t = Shape(z) a = Gather(t, first) b = Gather(s, second) n = Concat<axis=0>(a, b, rest)",
    ],
)
@pytest.mark.parametrize("outputs", ["y", "yn"])
def test_shapes_that_are_spelt_out(sizes, outputs):
    constants = {"zero": 0, "last": -1, "first": [0], "second": [1], "two": [2], "rest": [-1]}
    inputs = {"x": sample((2, 3, 4, 5)), "z": sample((4,))}
    model = build(f"s = Shape(x) {sizes} y = Reshape(x, n)", inputs, constants, outputs=outputs)
    assert_same(run(model, inputs), run_peer(model, inputs))


def test_a_size_that_a_tensor_lacks():
    inputs = {"x": sample((2, 3))}
    model = build("s = Shape(x) a = Gather(s, two) y = Concat<axis=0>(a, two)", inputs, {"two": [2]})
    with pytest.raises(exint.errors.InvalidError, match="axis 2 is out of range"):
        run(model, inputs)


def quantized_convolutions(count, channels):
    """They share their weights, and have a scale and a bias each."""
    constants = {"w": sample((channels, channels, 3, 3), np.int8) // 4, "s": 0.02, "z": np.uint8(128), "q": 4.0}
    nodes = ""
    for i in range(count):
        constants |= {f"s{i}": np.abs(sample((channels,), seed=i)) + 0.1, f"b{i}": sample((channels,), np.int32, i)}
        constants[f"z{i}"] = np.zeros(channels, np.int8)
        nodes += f"y{i} = QLinearConv<pads=[1,1,1,1]>(x, s, z, w, s{i}, z{i}, q, z, b{i}) "
    return build(nodes, images(channels, 1), constants, outputs=[f"y{i}" for i in range(count)])


def images(channels, side):
    return {"x": sample((1, channels, side, side), np.uint8)}


def test_layers_that_share_weights_keep_their_own_epilogues():
    model = quantized_convolutions(6, 16)
    feeds = [images(16, side) for side in (1, 20, 2, 21)]
    session = assert_like_fresh_sessions(model, feeds)
    assert_same(session.run(None, feeds[1]), run(model, feeds[1], lowering=False), 1)


def packing(session, channels, side):
    (algorithm,) = (step.algorithm for step in session.steps(images(channels, side)) if step.is_product)
    algorithm = algorithm.removesuffix(" or sparse")
    return "direct" if algorithm == "split" else algorithm


def test_weights_are_packed_again_only_for_a_clear_gain(monkeypatch):
    if "avx2" in exint.available_isas():
        monkeypatch.setenv("EXINT_ISA", "avx2")  # with VNNI, the smaller tile never pays here
    model, sides = quantized_convolutions(1, 64), range(1, 13)
    alone = {packing(load(model, threads=1), 64, side) for side in sides}
    if len(alone) < 3:
        pytest.skip("this processor does not choose both Winograd tiles")
    session = load(model, threads=1)
    assert {packing(session, 64, side) for side in sides} == {"direct", "winograd4"}


def test_a_second_packing_gives_way_under_a_memory_cap():
    model = quantized_convolutions(1, 256)  # 0.6 MB as it is, and 4.7 MB for Winograd
    if packing(load(model, threads=1), 256, 16) != "winograd4":
        pytest.skip("this processor does not choose Winograd")
    tight, roomy = (load(model, threads=1, memory_limit=megabytes << 20) for megabytes in (4, 9))
    assert [packing(tight, 256, side) for side in (1, 16)] == ["direct", "direct"]
    assert [packing(roomy, 256, side) for side in (1, 16)] == ["direct", "winograd4"]
    large = images(256, 90)  # its tensors fit only without the larger packing
    assert_same(roomy.run(None, large), run(model, large))


@pytest.mark.parametrize(("side", "megabytes"), [(16, 4), (32, 7)], ids=["the packing is too large", "the tensors are"])
def test_a_first_packing_for_winograd_gives_way_too(side, megabytes):
    inputs, constants = images(256, side), {"w": sample((256, 256, 3, 3), np.int8) // 4, "z": np.uint8(100)}
    model = build("y = ConvInteger<pads=[1,1,1,1]>(x, w, z)", inputs, constants)
    assert_same(run(model, inputs, threads=1, memory_limit=megabytes << 20), run(model, inputs))


def test_a_refused_input_does_not_slow_later_ones():
    session = load(quantized_convolutions(1, 256), threads=1, memory_limit=9 << 20)
    before = packing(session, 256, 16)
    with pytest.raises(exint.errors.LimitError, match="memory cap"):
        session.run(None, images(256, 200))
    assert packing(session, 256, 16) == before


@pytest.mark.parametrize("ones", ["ConstantOfShape<value=float[1] {1}>(shape)", "Expand(row, shape)"])
def test_weights_that_follow_the_length_go_with_their_plan(ones):
    nodes = f"length = Shape<start=1>(x) shape = Concat<axis=0>(length, width) w = {ones} y = MatMul(x, w)"
    model = build(nodes, {"x": sample((2, 1))}, {"width": [256], "row": np.ones((1, 256), np.float32)})
    session = load(model, threads=1, memory_limit=8 << 20)
    for length in range(500, 530):  # half a megabyte each
        assert_same(session.run(None, {"x": np.ones((2, length), np.float32)}), [np.full((2, 256), length, np.float32)])
