"""Attention as exporters spell it out, and as ONNX's and ONNX Runtime's other operators have it."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import exint
from graphs import assert_same, build, load, run, run_peer, sample, step_names

BATCH, HEADS, KEY_HEADS, SIZE = 2, 6, 2, 8
CONSTANTS = {
    "root": 0.6,
    "cap": 3.0,
    "zero": 0.0,
    "hidden": [-np.inf],
    "lowest": float(np.finfo("f4").min),
    "unit": 1.0,
    "end": [2**63 - 1],
    "ones": [1] * 5,
    "open": [-1] * 5,
    "tiles": [1, 1, 3, 1, 1],
    "apart": [0, 0, -1, SIZE],
    **{f"n{i}": [i] for i in range(9)},
    **{f"m{i}": [-i] for i in (1, 2)},
}

# Each makes `@wide` of `@all`, for keys and for values.
REPEATS = {
    "by its own shape": """@s = Shape(@all) @b = Gather(@s, n0) @h = Gather(@s, n1) @l = Gather(@s, n2)
        @d = Gather(@s, n3) @e = Concat<axis=0>(@b, @h, n3, @l, @d) @is = Equal(@e, open) @w = Where(@is, ones, @e)
        @u = Unsqueeze(@all, n2) @x = Expand(@u, @w) @hh = Mul(@h, n3) @r = Concat<axis=0>(@b, @hh, @l, @d)
        @wide = Reshape(@x, @r)""",
    "by the inputs' shapes": """@b = Shape<end=1>(q) @n = Shape<start=1, end=2>(q) @p = Shape<start=2, end=3>(p@)
        @l = Add(@n, @p) @e = Concat<axis=0>(@b, n2, n3, @l, n8) @u = Unsqueeze(@all, n2) @x = Expand(@u, @e)
        @r = Concat<axis=0>(@b, n6, @l, n8) @wide = Reshape(@x, @r)""",
    "by Tile": """@b = Shape<end=1>(@all) @tail = Shape<start=2>(@all) @u = Unsqueeze(@all, n2) @x = Tile(@u, tiles)
        @r = Concat<axis=0>(@b, m1, @tail) @wide = Reshape(@x, @r)""",
}
SWAPS = {
    "Transpose": "kt = Transpose<perm=[0,1,3,2]>(kwide)",
    "stack": """ws = Shape(kwide) wd = Slice(ws, m1, end) wl = Slice(ws, m2, m1) wb = Slice(ws, n0, m2)
        flat = Concat<axis=0>(m1, wl, wd) stacked = Reshape(kwide, flat) kg = Transpose<perm=[0,2,1]>(stacked)
        back = Concat<axis=0>(wb, wd, wl) kt = Reshape(kg, back)""",
}
CUT = "cs = Shape(kwide) cl = Gather(cs, n2) "
SCORES = {
    "sdpa": CUT
    + """qs = Mul(qh, root) scaled = Mul(kt, root) s = MatMul(qs, scaled) c = Slice(keep, n0, cl, n3, n1)
        m = Where(c, zero, hidden) t = Add(s, m) w = Softmax(t) nan = IsNaN(w) p = Where(nan, zero, w)""",
    "a scale from the shape": """qz = Shape(qh) qd = Slice(qz, m1, end) qf = Cast<to=1>(qd) qr = Sqrt(qf)
        qi = Div(unit, qr) f = Sqrt(qi) qs = Mul(qh, f) scaled = Mul(kt, f) s = MatMul(qs, scaled) p = Softmax(s)""",
    "eager": CUT
    + """s = MatMul(qh, kt) f = Mul(s, root) d = Div(f, cap) h = Tanh(d) e = Mul(h, cap) m = Slice(bias, n0, cl, m1)
        t = Add(e, m) p = Softmax(t)""",
    "a bias and a mask": CUT
    + """s = MatMul(qh, kt) c = Slice(keep, n0, cl, n3) b = Slice(bias, n0, cl, n3) a = Add(s, b)
        m = Where(c, zero, lowest) t = Add(a, m) p = Softmax(t)""",
}


def decoder(repeat, swap, scores, rows=3, past=5):
    inputs = {"q": sample((BATCH, rows, HEADS * SIZE))}
    for seed, name in enumerate("kv"):
        inputs[name] = sample((BATCH, KEY_HEADS, rows, SIZE), seed=seed)
        inputs[f"p{name}"] = sample((BATCH, KEY_HEADS, past, SIZE), seed=seed + 2)
    inputs["keep"] = np.tile(np.tri(rows, past + rows + 2, past, bool), (BATCH, 1, 1, 1))
    inputs["keep"][1, ..., : past + 1] = False  # so the first query sees nothing
    inputs["bias"] = sample((1, HEADS, rows, past + rows + 2))
    nodes = "qa = Reshape(q, apart) qh = Transpose<perm=[0,2,1,3]>(qa) " + " ".join(
        f"@all = Concat<axis=-2>(p@, @) {repeat}".replace("@", name) for name in "kv"
    )
    nodes += f" {swap} {scores} y = MatMul(p, vwide)"
    return build(nodes, inputs, CONSTANTS, outputs=["y", "kall", "vall"]), inputs


@pytest.mark.parametrize("repeat", REPEATS)
@pytest.mark.parametrize("swap", SWAPS)
@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize(("rows", "past"), [(3, 5), (1, 20), (4, 0)])
def test_a_decoders_attention_is_one_step_with_the_same_bits(repeat, swap, scores, rows, past):
    model, inputs = decoder(REPEATS[repeat], SWAPS[swap], SCORES[scores], rows, past)
    assert step_names(model, inputs) == ["ScaledAttention", "Copy"][: 1 + (rows > 1)]
    assert_same(run(model, inputs), run(model, inputs, lowering=False))
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@u = Unsqueeze(@all, n2) @x = Expand(@u, @e)", "@f = Concat<axis=0>(@b, n3, n2, @l, n8)"
         " @u = Unsqueeze(@all, n1) @x = Expand(@u, @f)"),
        ("@r = Concat<axis=0>(@b, n6, @l, n8)", "@ll = Mul(@l, n6) @r = Concat<axis=0>(@b, n1, @ll, n8)"),
        ("@r = Concat<axis=0>(@b, n6, @l, n8)", "@r = Concat<axis=0>(@b, n1, m1, n8)"),
        ("@r = Concat<axis=0>(@b, n6, @l, n8)", "@ll = Mul(@l, @b) @r = Concat<axis=0>(n1, n6, @ll, n8)"),
    ],
)  # fmt: skip
def test_what_only_looks_like_repeated_heads(old, new):
    repeat = REPEATS["by the inputs' shapes"]
    assert old in repeat
    model, inputs = decoder(repeat.replace(old, new), SWAPS["Transpose"], SCORES["a scale from the shape"])
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)


@pytest.mark.parametrize("has_past", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "wide", "axis"),
    [
        ((2, 1, 3, 4), (2, 2, 5, 4), (2, 2, 3, 4), -1),  # one head of queries for all
        ((3, 4), (2, 2, 5, 4), (2, 2, 3, 4), -1),
        ((1, 6, 3, 4), (1, 2, 5, 4), (2, 2, 3, 4), -1),  # the Expand widens other axes too
        ((2, 6, 3, 4), (2, 2, 5, 1), (2, 2, 3, 4), -1),
        ((2, 6, 3, 4), (1, 2, 5, 4), (1, 2, 3, 4), -1),  # one cache for the batch
        ((2, 2, 6, 3, 4), (2, 2, 5, 4), (2, 2, 3, 4), -1),
        ((2, 6, 3, 4), (2, 2, 5, 4), (2, 2, 3, 4), -2),
    ],
)
def test_repeated_heads_that_are_not_one_for_each_head_of_queries(queries, keys, wide, axis, has_past):
    batch, heads, repeats, size = wide
    length = keys[2] * (1 + has_past)
    lists = {"wide": [batch, heads, repeats, length, size], "joined": [batch, heads * repeats, length, size]}
    inputs = {"q": sample(queries)} | {name: sample(keys, seed=i) for i, name in enumerate(["k", "v", "pk", "pv"])}
    each = "@all = Concat<axis=2>(p@, @)" if has_past else "@all = Neg(@)"
    each += " @u = Unsqueeze(@all, n2) @x = Expand(@u, wide) @wide = Reshape(@x, joined) "
    nodes = each.replace("@", "k") + each.replace("@", "v") + SWAPS["Transpose"]
    nodes += f" s = MatMul(q, kt) p = Softmax<axis={axis}>(s) y = MatMul(p, vwide)"
    model = build(nodes, inputs, CONSTANTS | lists, outputs=["y", "kall", "vall"])
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)


@pytest.mark.parametrize("index", [1, 2, -1])
def test_sizes_after_a_slice_that_is_longer_than_the_shape(index):
    nodes = """a = Abs(x) s = Shape<end=2>(a) list = Concat<axis=0>(s, n1, m1) b = Tile(a, n8) c = Reshape(b, list)
        t = Shape(c) y = Gather(t, index)"""
    inputs = {"x": sample((3,))}
    assert run(build(nodes, inputs, CONSTANTS | {"index": index}), inputs)[0] == (3, 1, 8)[index]


@pytest.mark.parametrize("use", ["Gather(table, size)", "Reshape(table, size)"])
def test_a_known_size_that_would_fail_in_a_branch_that_is_not_taken(use):
    nodes = f"""r = Reshape(x, n6) y = If(c) <
        then_branch = taken () => (float[n] a) {{ s = Shape(r) all = Gather(s, n0) size = Add(all, n1) a = {use} }},
        else_branch = other () => (float[n] b) {{ b = Neg(r) }}>"""
    inputs = {"x": sample((2, 3)), "c": np.array(False)}
    assert_same(run(build(nodes, inputs, CONSTANTS | {"table": [1.0, 2.0]}), inputs), [-inputs["x"].ravel()])


def test_a_present_that_is_read_before_and_after_attention():
    scores = "early = ReduceMean(kall) qs = Add(qh, early) s = MatMul(qs, kt) p = Softmax(s)"
    model, inputs = decoder(REPEATS["by Tile"], SWAPS["Transpose"], scores)
    model.graph.node.append(onnx.helper.make_node("Neg", ["kall"], ["late"]))
    model.graph.output[2].name = "late"
    assert step_names(model, inputs).count("ScaledAttention") == 1
    assert_same(run(model, inputs), run(model, inputs, lowering=False))


@pytest.mark.parametrize("causal", [0, 1])
def test_onnx_attention_after_concats(causal):
    inputs = decoder("", "", "")[1]
    inputs["keep"] = inputs["keep"][..., :-2].copy()
    nodes = f"""qa = Reshape(q, apart) qh = Transpose<perm=[0,2,1,3]>(qa) kall = Concat<axis=-2>(pk, k)
        vall = Concat<axis=-2>(pv, v) y = Attention<is_causal={causal}, softcap=4.0>(qh, kall, vall, keep)"""
    model = build(nodes, inputs, CONSTANTS, outputs=["y", "kall", "vall"], opset=24)
    assert causal or "Concat" not in step_names(model, inputs)
    assert_same(run(model, inputs), ReferenceEvaluator(model).run(None, inputs), 1e-5)


@pytest.mark.parametrize(
    ("shape", "table", "cut", "is_one_step"),
    [
        ((2, 5, 3, 20), (2, 1, 5, 20), "Div(size, n2)", True),
        ((2, 5, 3, 8), (5, 8), "Identity(n4)", True),
        ((2, 5, 3, 8), (5, 8), "Identity(n3)", False),
        ((2, 5, 3, 7), (5, 7), "Div(size, n2)", False),
        ((1, 5, 3, 8), (2, 1, 5, 1), "Identity(n4)", False),
    ],
)
def test_rotary_embedding_that_is_spelt_out(shape, table, cut, is_one_step):
    inputs = {"t": sample(shape), "cos": sample(table, seed=1), "sin": sample(table, seed=2)}
    nodes = f"""x = Transpose<perm=[0,2,1,3]>(t) s = Shape(x) size = Gather(s, n3) cut = {cut}
        low = Slice(x, n0, cut, n3) high = Slice(x, cut, end, n3, n1) minus = Neg(high) r = Concat<axis=-1>(minus, low)
        a = Mul(x, cos) b = Mul(sin, r) z = Add(a, b) y = Transpose<perm=[0,2,1,3]>(z)"""
    model = build(nodes, inputs, CONSTANTS)
    assert (step_names(model, inputs) == ["RotateHalves"]) == is_one_step
    assert_same(run(model, inputs, threads=2), run_peer(model, inputs))


def multi_head(form, extras="", past=0, outputs=("y",), **attributes):
    """The model and its inputs; then the same with separate operands, which is all that ONNX Runtime's CPU takes."""
    rows, keys = 3, 3 if form == "qkv" or past else 5
    q, k, v = (sample((BATCH, n, HEADS, SIZE), seed=seed) for seed, n in enumerate((rows, keys, keys)))
    plain = {name: x.reshape(BATCH, -1, HEADS * SIZE) for name, x in zip("qkv", (q, k, v), strict=True)}
    heads = {"q": plain["q"], "k": k.transpose(0, 2, 1, 3).copy(), "v": v.transpose(0, 2, 1, 3).copy()}
    operands = {"plain": plain, "heads": heads, "kv": {"q": plain["q"], "k": np.stack([k, v], 3)}}.get(form)
    optional = {
        "b": sample((3 * HEADS * SIZE,)),
        "ends": np.array([2, keys + past], "i4"),
        "kept": (np.arange(keys + past) >= np.array([[1], [0]])).astype("i4"),
        "bias": sample((1, HEADS, rows, keys + past)),
        "pk": sample((BATCH, HEADS, past, SIZE), seed=3),
        "pv": sample((BATCH, HEADS, past, SIZE), seed=4),
    }
    given = {name: value for name, value in optional.items() if name in extras.split() or (past and name[0] == "p")}
    settings = ", ".join(f"{name}={value}" for name, value in ({"num_heads": HEADS} | attributes).items())
    for inputs in ((operands or {"q": np.stack([q, k, v], 3)}) | given, (heads if form == "heads" else plain) | given):
        slots = ["q", "k", "v", "b", "ends" if "ends" in given else "kept", "bias", "pk", "pv"]
        names = ", ".join(name if name in inputs else '""' for name in slots)
        nodes = f"{', '.join(outputs)} = com.microsoft.MultiHeadAttention<{settings}>({names})"
        model = build(nodes, inputs, outputs=outputs)
        model.graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT  # the peer cannot infer that of qk
        yield model, inputs


