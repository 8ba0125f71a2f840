"""Loop and Scan."""

import pickle
import signal
import threading

import numpy as np
import onnx
import pytest

import exint
from exint.errors import InvalidError, LimitError, UnsupportedError
from graphs import assert_same, build, load, run, run_peer, sample
from nested import check, choice, loop
from saved import saved

X = {"x": np.round(sample((3, 4)))}
W = np.round(sample((4, 4), seed=1))
CONSTANTS = {"w": W, "n": 3, "yes": True, "no": False, "zero": 0, "one": 1, "first": [0], "limit": 40.0}

LOOPS = {
    "outer values": "o = Neg(x)" + loop("y", "n, , x", "float[] a", "go, b", "m = MatMul(a, w) b = Add(m, o)"),
    "scan outputs": loop(
        "y, z, v", "n, yes, x", "float[] a", "go, b, t, k", "b = Add(a, x) t = Transpose(b) k = Neg(i)"
    ),
    "no carried value": loop("y", "n, yes", "", "go, r", "r = Gather(x, i)"),
    "a strided tensor's rows": "t = Transpose(x)" + loop("y", "n, yes", "", "go, r", "r = Gather(t, i)"),
    "until": "p = Abs(x)"
    + loop("y", ", yes, p", "float[] a", "c, b", "b = Add(a, a) m = ReduceMax<keepdims=0>(b) c = Less(m, limit)"),
    "a growing shape": loop("y", "n, , x", "float[] a", "go, b", "b = Concat<axis=0>(a, x)"),
    "a changing rank": loop("y", "n, , x", "float[] a", "go, b", "b = Unsqueeze(a, first)"),
    "a changing layout": loop("y", "n, , x", "float[] a", "go, b", "t = Transpose(a) b = Neg(t)"),
    "values that change places": "o = Neg(x)" + loop("y, z", "n, , x, o", "float[] a, float[] b", "go, b, a", ""),
    "a carried shape": loop(
        "y, z", "n, , x, first", "float[] a, int64[] s", "go, b, t", "b = Concat<axis=1>(a, a) t = Shape(a)"
    ),
    "a constant result": loop("y, z", "n, , x", "float[] a", "go, b, b", "b = Identity(w)"),
    "no turn": loop("y, z", "zero, yes, x", "float[] a", "go, b, float[3, 4] t", "b = Gather(a, n) t = Neg(a)"),
    "a false condition": loop("y", "n, no, x", "float[] a", "go, b", "b = Neg(a)"),
    "slices by the turn": loop(
        "y", "n, yes", "", "go, r", "k = Unsqueeze(i, first) e = Add(k, one) s = Slice(x, k, e) r = MatMul(s, w)"
    ),
    "a data-dependent shape": loop("y", "n, , x", "float[] a", "go, b", "p = NonZero(a) b = Cast<to=1>(p)"),
    "a computed count": "p = NonZero(x) c = Size(p)" + loop("y", "c, , x", "float[] a", "go, b", "b = Add(a, x)"),
    "a late capture": "p = NonZero(x) f = Cast<to=1>(p) s = ReduceSum(f)"
    + loop("y", "n, , x", "float[] a", "go, b", "b = Add(a, s)"),
    "one after another": loop("u", "n, , x", "float[] a", "go, b", "b = Add(a, x)")
    + loop("y", "n, , x", "float[] c", "go, d", "d = Sub(c, u)"),
    "nested": loop(
        "y, z",
        "n, , x",
        "float[] a",
        "go, b, b",
        loop("b", "i, , a", "float[] c", "on, d", "s = Add(c, x) d = Sub(s, a)", "j", "on"),
    ),
    "nested, of constants": loop(
        "y", "n, yes", "", "go, b", loop("b", "n, , w", "float[] c", "on, d", "d = Neg(c)", "j", "on")
    ),
    "a branch inside": loop(
        "y",
        "n, , x",
        "float[] a",
        "go, b",
        "c = Equal(i, one)" + choice("b", "c", ("p = MatMul(a, w)", "p"), ("q = Add(a, x)", "q")),
    ),
    **{
        f"inside a branch, {taken}": choice(
            "y", taken, (loop("p", "n, , w", "float[] a", "go, b", "b = MatMul(a, w)"), "p"), ("q = Neg(x)", "q")
        )
        for taken in ("yes", "no")
    },
}


