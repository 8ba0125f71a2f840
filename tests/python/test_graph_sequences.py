"""Sequences and optionals inside a graph."""

import numpy as np
import pytest

from exint.errors import InvalidError, UnsupportedError
from graphs import assert_same, build, load, run, sample, step_names
from nested import check, choice, loop

X = {"x": np.round(sample((4, 6)))}
CONSTANTS = {"zero": 0, "one": 1, "two": 2, "last": -1, "four": 4, "sizes": [1, 0, 5], "yes": True, "no": False}
PAIR = "n = Neg(x) s = SequenceConstruct(x, n)"
JOIN = "y = ConcatFromSequence<axis=0>(t)"
STACK = "y = ConcatFromSequence<axis=-1, new_axis=1>(t)"
NONE = "Optional<type: type_proto = {}>()"

SEQUENCES = {
    "construct and pick": f"{PAIR} y = SequenceAt(s, last)",
    "construct and stack": f"n = Neg(x) t = SequenceConstruct(x, n, x) {STACK}",
    "append": f"n = Neg(x) e = SequenceEmpty() s = SequenceInsert(e, x) t = SequenceInsert(s, n) {JOIN}",
    "append to a pair": f"{PAIR} t = SequenceInsert(s, n) {STACK}",
    "insert": f"{PAIR} a = Abs(x) t = SequenceInsert(s, a, last) {JOIN}",
    "erase": f"{PAIR} u = SequenceInsert(s, x, two) v = SequenceErase(u, zero) t = SequenceErase(v) {JOIN}",
    "an older sequence stays": f"{PAIR} u = SequenceErase(s) a = SequenceAt(s, last) "
    f"t = SequenceInsert(u, a, zero) {JOIN}",
    "length": f"{PAIR} y = SequenceLength(s)",
    "split by one": f"t = SplitToSequence<axis=1>(x) {JOIN.replace('axis=0', 'axis=0, new_axis=1')}",
    "unbind": f"t = SplitToSequence<keepdims=0>(x) {STACK}",
    "unbind and pick": "t = SplitToSequence<axis=-1, keepdims=0>(x) y = SequenceAt(t, two)",
    "split by a size": "t = SplitToSequence<axis=1>(x, four) y = SequenceAt(t, last)",
    "split by sizes": "t = SplitToSequence<axis=1>(x, sizes) a = SequenceAt(t, two) b = SequenceAt(t, zero) "
    "y = Add(a, b)",
    "shapes": "a = Shape(x) n = NonZero(x) b = Shape(n) s = SequenceConstruct(a) "
    f"t = SequenceInsert(s, b, zero) {JOIN}",
    "through a loop": "e = SequenceEmpty()"
    + loop("t", "four, , e", "seq(float[]) a", "go, b", "r = Gather(x, i) n = Neg(r) b = SequenceInsert(a, n)")
    + STACK,
    "read in a loop": "s = SplitToSequence(x)" + loop("y", "four, yes", "", "go, n", "r = SequenceAt(s, i) n = Neg(r)"),
    "changed in a loop that reads it": f"{PAIR}"
    + loop("y", "two, yes", "", "go, c", "u = SequenceInsert(s, x) c = SequenceLength(u)"),
    "shapes from a loop's plans": "e = SequenceEmpty<dtype=7>() k = Mul(four, four)"
    + loop(
        "t, z",
        "k, , e, x",
        "seq(int64[]) a, float[] c",
        "go, b, d",
        "d = Concat<axis=0>(c, x) h = Shape(d) b = SequenceInsert(a, h)",
    )
    + JOIN,
    **{
        f"through a branch, {taken}": PAIR
        + choice("t", taken, ("p = SequenceErase(s) q = SequenceInsert(p, x)", "q"), ("e = Identity(s)", "e"))
        + JOIN
        for taken in ("yes", "no")
    },
    "a branch that is not taken": "e = SequenceEmpty()"
    + choice("y", "no", ("p = SequenceAt(e, four)", "p"), ("q = Neg(x)", "q")),
    "map": f"{PAIR} t, u = SequenceMap<body = g (float[] a, float[] b, float[] c) => (float[] d, int64[] h) "
    f"{{ m = Mul(a, b) d = Add(m, c) h = Shape(a) }}>(s, x, s) {JOIN}",
    "optional tensor": "o = Optional(x) y = OptionalGetElement(o)",
    "optional sequence": f"{PAIR} o = Optional(s) t = OptionalGetElement(o) {JOIN}",
    "an empty sequence is something": "e = SequenceEmpty() o = Optional(e) y = OptionalHasElement(o)",
    "no tensor": f"o = {NONE.format('float[4]')} y = OptionalHasElement(o)",
    "no sequence": f"o = {NONE.format('seq(int64[])')} y = OptionalHasElement(o)",
    "no optional": "y = OptionalHasElement(x)",
    "optional from a branch": choice("o", "no", ("p = Optional(x)", "p"), (f"q = {NONE.format('float[]')}", "q"))
    + "h = OptionalHasElement(o)"
    + choice("y", "h", ("a = OptionalGetElement(o)", "a"), ("b = Neg(x)", "b")),
    "optional through a loop": f"e = {NONE.format('float[]')}"
    + loop(
        "o",
        "four, , e",
        "optional(float[]) a",
        "go, b",
        "h = OptionalHasElement(a)"
        + choice("c", "h", ("g = OptionalGetElement(a) p = Add(g, x)", "p"), ("q = Neg(x)", "q"))
        + "b = Optional(c)",
    )
    + "y = OptionalGetElement(o)",
}


