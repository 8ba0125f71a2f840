"""GroupQueryAttention, and the promise that a token's bits do not depend on what it came with."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample, step_names

HEADS, KEY_HEADS, SIZE, POSITIONS = 6, 2, 32, 200
OUTPUTS = ["y", "keys", "values"]
ANGLES = np.arange(POSITIONS)[:, None] * 0.8 ** np.arange(SIZE // 2)


def group_query(inputs, attributes="", *, pairs=SIZE // 2):
    """The node takes whichever of its optional inputs are in `inputs`."""
    constants = {"cos": np.cos(ANGLES[:, :pairs]).astype("f4"), "sin": np.sin(ANGLES[:, :pairs]).astype("f4")}
    if "do_rotary" not in attributes:
        constants = {}
    order = ["q", "k", "v", "past_k", "past_v", "lengths", "total", "cos", "sin", "positions", "bias", "sinks"]
    names = ", ".join(name if name in inputs | constants else '""' for name in order)
    attributes = ", ".join(filter(None, [f"num_heads={HEADS}, kv_num_heads={KEY_HEADS}", attributes]))
    nodes = f"y, keys, values = com.microsoft.GroupQueryAttention<{attributes}>({names})"
    return build(nodes, inputs, constants, outputs=OUTPUTS)


def step_inputs(tokens, past, lengths, total=None):
    """`lengths` counts the new tokens too."""
    batch = len(lengths)
    return {
        "q": sample((batch, tokens, HEADS * SIZE)) / 2,
        "k": sample((batch, tokens, KEY_HEADS * SIZE), seed=1) / 2,
        "v": sample((batch, tokens, KEY_HEADS * SIZE), seed=2),
        "past_k": sample((batch, KEY_HEADS, past, SIZE), seed=3) / 2,
        "past_v": sample((batch, KEY_HEADS, past, SIZE), seed=4),
        "lengths": np.array(lengths, "i4") - 1,
        "total": np.array(total or max(lengths), "i4"),
    }


def without_padding(outputs, lengths):
    y, keys, values = outputs
    return [part for i, n in enumerate(lengths) for part in (y[i, :n], keys[i, :, :n], values[i, :, :n])]


STEPS = {
    "prompt": (70, 0, [70]),
    "padded prompts": (20, 0, [20, 7, 1]),
    "next chunk": (9, 40, [49]),
    "one token": (1, 99, [100]),
    "tokens at other lengths": (1, 50, [51, 3, 17]),
    "past as long as the present": (1, 64, [30, 12]),
    "prompt into such a past": (11, 64, [11, 5]),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("attributes", "extra"),
    [
        ("", ""),
        ("do_rotary=1, scale=0.1", "packed"),
        ("do_rotary=1, rotary_interleaved=1, local_window_size=5", "half turned"),
        ("do_rotary=1", "positions"),
        ("softcap=1.5, smooth_softmax=1", ""),
        ("softcap=2.0", "bias"),
        ("local_window_size=33", "sinks"),
        ("causal=0", ""),
    ],
)
def test_group_query_attention(step, attributes, extra):
    tokens, _, lengths = STEPS[step]
    inputs = step_inputs(*STEPS[step])
    if extra == "packed":
        inputs["q"] = np.concatenate([inputs["q"], inputs.pop("k"), inputs.pop("v")], axis=2)
    if extra == "positions":
        inputs["positions"] = 9 + np.arange(tokens) * 2 + np.arange(len(lengths))[:, None]
    if extra == "bias":
        inputs["bias"] = sample((len(lengths), 1, tokens, max(lengths)))
    if extra == "sinks":
        inputs["sinks"] = sample((HEADS,))
    model = group_query(inputs, attributes, pairs=8 if extra == "half turned" else SIZE // 2)
    got, want = run(model, inputs, threads=2), run_peer(model, inputs)
    assert [a.shape for a in got] == [a.shape for a in want]
    assert_same(without_padding(got, lengths), without_padding(want, lengths), 1e-4)


def test_it_is_one_step_where_the_total_is_a_shape():
    inputs = step_inputs(1, 5, [6]) | {"mask": np.ones((1, 6), "i8")}
    del inputs["total"]
    nodes = f"""s = Shape<start=1>(mask) total = Cast<to=6>(s) y, keys, values = com.microsoft.GroupQueryAttention
        <num_heads={HEADS}, kv_num_heads={KEY_HEADS}>(q, k, v, past_k, past_v, lengths, total)"""
    assert step_names(build(nodes, inputs, outputs=OUTPUTS), inputs) == ["ScaledAttention"]


@pytest.mark.parametrize(
    ("attributes", "change", "message"),
    [
        ("", {"lengths": np.array([6], "i4")}, "seqlens_k of sequence 0 is 6; expected -1 to 5"),
        ("", {"lengths": np.array([-2], "i4")}, "seqlens_k of sequence 0 is -2"),
        ("", {"lengths": np.array([5, 5], "i4")}, "lengths have shape"),
        ("", {"total": np.array(0, "i4")}, "total_sequence_length is 0"),
        ("", {"q": sample((1, 1, 100))}, "does not fit 6 heads"),
        ("", {"k": sample((1, 1, 32))}, "do not fit"),
        ("", {"past_v": sample((1, KEY_HEADS, 4, SIZE))}, "do not fit a past"),
        ("", {"past_k": sample((1, 3, 5, SIZE))}, "do not fit a past"),
        ("", {"bias": sample((1, 1, 1, 7))}, "the masks"),
        ("", {"sinks": sample((5,))}, "sinks have shape"),
        ("do_rotary=1", {"positions": np.array([[POSITIONS]])}, "position 200, but the model has 200"),
        ("do_rotary=1", {"positions": np.array([[-1]])}, "position -1"),
        ("do_rotary=1", {"positions": np.array([[1, 2]])}, "positions have shape"),
        ("do_rotary=1", step_inputs(1, POSITIONS, [POSITIONS + 1]), "position 200"),
        ("local_window_size=0", {}, "local_window_size"),
        ("sliding_window_cache=1", {}, "sliding_window_cache"),
    ],
)
def test_faults(attributes, change, message):
    inputs = step_inputs(1, 5, [6]) | change
    with pytest.raises(exint.Error, match=message):
        run(group_query(inputs, attributes), inputs)


@pytest.mark.parametrize("attributes", ["do_rotary=1", "do_rotary=1, local_window_size=21, softcap=3.0"])
def test_a_token_has_the_same_bits_in_a_prompt_alone_and_in_a_batch(attributes, monkeypatch):
    length = 90
    prompt = step_inputs(length, 0, [length])
    model = group_query(prompt, attributes)
    y, keys, values = run(model, prompt, threads=1)

    def tokens_at(places, count=1):
        """A batch whose sequences stand at those places of the prompt. Their padding is NaN."""
        past = max(places)
        is_padding = (np.arange(past) >= np.array(places)[:, None])[:, None, :, None]
        return {name: np.stack([prompt[name][0, at : at + count] for at in places]) for name in "qkv"} | {
            "past_k": np.where(is_padding, np.float32("nan"), keys[:, :, :past]),
            "past_v": np.where(is_padding, np.float32("nan"), values[:, :, :past]),
            "lengths": np.array(places, "i4") + (count - 1),
            "total": np.array(past + count, "i4"),
        }

    for isa in exint.available_isas():
        monkeypatch.setenv("EXINT_ISA", isa)
        for threads in (1, 3):
            session = load(model, threads=threads)
            assert_same(session.run(None, prompt), [y, keys, values])
            for places, count in [([0], 1), ([17], 1), ([89], 1), ([33], 40), ([70, 1, 48, 15], 1), ([5, 60], 7)]:
                want = np.stack([y[0, at : at + count] for at in places])
                assert_same(session.run(["y"], tokens_at(places, count)), [want])


@pytest.mark.parametrize("hiding", [-np.inf, np.finfo("f4").min])
def test_padding_anywhere_changes_no_bit(hiding):
    length, padded = 45, 100
    prompt = step_inputs(length, 0, [length]) | {"bias": np.zeros((1, 1, length, length), "f4")}
    session = load(group_query(prompt))
    want = session.run(["y"], prompt)[0]
    scattered = np.sort(np.random.default_rng(0).choice(padded, length, replace=False))
    for places in (np.arange(length) + 55, np.arange(length) + 3, scattered):
        inputs = step_inputs(padded, 0, [padded]) | {"bias": np.full((1, 1, padded, padded), hiding, "f4")}
        inputs["bias"][..., places] = 0
        for name in "qkv":
            inputs[name][:] = np.nan
            inputs[name][:, places] = prompt[name]
        assert_same([session.run(["y"], inputs)[0][:, places]], [want])


def rounded(name, scale, zero="zero"):
    """Makes `name`, by Q and DQ, of `name`_."""
    return f"{name}_codes = Q({name}_, {scale}, {zero}) {name} = DQ({name}_codes, {scale}, {zero})"


def between_q_and_dq(middle):
    """`middle` makes the weights p_ of the scores s_."""
    operands = " ".join(rounded(name, "fine") for name in "qkv")
    return f"""{operands} t = Transpose<perm=[0,1,3,2]>(k) s_ = MatMul(q, t) {middle} {rounded("p", "tiny", "least")}
        y_ = MatMul(p, v) {rounded("y", "fine")}"""


MIDDLES = {
    "float": "a = Div(s_, eight) b = Add(a, mask) p_ = Softmax(b)",
    "codes": f"""{rounded("s", "coarse")} a_ = Div(s, eight) {rounded("a", "fine")} m_ = Identity(mask)
        {rounded("m", "fine")} b_ = Add(a, m) {rounded("b", "fine")} p_ = Softmax(b)""",
    "guarded": f"""{rounded("s", "coarse")} b = Where(keep, s, nothing) e = Softmax(b) n = IsNaN(e)
        p_ = Where(n, none, e)""",
    "flattened": "a = Add(s_, mask) f = Flatten<axis=3>(a) e = Softmax(f) shape = Shape(a) p_ = Reshape(e, shape)",
}


def quantized_attention(middle, shape, keys, dtype=np.uint8, outputs=("y",)):
    batch, heads, rows, size = shape
    inputs = {"q_": sample(shape), "k_": sample((batch, 1, keys, size), seed=1)}
    inputs |= {"v_": sample((batch, heads, keys, size + 3)), "mask": sample((batch, 1, 1, keys))}
    inputs["keep"] = np.tri(rows, keys, -1, bool)
    limits = np.iinfo(dtype)
    steps = (limits.max - limits.min) / 255
    constants = {"fine": 0.05 / steps, "coarse": 0.4 / steps, "tiny": 1 / 255 / steps, "least": dtype(limits.min)}
    constants |= {"zero": dtype((limits.min + limits.max) // 2), "eight": 8.0, "nothing": -np.inf, "none": 0.0}
    return build(between_q_and_dq(MIDDLES[middle]), inputs, constants, outputs=outputs), inputs


def algorithms(model, inputs):
    return [step.algorithm for step in load(model).steps(inputs)]


@pytest.mark.parametrize("middle", MIDDLES)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16])
@pytest.mark.parametrize(("shape", "keys"), [((2, 3, 59, 16), 71), ((1, 1, 131, 9), 1100), ((3, 4, 1, 32), 1400)])
def test_attention_between_q_and_dq_is_one_step_with_the_same_bits(middle, dtype, shape, keys):
    model, inputs = quantized_attention(middle, shape, keys, dtype)
    whole = quantized_attention(middle, shape, keys, dtype, outputs=("y", "p_codes"))[0]
    assert "attention" in algorithms(model, inputs)
    assert "attention" not in algorithms(whole, inputs)
    for threads in (1, 3):
        assert_same(run(model, inputs, threads=threads), run(whole, inputs)[:1])


def test_attention_between_q_and_dq_does_not_keep_its_scores():
    model, inputs = quantized_attention("codes", (1, 1, 3000, 8), 3000)
    assert run(model, inputs, threads=1, memory_limit=3 << 20)[0].shape == (1, 1, 3000, 11)


@pytest.mark.parametrize(
    "middle",
    [
        "a = Transpose<perm=[0,1,3,2]>(s) b = Add(s, a) p = Softmax(b)",
        "a = Tanh(s) p = Softmax<axis=2>(a)",
        "a = Softmax(s) m = ReduceMax(a) p = Div(a, m)",
        "a = Softmax(s) p = Transpose<perm=[1,0,2,3]>(a)",
        "u = MatMul(k, t) a = Mul(s, u) p = Softmax(a)",
        "a = Softmax(s) b = Sigmoid(s) c = Softmax(b) p = Mul(a, c)",
    ],
)
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_other_steps_between_two_products_keep_their_bits(middle, dtype):
    inputs = {name: sample((2, 2, 70, 8), dtype, seed) / 2 for seed, name in enumerate("qkv")}
    nodes = f"t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) {middle} y = MatMul(p, v)"
    assert_same(run(build(nodes, inputs), inputs), run(build(nodes, inputs, outputs=["y", "p"]), inputs)[:1])


@pytest.mark.parametrize(
    ("q", "k", "v", "mask"),
    [
        ((5, 8), (8, 9), (9, 4), (9,)),
        ((3, 50, 8), (8, 9), (3, 9, 4), (3, 1, 1)),
        ((2, 3, 4, 5, 8), (2, 1, 4, 8, 9), (3, 1, 9, 4), (2, 1, 1, 5, 9)),
        ((5, 8), (2, 3, 8, 9), (9, 4), (4, 1, 1, 1, 9)),
        ((2, 5, 8), (2, 8, 0), (2, 0, 4), (0,)),
    ],
)
def test_operands_of_any_rank_broadcast(q, k, v, mask):
    inputs = {"q": sample(q), "k": sample(k), "v": sample(v), "mask": sample(mask)}
    model = build("s = MatMul(q, k) t = Add(s, mask) p = Softmax(t) y = MatMul(p, v)", inputs)
    assert_same(run(model, inputs, threads=2), run(model, inputs, lowering=False))


def test_a_long_prompt_does_not_keep_its_scores():
    inputs = {name: sample((1, 1, 3000, 8), seed=seed) for seed, name in enumerate("qkv")}
    nodes = "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)"
    assert run(build(nodes, inputs), inputs, threads=1, memory_limit=3 << 20)[0].shape == (1, 1, 3000, 8)


def test_a_layer_that_shares_a_cache_has_no_new_keys():
    inputs = step_inputs(3, 20, [20])
    inputs |= {"k": inputs["k"][:, :0], "v": inputs["v"][:, :0]}
    model = group_query(inputs, "do_rotary=1")
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)