def outputs_of(nodes):
    return [name for name in "yzv" if f" {name} = " in nodes or f" {name}, " in nodes]


@pytest.mark.parametrize("nodes", LOOPS.values(), ids=LOOPS)
def test_loops(nodes, tmp_path):
    check(nodes, X, CONSTANTS, outputs=outputs_of(nodes), tmp_path=tmp_path)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, np.int64, np.bool_])
def test_types(dtype, tmp_path):
    nodes = loop("y, z", "n, , x", "a", "go, b, b", "t = Transpose(a) c = Concat<axis=0>(t, t) b = Slice(c, lo, hi)")
    check(nodes, {"x": sample((4, 4), dtype)}, {"n": 3, "lo": [1], "hi": [5]}, outputs="yz", tmp_path=tmp_path)


def test_the_body_may_declare_the_turn_as_a_list():
    nodes = "y = Loop<body = g (int64[1] i, bool[1] go) => (go, i) { }>(n, yes)"
    assert_same(run(build(nodes, {}, CONSTANTS), {}), [np.int64([[0], [1], [2]])])


def test_more_shapes_than_a_loop_keeps_plans_for():
    nodes = loop("y", "n, , x", "float[] a", "go, b", "m = MatMul(a, w) s = Sign(m) b = Concat<axis=0>(s, x)")
    session = load(model := build(nodes, X | {"n": np.array(0)}, {"w": W}))
    for count in (30, 0, 5, 30):
        inputs = X | {"n": np.array(count)}
        assert_same(session.run(None, inputs), run_peer(model, inputs))


def test_a_turn_picks_its_slice_without_copying_the_whole():
    nodes = "t = Transpose<perm=[2, 0, 1]>(x)" + loop("y", "n, yes", "", "go, r", "r = Gather(t, i)")
    inputs = {"x": sample((2, 4, 3))}
    session = load(build(nodes, inputs, CONSTANTS))
    assert_same(session.run(None, inputs), [inputs["x"].transpose(2, 0, 1)])
    assert [step.op for step in session.steps(inputs, timed=True)][:2] == ["Loop", "Gather"]