@pytest.mark.parametrize("form", ["plain", "heads", "kv", "qkv"])
@pytest.mark.parametrize("extras", ["", "b ends", "kept bias"])
def test_multi_head_attention(form, extras):
    own, peer = multi_head(form, extras, scale=0.2)
    assert_same(run(*own), run_peer(*peer), 1e-4)


@pytest.mark.parametrize("extras", ["", "bias", "b kept"])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("outputs", [("y", "ok", "ov"), ("y", "ok", "ov", "qk")])
def test_multi_head_attention_with_a_past(extras, causal, outputs):
    own, peer = multi_head("plain", extras, 4, outputs, unidirectional=causal)
    assert_same(run(*own), run_peer(*peer), 1e-4)
    assert_same(run(*own), run(*own, lowering=False))


def test_multi_head_attention_in_a_shared_buffer():
    (model, inputs), _ = multi_head("plain", "kept", 4, ("y", "ok", "ov"), unidirectional=1)
    want = run(model, inputs)
    model.graph.node[0].input.append("length")
    model.graph.input.append(onnx.helper.make_tensor_value_info("length", onnx.TensorProto.INT32, [1]))
    roomy = inputs | {name: np.pad(inputs[name], [(0, 0), (0, 0), (0, 6), (0, 0)]) for name in ("pk", "pv")}
    y, *present = run(model, roomy | {"length": np.array([4], "i4")})
    assert_same([y] + [x[:, :, :7] for x in present], want)
    with pytest.raises(exint.Error, match="11"):
        run(model, roomy | {"length": np.array([8], "i4")})