@pytest.mark.parametrize("nodes", SEQUENCES.values(), ids=SEQUENCES)
def test_sequences(nodes, tmp_path):
    check(nodes, X, CONSTANTS, tmp_path=tmp_path)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float16, np.bool_])
def test_types(dtype, tmp_path):
    nodes = "c = Concat<axis=0>(x, x) s = SequenceConstruct(x, c)"
    nodes += choice("t", "yes", ("p = SequenceInsert(s, x, one)", "p"), ("q = Identity(s)", "q")) + JOIN
    check(nodes, {"x": sample((2, 3), dtype)}, CONSTANTS, tmp_path=tmp_path)


def test_sequences_that_the_graph_spells_out_leave_no_trace():
    nodes = """s = SplitToSequence<axis=1>(x, two) a = SequenceAt(s, zero) b = SequenceAt(s, last) m = Mul(a, b)
        e = SequenceEmpty() u = SequenceInsert(e, m) t = SequenceInsert(u, a)
        y = ConcatFromSequence<axis=0, new_axis=1>(t)"""
    assert step_names(build(nodes, X, CONSTANTS), X) == ["Mul", "Copy", "Copy"]


def test_codes_pass_through_a_split(tmp_path):
    nodes = """q = Q(x, scale) d = DQ(q, scale) s = SplitToSequence(d, two) a = SequenceAt(s, one) k = DQ(w, scale)
        m = MatMul(a, k) p = SequenceConstruct(m, a) t = SequenceErase(p)
        c = ConcatFromSequence<axis=1>(t) y = Q(c, scale)"""
    session = check(nodes, X, CONSTANTS | {"scale": 0.5, "w": sample((6, 2), np.uint8) // 64}, tmp_path=tmp_path)
    assert [step.is_integer for step in session.steps(X, timed=True) if step.is_product] == [True]


def test_a_loop_that_replaces_a_tensor_frees_the_old_one():
    inputs = {"x": np.ones(2**14, np.float32)}
    body = "t = SequenceAt(a, zero) u = Add(t, x) e = SequenceErase(a) b = SequenceInsert(e, u)"
    nodes = (
        "s = SequenceConstruct(x)" + loop("r", "n, , s", "seq(float[]) a", "go, b", body) + "y = SequenceAt(r, zero)"
    )
    assert_same(
        run(build(nodes, inputs, {"n": 500, "zero": 0}), inputs, memory_limit=1 << 20, threads=1), [inputs["x"] * 501]
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (f"{PAIR} y = SequenceAt(s, two)", "position 2 lies outside a sequence of 2"),
        ("s = SplitToSequence(x) y = SequenceAt(s, four)", "position 4 lies outside a sequence of 4"),
        (f"{PAIR} t = SequenceInsert(s, x, four) {JOIN}", "position 4 lies outside"),
        (f"e = SequenceEmpty() t = SequenceErase(e) {JOIN}", "position -1 lies outside a sequence of 0"),
        (f"{PAIR} y = SequenceAt(s, sizes)", r"the position has shape \[3\]"),
        (f"t = SequenceEmpty() {JOIN}", "its sequence is empty"),
        (f"t = SplitToSequence<axis=1>(x, four) {JOIN}", "cannot be joined"),
        (f"t = SplitToSequence(x, sizes) {JOIN}", "do not add up"),
        (f"t = SplitToSequence(x, zero) {JOIN}", "split is 0"),
        (f"{PAIR} y = Neg(s)", "is a sequence; expected a tensor"),
        ("y = SequenceLength(x)", "is a tensor; expected a sequence"),
        ("o = Optional(x) y = SequenceLength(o)", "is an optional; expected a sequence"),
        (f"{PAIR} t = SequenceInsert(s, one) {JOIN}", "is int64; expected float32"),
        (PAIR + choice("y", "yes", ("", "s"), ("", "x")), "give a sequence of float32 and float32"),
        ("o = Optional() y = OptionalHasElement(o)", "needs an input, or the type"),
        (f"o = {NONE.format('float[]')} y = OptionalGetElement(o)", "outside a sequence of 0"),
    ],
)
def test_faults_are_named(nodes, message):
    with pytest.raises(InvalidError, match=message):
        run(build(nodes, X, CONSTANTS), X)


def test_an_output_must_be_a_tensor():
    with pytest.raises(
        UnsupportedError, match="output 'y': exint supports sequences and optionals only inside a model"
    ):
        load(build("y = SequenceConstruct(x)", X))