QUANTIZED = (
    "k = DQ<axis=1>(w, sw) q = Q(x, s, z) d = DQ(q, s, z)"
    + loop(
        "o, all",
        "n, , d",
        "float[] a",
        "go, b, b",
        "aq = Q(a, s, z) ad = DQ(aq, s, z) m = MatMul(ad, k) r = Relu(m) bq = Q(r, s, z) b = DQ(bq, s, z)",
    )
    + "y = Q(o, s, z)",
    {"w": sample((4, 4), np.int8) // 2, "sw": [2**-5, 2**-6, 2**-4, 2**-5], "s": 0.25, "z": np.uint8(100), "n": 3},
)


def test_a_body_is_lowered_with_the_weights_of_an_outer_scope(tmp_path):
    nodes, constants = QUANTIZED
    session = check(nodes, X, constants, outputs=["y", "all"], tmp_path=tmp_path)
    for timed in (False, True):
        session = load(build(nodes, X, constants), strict=True)
        assert [step.is_integer for step in session.steps(X, timed=timed) if step.is_product] == [True]
    assert "Relu" not in [step.op for step in session.steps(X, timed=True)]
    assert_same(pickle.loads(pickle.dumps(session)).run(None, X), session.run(None, X))


def test_the_command_line_on_a_loop(cli, tmp_path):
    nodes, constants = QUANTIZED
    onnx.save(build(nodes, X, constants), tmp_path / "loop.onnx")
    listing = cli("inspect", tmp_path / "loop.onnx", "--shape", "x=3x4").stdout
    assert "Loop" in listing and "MatMul" in listing and "Turn" not in listing
    cli("lower", tmp_path / "loop.onnx", "-o", tmp_path / "lowered.onnx")
    assert_same(run(onnx.load(tmp_path / "lowered.onnx"), X), run(build(nodes, X, constants), X))


@pytest.mark.parametrize("scheme", ["static", "dynamic"])
def test_the_quantizer_goes_into_a_loop_that_fills_a_sequence(scheme, tmp_path):
    body = loop(
        "u, s", "n, , m, e", "float[] a, seq(float[]) p", "go, b, q", "b = MatMul(a, w) q = SequenceInsert(p, b)"
    )
    nodes = f"m = MatMul(x, w) e = SequenceEmpty() {body} c = ConcatFromSequence<axis=0>(s) y = MatMul(c, w)"
    inputs = {"x": sample((64, 16))}
    model = build(nodes, inputs, {"w": sample((16, 16), seed=1) / 8, "n": 2})
    onnx.save(model, tmp_path / "float.onnx")
    exint.quantize(tmp_path / "float.onnx", tmp_path / "codes.onnx", [inputs], scheme=scheme)
    quantized = onnx.load(tmp_path / "codes.onnx")
    assert [step.is_integer for step in load(quantized).steps(inputs, timed=True) if step.is_product] == [True] * 3
    assert_same(run(quantized, inputs), run(model, inputs), 0.2)
    assert_same(run_peer(quantized, inputs), run(model, inputs), 0.2)


@pytest.mark.parametrize(
    "nodes",
    [
        "r = RandomUniform<shape=[4]>()",
        "r = RandomNormalLike(w)",
        choice("r", "yes", ("p = RandomNormal<shape=[4]>()", "p"), ("q = Neg(w)", "q")),
    ],
)
def test_each_turn_draws_fresh_numbers(nodes, tmp_path):
    model = build(loop("y", "n, yes", "", "go, r", nodes), {}, CONSTANTS)
    load(model).save(tmp_path / "saved.onnx")
    for each in (model, onnx.load(tmp_path / "saved.onnx")):
        assert len({turn.tobytes() for turn in run(each, {})[0]}) == 3


def scan(attributes, inputs="h, x, u", outputs="y, z, v"):
    body = "g (float[] a, float[] p, float[] q) => (b, c, d) { s = Add(a, p) b = Sub(s, q) c = Neg(b) d = Mul(p, k) }"
    return f"{outputs} = Scan<num_scan_inputs=2 {attributes}, body = {body}>({inputs})"


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        ", scan_input_directions=[1, 0], scan_output_directions=[0, 1]",
        ", scan_input_axes=[1, -1], scan_output_axes=[-1, 1], scan_output_directions=[1, 0]",
    ],
)
def test_scan(attributes, tmp_path):
    inputs = {name: np.round(sample((3, 3, 3), seed=seed)) for seed, name in enumerate("xu")} | {"h": X["x"][:, :3]}
    check(scan(attributes), inputs, {"k": 2.0}, outputs="yzv", tmp_path=tmp_path)


@pytest.mark.parametrize("name", ["scan_input_directions", "scan_output_directions"])
def test_a_scan_goes_forward_or_back(name):
    inputs = {"x": sample((3, 3, 3)), "u": sample((3, 3, 3)), "h": X["x"][:, :3]}
    with pytest.raises(exint.Error, match=f"{name} has 2; expected 0 or 1"):
        load(build(scan(f", {name}=[0, 2]"), inputs, {"k": 2.0}, outputs="yzv"))


@pytest.mark.parametrize(("lengths", "directions"), [("", ""), ("n", ", directions=[0, 1]")])
def test_scan_of_opset_8(lengths, directions, tmp_path):
    inputs = {name: np.round(sample((2, 4, 3), seed=seed)) for seed, name in enumerate("xu")} | {"h": X["x"][:2, :3]}
    nodes = scan(directions, f"{lengths}, h, x, u")
    check(nodes, inputs, {"k": 2.0, "n": [4, 2]}, outputs="yzv", opset=8, tmp_path=tmp_path)


ENDLESS = loop("y", ", yes, x", "float[] a", "go, a", "")