def self_attention(inputs, attributes):
    names = 'x, w, "", "", past' + (', "", length' if "length" in inputs else "")
    nodes = f"y, present = com.microsoft.Attention<num_heads=2, unidirectional=1, {attributes}>({names})"
    return run(build(nodes, inputs, {"w": sample((4, 48)) / 4}, outputs=["y", "present"]), inputs)


@pytest.mark.parametrize("turned", [8, 4])
@pytest.mark.parametrize("shared", [0, 1])
def test_self_attention_that_rotates(turned, shared):
    x, past = sample((2, 3, 4)), sample((2, 2, 2, 5, 8))
    q, k, v = (x @ (sample((4, 48)) / 4)).reshape(2, 3, 3, 2, 8).transpose(2, 0, 3, 1, 4).copy()
    angles = np.arange(5, 8)[:, None] / 10000 ** (np.arange(0, turned, 2) / turned)
    for part in q, k:
        pairs = (part[..., : turned // 2] + 1j * part[..., turned // 2 : turned]) * np.exp(1j * angles)
        part[..., :turned] = np.concatenate([pairs.real, pairs.imag], -1)
    present = np.concatenate([past, np.stack([k, v])], 3)
    weights = np.exp(q @ present[0].swapaxes(2, 3) / 8**0.5) * np.tri(3, 8, 5, dtype="f4")
    y = (weights / weights.sum(-1, keepdims=True) @ present[1]).swapaxes(1, 2).reshape(2, 3, 16)

    inputs = {"x": x, "past": past}
    if shared:
        inputs |= {"past": np.pad(past, [(0, 0)] * 3 + [(0, 5), (0, 0)]), "length": np.array(5, "i4")}
    got = self_attention(inputs, f"do_rotary=1, rotary_embedding_dim={turned}, past_present_share_buffer={shared}")
    assert got[1].shape[3] == (10 if shared else 8)
    assert_same([got[0], got[1][:, :, :, :8]], [y, present], 1e-4)


def test_attention_operators_can_be_quantized_around(tmp_path):
    inputs = {"x": sample((2, 3, 32))}
    nodes = """q = MatMul(x, w) a = com.microsoft.MultiHeadAttention<num_heads=2>(q, q, x)
        y = Attention<q_num_heads=2, kv_num_heads=2>(a, a, x)"""
    model = build(nodes, inputs, {"w": sample((32, 32)) / 32}, opset=23)
    exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", scheme="dynamic")
    assert_same(run(onnx.load(tmp_path / "q.onnx"), inputs), run(model, inputs), 0.2)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Attention(x, x, x)", "part into 0 heads"),
        ("y = Attention(h, x, x)", "K has shape"),
        ('y = Attention(h, h, h, "", h)', "come together"),
        ("y = Attention(h, h, h, x)", "do not fit"),
        ("y = Attention<left_window_size=-2>(h, h, h)", "below -1"),
        ('y, "", "", s = Attention<qk_matmul_output_mode=4>(h, h, h)', "expected 0 to 3"),
        ("y = com.microsoft.MultiHeadAttention<num_heads=3>(x, x, x)", "query has shape"),
        ("y = com.microsoft.MultiHeadAttention<num_heads=2>(x, h, h)", "key has shape"),
        ("y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, x)", "bias has shape"),
        ('y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, "", "", "", "", "", i)', "needs a past"),
        ("y = TensorScatter(h, x)", "does not fit"),
        ("y = TensorScatter(x, x, i)", "out of range"),
    ],
)
def test_faults(nodes, message):
    inputs = {"x": sample((2, 3, 4)), "h": sample((2, 1, 3, 4)), "i": np.array([0, 1], "i8")}
    with pytest.raises(exint.Error, match=message):
        load(build(nodes, inputs, opset=25)).run(None, inputs)