def test_an_endless_loop_can_be_terminated():
    session, options = load(build(ENDLESS, X, CONSTANTS)), exint.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(exint.Error, match="cancelled"):
        session.run(None, X, options)


def test_an_endless_loop_can_be_interrupted():
    session = load(build(ENDLESS, X, CONSTANTS))
    threading.Timer(0.05, signal.raise_signal, (signal.SIGINT,)).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(None, X)


def test_scan_outputs_stop_at_the_memory_cap_and_carried_values_need_no_more():
    inputs = {"x": np.ones(2**14, np.float32), "n": np.array(1000)}
    session = load(build(loop("y", "n, yes", "", "go, x", ""), inputs, {"yes": True}), memory_limit=4 << 20, threads=1)
    with pytest.raises(LimitError, match=r"Loop 'y'.*memory cap"):
        session.run(None, inputs)
    assert session.run(None, inputs | {"n": np.array(9)})[0].shape == (9, 2**14)
    carried = build(loop("y", "n, , x", "float[] a", "go, b", "b = Add(a, x)"), inputs)
    assert_same(run(carried, inputs, memory_limit=1 << 20, threads=1), [inputs["x"] * 1001])


def nest(depth):
    nodes = f"r{depth} = Neg(x)"
    for level in reversed(range(depth)):
        nodes = loop(
            f"r{level}", "one, , x", f"float[] a{level}", f"g{level}, r{level + 1}", nodes, f"i{level}", f"g{level}"
        )
    return build(nodes, X, {"one": 1}, outputs=["r0"])


def test_nesting_has_a_limit(tmp_path):
    assert_same(run(nest(24), X), [-X["x"]])
    assert_same(run(saved(nest(5), tmp_path / "saved.onnx", X), X), [-X["x"]])
    with pytest.raises(LimitError, match="nested more than 24 deep"):
        load(nest(25))


def test_missing_operators_are_named_together_wherever_they_lie():
    inner = choice("b", "go", ("p = Bar(a)", "p"), ("q = my.Baz(a)", "q"))
    with pytest.raises(UnsupportedError, match=r"unsupported operators: Foo, Bar, my\.Baz$"):
        load(build("f = Foo(x)" + loop("y", "n, , f", "float[] a", "go, b", inner), X, CONSTANTS))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Loop(n, yes, x)", "body is missing"),
        (loop("y", "n, , x", "", "go, x", ""), r"body must have 3 input\(s\)"),
        (loop("y", "n, , x", "a", "go", ""), "expected at least 2"),
        (loop("y", "x, , x", "a", "go, a", ""), "is float32; expected int32 or int64"),
        (loop("y", "n, , x", "a", "a, a", ""), "is float32; expected bool"),
        (loop("y", "n, , x", "a", "go, i", ""), "give float32 and int64"),
        (loop("y, z", "n, , , x", "a, b", "go, b, b", ""), "initial value 0 is missing"),
        (loop("y", "n, yes", "", "go, s", "s = SequenceConstruct(x)"), "'s' is no tensor"),
        ("s = Shape(x)" + loop("y", "s, , x", "a", "go, a", ""), r"the trip count has shape \[2\]"),
        (loop("y", "n, , x", "a", "c, a", "c = IsNaN(a)"), r"the condition has shape \[3,4\]"),
        (loop("z, y", "n, , x", "a", "go, b, b", "b = Concat<axis=0>(a, a)"), r"shape \[12,4\] in turn 1"),
        (loop("y", "n, , x", "a", "go, b", "b = MatMul(a, a)"), "Loop 'y': MatMul 'b'"),
        ("y = Scan<num_scan_inputs=2, body = g (a) => (a) { }>(x)", "num_scan_inputs is 2"),
        ("y = Scan<num_scan_inputs=1, scan_input_axes=[0, 0], body = g (a) => (a) { }>(x)", "has 2 entries"),
        ("y = Scan<num_scan_inputs=2, body = g (a, b) => (c) { c = Add(a, b) }>(x, w)", "Gather 'y'"),
    ],
)
def test_faults_are_named(nodes, message):
    with pytest.raises(InvalidError, match=message):
        run(build(nodes, X, CONSTANTS), X)
