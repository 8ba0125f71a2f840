"""The cases of the sweep: each operator at the shapes that models give it.

A case is ONNX text that writes `y`, and perhaps `y2`, `y3` and `y4`. Its arguments that are `Random` are fed in each
run, unless they are `fixed`; the others are constants.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .engines import Array


@dataclass(frozen=True)
class Random:
    """Uniform numbers from `low` up to `high`."""

    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float
    is_fed: bool = True

    def draw(self, rng: np.random.Generator) -> Array:
        numbers = rng.uniform(self.low, self.high, self.shape)
        return np.asarray(numbers if self.dtype.startswith("float") else np.floor(numbers)).astype(self.dtype)

    def __str__(self) -> str:
        return ("" if self.dtype == "float32" else f"{self.dtype} ") + ("x".join(map(str, self.shape)) or "1")


@dataclass(frozen=True)
class Case:
    nodes: str
    tensors: dict[str, Any]
    opset: int
    note: str
    peer: str | None  # the same in other operators, where ONNX Runtime lacks these
    decibels: float | None  # the least agreement; None for random numbers


def case(
    nodes: str, note: str = "", *, opset: int = 21, peer: str | None = None, decibels: float | None = 80, **tensors: Any
) -> Case:
    return Case(nodes, tensors, opset, note, peer, decibels)


def floats(*shape: int, low: float = -3, high: float = 3) -> Random:
    return Random(shape, "float32", low, high)


def positive(*shape: int) -> Random:
    return floats(*shape, low=0.1, high=4)


def integers(*shape: int, low: int = 0, high: int = 1000, dtype: str = "int64") -> Random:
    return Random(shape, dtype, low, high)


def codes(*shape: int) -> Random:
    return Random(shape, "uint8", 0, 256)


def flags(*shape: int) -> Random:
    return Random(shape, "bool", 0, 2)


def fixed(tensor: Random) -> Random:
    return replace(tensor, is_fed=False)


def weights(*shape: int) -> Random:
    return fixed(floats(*shape, low=-0.1, high=0.1))


def small_codes(*shape: int) -> Random:
    """Weights with which ONNX Runtime's sums cannot saturate."""
    return fixed(integers(*shape, low=-64, high=64, dtype="int8"))


def quantized(call: str, note: str = "", **tensors: Any) -> Case:
    """`call` reads `a` and `b`, which are the codes `x` and `w` dequantized."""
    inputs = "a = DequantizeLinear(x, s, z)" + " b = DequantizeLinear(w, s, z)" * ("w" in tensors)
    nodes = f"{inputs} r = {call} y = QuantizeLinear(r, s, z)"
    return case(nodes, note, decibels=35, **tensors, s=np.float32(0.03), z=np.uint8(128))


def after_conv(call: str, channels: int, height: int, width: int, note: str = "", **tensors: Any) -> Case:
    """`call` reads `a`, which lies in memory as each engine likes its images to."""
    x, w = floats(1, 4, height, width), weights(channels, 4, 1, 1)
    return case(f"a = Conv(x, w) y = {call}", f"{note} after a Conv to {channels}".strip(), x=x, w=w, **tensors)


IMAGE = (1, 64, 56, 56)
PHOTO = (1, 3, 224, 224)
TOKENS = (1, 128, 768)
SCORES = (1, 12, 128, 128)


def _unary() -> Iterator[Case]:
    anywhere = """Abs Neg Sign Ceil Floor Round Exp Sigmoid Tanh LeakyRelu HardSigmoid HardSwish Erf Sin Cos Tan Atan
        Sinh Cosh Asinh Softplus Softsign Mish Elu Celu ThresholdedRelu Selu IsNaN IsInf Gelu Shrink Relu Identity"""
    for name in anywhere.split():
        yield case(f"y = {name}(x)", x=floats(*TOKENS))
    for name in ("Reciprocal", "Sqrt", "Log"):
        yield case(f"y = {name}(x)", x=positive(*TOKENS))
    for name in ("Asin", "Acos", "Atanh"):
        yield case(f"y = {name}(x)", x=floats(*TOKENS, low=-0.99, high=0.99))
    yield case("y = Acosh(x)", x=floats(*TOKENS, low=1, high=9))
    yield case("y = Swish(x)", opset=24, x=floats(*TOKENS))
    yield case("y = Log1p(x)", opset=29, peer="a = Add(x, one) y = Log(a)", x=positive(*TOKENS), one=1.0)
    yield case("y = Expm1(x)", opset=29, peer="a = Exp(x) y = Sub(a, one)", x=floats(*TOKENS), one=1.0)
    yield case('y = Gelu<approximate="tanh">(x)', "tanh", x=floats(*TOKENS))
    yield case("y = Clip(x, low, high)", x=floats(*IMAGE), low=0.0, high=2.0)
    yield case("y = Clip(x, low, high)", x=integers(*TOKENS), low=5, high=500)
    yield case("y = Not(x)", x=flags(*SCORES))
    for name in ("Abs", "Neg", "BitwiseNot"):
        yield case(f"y = {name}(x)", x=integers(*TOKENS, low=-1000))
    for name in ("Sigmoid", "LeakyRelu", "HardSwish"):
        yield quantized(f"{name}(a)", x=codes(*IMAGE))
    yield case("y = Relu(x)", "the cost of a call", x=floats(1))


def _casts() -> Iterator[Case]:
    numbers = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float64": 11}
    pairs = """uint8:float32 float32:uint8 int64:float32 float32:int64 float32:int32 int32:float32 bool:float32
        float32:bool int64:int32 int32:int64 int64:bool bool:int64 float32:float64 float64:float32"""
    for pair in pairs.split():
        source, target = pair.split(":")
        x = Random(TOKENS, source, 0, 2 if source == "bool" else 200)
        yield case(f"y = Cast<to={numbers[target]}>(x)", f"to {target}", x=x)
    yield case("y = BitCast<to=6>(x)", opset=26, x=floats(*TOKENS))
    scale, zero = np.float32(0.03), np.uint8(128)
    yield case("y = QuantizeLinear(x, s, z)", x=floats(*IMAGE), s=scale, z=zero)
    yield case("y = DequantizeLinear(x, s, z)", x=codes(*IMAGE), s=scale, z=zero)
    by_channel: dict[str, Any] = {"s": fixed(floats(64, low=0.02, high=0.04)), "z": fixed(codes(64))}
    yield case("y = QuantizeLinear(x, s, z)", "by channel", x=floats(*IMAGE), **by_channel)
    yield case("y = DequantizeLinear(x, s, z)", "by channel", x=codes(*IMAGE), **by_channel)
    yield case("y, y2, y3 = DynamicQuantizeLinear(x)", decibels=50, x=floats(*TOKENS))


def _binary() -> Iterator[Case]:
    for name in [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Min",
        "Max",
        "Sum",
        "Mean",
        "Equal",
        "Less",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual",
    ]:
        yield case(f"y = {name}(x, w)", x=floats(*TOKENS), w=positive(*TOKENS))
    broadcasts = [
        (IMAGE, ()),
        (IMAGE, (64, 1, 1)),
        (IMAGE, (1, 1, 56, 56)),
        (TOKENS, (768,)),
        (TOKENS, (1, 128, 1)),
        (SCORES, (1, 1, 1, 128)),
        ((1, 224, 224, 3), (3,)),
        ((25200, 4), (25200, 1)),
        ((512, 1), (1, 512)),
    ]
    for a, b in broadcasts:
        yield case("y = Mul(x, w)", x=floats(*a), w=floats(*b))
    yield case("y = Greater(x, w)", "than a constant", x=floats(*IMAGE), w=0.5)
    for name in ["Add", "Mul", "Div", "Mod", "Min", "Equal", "Less", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        yield case(f"y = {name}(x, w)", x=integers(*TOKENS), w=integers(*TOKENS, low=1))
    for name in ("Add", "Mul", "Max", "Equal"):
        yield case(f"y = {name}(x, w)", x=integers(*TOKENS, dtype="int32"), w=integers(*TOKENS, dtype="int32"))
    yield case("y = Add(x, w)", x=integers(*TOKENS), w=integers())
    yield case("y = Add(x, w)", x=Random(TOKENS, "float64", 0, 1), w=Random(TOKENS, "float64", 0, 1))
    yield case("y = BitwiseAnd(x, w)", x=codes(*IMAGE), w=codes(*IMAGE))
    yield case('y = BitShift<direction="RIGHT">(x, w)', x=codes(*IMAGE), w=np.uint8(4))
    yield case("y = Mod<fmod=1>(x, w)", x=floats(*TOKENS, high=100), w=1.0)
    for name in ("And", "Or", "Xor"):
        yield case(f"y = {name}(x, w)", x=flags(*SCORES), w=flags(*SCORES))
    for power in (2.0, 3.0, 0.5, -0.5, 0.3):
        yield case("y = Pow(x, w)", f"to {power}", x=positive(*TOKENS), w=power)
    yield case("y = Pow(x, w)", x=positive(*TOKENS), w=floats(*TOKENS))
    yield case("y = Pow(w, x)", "of 10", x=floats(*TOKENS), w=10.0)
    yield case("y = PRelu(x, w)", x=floats(*IMAGE), w=weights(64, 1, 1))
    pair: dict[str, Any] = {"x": floats(*TOKENS), "w": floats(*TOKENS)}
    yield case("y = GeGLU(x, w)", opset=29, peer="a = Gelu(x) y = Mul(a, w)", **pair)
    yield case("y = SwiGLU(x, w)", opset=29, peer="a = Sigmoid(x) b = Mul(a, x) y = Mul(b, w)", **pair)
    yield case("y = Where(c, x, w)", c=flags(*TOKENS), x=floats(*TOKENS), w=floats(*TOKENS))
    yield case("y = Where(c, x, w)", c=flags(1, 1, 128, 128), x=floats(*SCORES), w=-1e4)
    yield case("y = Where(c, x, w)", c=flags(*TOKENS), x=integers(*TOKENS), w=0)
    yield quantized("Add(a, b)", x=codes(*IMAGE), w=codes(*IMAGE))
    yield quantized("Mul(a, b)", x=codes(*IMAGE), w=codes(*IMAGE))
    yield quantized("Mul(a, b)", x=codes(*IMAGE), w=codes(1, 64, 1, 1))
    yield case("y = Add(x, w)", "the cost of a call", x=floats(4), w=floats(4))


def _pooling() -> Iterator[Case]:
    windows: list[tuple[str, str, list[tuple[int, ...]]]] = [
        ("2x2", "kernel_shape=[2,2], strides=[2,2]", [IMAGE, PHOTO]),
        ("3x3 by 2", "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]", [IMAGE, PHOTO]),
        ("3x3", "kernel_shape=[3,3], pads=[1,1,1,1]", [(1, 256, 14, 14), (1, 17, 96, 96)]),
        ("9x9", "kernel_shape=[9,9], pads=[4,4,4,4]", [(1, 1, 240, 320), (1, 256, 20, 20)]),
        ("2", "kernel_shape=[2], strides=[2]", [(1, 64, 4000)]),
        ("25", "kernel_shape=[25], pads=[12,12]", [(1, 7, 4000)]),
        ("2x2x2", "kernel_shape=[2,2,2], strides=[2,2,2]", [(1, 16, 16, 32, 32)]),
    ]
    for name in ("MaxPool", "AveragePool"):
        for note, attributes, shapes in windows:
            for shape in shapes:
                yield case(f"y = {name}<{attributes}>(x)", note, x=floats(*shape))
        yield after_conv(f"{name}<{windows[1][1]}>(a)", 64, 56, 56, windows[1][0])
        yield after_conv(f"{name}<{windows[3][1]}>(a)", 3, 120, 160, windows[3][0])
        yield quantized(f"{name}<{windows[1][1]}>(a)", windows[1][0], x=codes(*IMAGE))
        yield quantized(f"{name}<{windows[1][1]}>(a)", windows[1][0], x=codes(*PHOTO))
    for name in ("GlobalAveragePool", "GlobalMaxPool"):
        for shape in (PHOTO, IMAGE, (1, 1280, 7, 7), (1, 512, 300)):
            yield case(f"y = {name}(x)", x=floats(*shape))
        for channels in (3, 8, 240):
            yield after_conv(f"{name}(a)", channels, 24, 160)
    for shape in (PHOTO, (1, 1280, 7, 7)):
        yield quantized("GlobalAveragePool(a)", x=codes(*shape))
    yield case(f"y = LpPool<{windows[0][1]}>(x)", x=floats(*IMAGE))
    yield case("y = GlobalLpPool(x)", x=floats(*IMAGE))
    yield case(f"y, y2 = MaxPool<{windows[0][1]}>(x)", "with indices", x=floats(*IMAGE))
    places = np.arange(64 * 28 * 28).reshape(1, 64, 28, 28) * 4
    yield case(f"y = MaxUnpool<{windows[0][1]}>(x, i)", x=floats(1, 64, 28, 28), i=places)


def _reductions() -> Iterator[Case]:
    layouts = [(TOKENS, [2]), (TOKENS, [1]), (IMAGE, [1]), (PHOTO, [1]), ((25200, 4), [1]), ((25200, 4), [0])]
    for name in ("ReduceSum", "ReduceMean", "ReduceMax"):
        for shape, axes in [*layouts, (IMAGE, [2, 3]), (IMAGE, [0, 1, 2, 3]), ((8, 32, 28, 28), [0, 2, 3])]:
            yield case(f"y = {name}(x, axes)", f"over {axes}", x=floats(*shape), axes=axes)
        yield case(f"y = {name}(x, axes)", "over [2]", x=integers(*TOKENS), axes=[2])
        yield after_conv(f"{name}(a, axes)", 64, 56, 56, "over [2, 3]", axes=[2, 3])
    for name in ["Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
        for shape, axes in layouts[0], layouts[2], layouts[4]:
            x = floats(*shape, low=0.9, high=1.1)
            yield case(f"y = Reduce{name}(x, axes)", f"over {axes}", x=x, axes=axes)
    yield case("y = ReduceSum(x, axes)", "over [2]", x=integers(*TOKENS, dtype="int32"), axes=[2])
    yield case("y = ReduceMax(x, axes)", "over [1]", x=codes(*IMAGE), axes=[1])
    yield quantized("ReduceMean(a, axes)", "over [2, 3]", x=codes(*IMAGE), axes=[2, 3])
    classes = [((1, 80, 6625), 2), ((1, 21, 128, 128), 1), ((1, 2, 256, 256), 1), ((25200, 2), 1), ((8400, 80), 1)]
    for shape, axis in classes:
        for name in ("ArgMax", "Softmax", "LogSoftmax"):
            yield case(f"y = {name}<axis={axis}>(x)", f"over {axis}", x=floats(*shape))
    yield case("y = Softmax(x)", x=floats(*SCORES))
    yield case("y = Softmax<axis=1>(x)", "over 1", x=floats(1, 16, 4, 8400))
    yield quantized("Softmax(a)", x=codes(*SCORES))
    yield case("y = ArgMin<axis=1>(x)", x=floats(200, 1024))
    yield case("y = ArgMax<axis=1>(x)", x=integers(200, 1024, dtype="int32"))
    yield case("y = ArgMax<axis=1>(x)", x=codes(1, 21, 128, 128))
    yield case("y = Hardmax(x)", x=floats(128, 1000))
    for x, axis in (floats(*TOKENS), 2), (floats(*TOKENS), 1), (integers(8, 4096), 1), (floats(1, 24000, 9), 1):
        yield case("y = CumSum(x, axis)", f"over {axis}", x=x, axis=axis)
    yield case("y = CumProd(x, axis)", opset=26, x=floats(*TOKENS, low=0.9, high=1.1), axis=2)
    spelt = "a = Exp(x) b = CumSum(a, axis) y = Log(b)"
    yield case("y = LogCumSumExp<axis=2>(x)", opset=29, peer=spelt, x=floats(*TOKENS), axis=2)
    for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield case(f"y = {name}(x, t)", x=floats(256, 1000), t=integers(256))


def _normalizations() -> Iterator[Case]:
    def terms(channels: int) -> dict[str, Any]:
        return {"s": weights(channels), "b": weights(channels)}

    for shape in (IMAGE, PHOTO, (1, 512, 7, 7), (1, 256, 400)):
        yield case("y = InstanceNormalization(x, s, b)", x=floats(*shape), **terms(shape[1]))
        spread = fixed(positive(shape[1]))
        yield case("y = BatchNormalization(x, s, b, b, v)", x=floats(*shape), v=spread, **terms(shape[1]))
    yield after_conv("InstanceNormalization(a, s, b)", 64, 56, 56, **terms(64))
    yield case("y = GroupNormalization<num_groups=8>(x, s, b)", x=floats(*IMAGE), **terms(64))
    for shape in (TOKENS, (1, 3136, 32)):
        yield case("y = LayerNormalization(x, s, b)", x=floats(*shape), **terms(shape[2]))
    yield case("y = RMSNormalization(x, s)", opset=23, x=floats(*TOKENS), s=weights(768))
    yield case("y = LpNormalization(x)", x=floats(*TOKENS))
    yield case("y = LpNormalization<axis=1>(x)", "over 1", x=floats(*IMAGE))
    yield case("y = LRN<size=5>(x)", x=floats(*IMAGE))
    yield case("y = MeanVarianceNormalization(x)", x=floats(*IMAGE))


def _movement() -> Iterator[Case]:
    transposes = [
        (floats(*IMAGE), [0, 2, 3, 1]),
        (floats(*PHOTO), [0, 2, 3, 1]),
        (floats(1, 224, 224, 3), [0, 3, 1, 2]),
        (codes(1, 224, 224, 3), [0, 3, 1, 2]),
        (codes(*IMAGE), [0, 2, 3, 1]),
        (floats(1, 128, 12, 64), [0, 2, 1, 3]),
        (floats(1, 128, 12, 64), [0, 2, 3, 1]),
        (floats(1, 84, 8400), [0, 2, 1]),
        (floats(512, 512), [1, 0]),
        (integers(2, 20000), [1, 0]),
    ]
    for x, order in transposes:
        yield case(f"y = Transpose<perm={order}>(x)", str(order), x=x)
    yield case("y = Reshape(x, s)", x=floats(*TOKENS), s=[128, 12, 64])
    yield case("y = Flatten(x)", x=floats(*IMAGE))
    yield case("y = Squeeze(x)", x=floats(*IMAGE))
    yield case("y = Unsqueeze(x, a)", x=floats(*IMAGE), a=[1])
    for mode in ("DCR", "CRD"):
        yield case(f'y = DepthToSpace<blocksize=2, mode="{mode}">(x)', mode, x=floats(*IMAGE))
    yield case("y = SpaceToDepth<blocksize=2>(x)", x=floats(*PHOTO))
    yield case("y = Expand(x, s)", x=floats(1, 1, 1, 128), s=list(SCORES))
    yield case("y = Expand(x, s)", x=integers(8400, 1), s=[8400, 4])
    yield case("y = Tile(x, r)", x=floats(1, 128, 64), r=[4, 1, 3])
    yield case("y = Tile(x, r)", x=floats(8400, 2), r=[1, 2])
    slices = [("half", TOKENS, 0, 384, 1), ("every other", TOKENS, 0, 768, 2), ("reversed", TOKENS, -1, -769, -1)]
    for note, whole, start, end, step in [*slices, ("boxes", (1, 25200, 85), 0, 4, 1)]:
        yield case("y = Slice(x, b, e, a, s)", note, x=floats(*whole), b=[start], e=[end], a=[2], s=[step])
    yield case("y, y2, y3 = Split<axis=2, num_outputs=3>(x)", x=floats(*TOKENS))
    yield case("y, y2, y3, y4 = Split<axis=1, num_outputs=4>(x)", x=floats(25200, 4))
    for shape in (IMAGE, (25200, 1), (25200, 2)):
        yield case("y = Concat<axis=1>(x, w)", x=floats(*shape), w=floats(*shape))
    yield quantized("Concat<axis=1>(a, b)", x=codes(*IMAGE), w=codes(*IMAGE))
    for mode in ("constant", "reflect", "edge"):
        yield case(f'y = Pad<mode="{mode}">(x, p)', mode, x=floats(*IMAGE), p=[0, 0, 1, 1] * 2)
    yield case('y = Pad<mode="reflect">(x, p)', "reflect", x=floats(1, 1, 48000), p=[0, 0, 512] * 2)
    yield case("y = CenterCropPad(x, s)", x=floats(256, 256, 3), s=[224, 224, 3])
    yield case("y = Trilu(x)", x=floats(512, 512))
    yield case("y = ReverseSequence(x, n)", x=floats(100, 8, 128), n=integers(8, low=1, high=100))
    yield case("y = Shape(x)", x=floats(*IMAGE))
    yield case("y = Size(x)", x=floats(*IMAGE))
    yield case("y = EyeLike(x)", x=floats(256, 256))
    yield case("y = ConstantOfShape(x)", x=integers(2, low=256, high=257))
    yield case("y = Range(a, x, b)", x=integers(low=4096, high=4097), a=0, b=1)
    branches = "then_branch = g () => (a) { a = Relu(x) }, else_branch = h () => (b) { b = Neg(x) }"
    yield case(f"y = If<{branches}>(c)", c=flags(), x=floats(1, 128))


def _indexing() -> Iterator[Case]:
    yield case("y = Gather(w, i)", "of embeddings", w=weights(8000, 384), i=integers(1, 128, high=8000))
    yield case("y = Gather<axis=2>(x, i)", "over 2", x=floats(*TOKENS), i=integers(384, high=768))
    yield case("y = Gather(x, i)", x=floats(25200, 4), i=integers(5000, high=25200))
    yield case("y = Gather(x, i)", x=floats(1000), i=integers(256, 256))
    yield case("y = Gather<axis=1>(x, i)", "one column", x=floats(25200, 6), i=4)
    blocks: dict[str, Any] = {
        "w": fixed(codes(8000, 192)),
        "s": fixed(positive(8000, 12)),
        "i": integers(1, 128, high=8000),
    }
    yield case("y = com.microsoft.GatherBlockQuantized<block_size=32>(w, i, s)", **blocks)
    yield case("y = GatherElements<axis=2>(x, i)", x=floats(12, 128, 512), i=integers(12, 128, 128, high=512))
    yield case("y = GatherElements<axis=1>(x, i)", x=floats(1, 8400, 80), i=integers(1, 300, 80, high=8400))
    yield case("y = GatherND(x, i)", x=floats(256, 256), i=integers(20000, 2, high=256))
    yield case("y = GatherND(x, i)", x=floats(64, 64, 64), i=integers(2000, 2, high=64))
    for mode in ("none", "add"):
        call = f'y = ScatterElements<axis=1, reduction="{mode}">(x, i, u)'
        yield case(call, mode, x=floats(128, 1000), i=integers(128, 200), u=floats(128, 200))
    call = 'y = ScatterElements<reduction="add">(x, i, u)'
    yield case(call, "add", x=floats(1000, 64), i=integers(4000, 64), u=floats(4000, 64))
    yield case("y = ScatterND(x, i, u)", x=floats(256, 256), i=integers(20000, 2, high=256), u=floats(20000))
    yield case("y = ScatterND(x, i, u)", x=floats(1000, 128), i=integers(300, 1), u=floats(300, 128))
    yield case("y = Compress<axis=0>(x, c)", x=floats(8400, 6), c=flags(8400))
    yield case("y = OneHot(x, n, v)", x=integers(512, high=256), n=256, v=[0.0, 1.0])
    yield case("y = NonZero(x)", x=flags(256, 256))
    yield case("y = NonZero(x)", x=floats(25200))
    yield case("y, y2, y3, y4 = Unique(x)", x=integers(20000))
    for shape, k in (
        ((1, 1000), 5),
        ((1, 50000), 50),
        ((1, 24000), 300),
        ((4096, 8), 2),
        ((256, 1024), 1),
        ((1, 5000), 5000),
    ):
        yield case("y, y2 = TopK(x, k)", f"k={k}", x=floats(*shape), k=[k])
    yield case("y, y2 = TopK<axis=1>(x, k)", "k=3 over 1", x=floats(1, 21, 64, 64), k=[3])
    for count, classes, least in (8400, 80, 0.99), (3000, 1, 0.0):
        boxes, scores = floats(1, count, 4, low=0, high=640), floats(1, classes, count, low=0, high=1)
        yield case("y = NonMaxSuppression(b, s, n, o, t)", b=boxes, s=scores, n=[200], o=[0.5], t=[least])


def _images() -> Iterator[Case]:
    twice = [1.0, 1.0, 2.0, 2.0]
    for mode in ("nearest", "linear", "cubic"):
        for shape in (1, 64, 40, 40), PHOTO:
            yield case(f'y = Resize<mode="{mode}">(x, , s)', mode, x=floats(*shape), s=twice)
    for mode in ("nearest", "linear"):
        yield after_conv(f'Resize<mode="{mode}">(a, , s)', 64, 40, 40, mode, s=twice)
        yield case(f'y = Resize<mode="{mode}">(x, , s)', mode, x=floats(1, 64, 500), s=[1.0, 1.0, 4.0])
        yield quantized(f'Resize<mode="{mode}">(a, , f)', mode, x=codes(1, 64, 40, 40), f=twice)
    yield case('y = Resize<mode="linear">(x, , , n)', "down", x=floats(1, 3, 480, 640), n=list(PHOTO))
    yield case('y = Resize<mode="linear", antialias=1>(x, , , n)', "antialias", x=floats(1, 3, 480, 640), n=list(PHOTO))
    for shape in (1, 32, 64, 64), (1, 3, 128, 128):
        yield case("y = GridSample(x, g)", x=floats(*shape), g=floats(1, *shape[2:], 2, low=-1, high=1))
    grid = floats(1, 64, 64, 2, low=-1, high=1)
    yield case('y = GridSample<mode="cubic">(x, g)', "cubic", x=floats(1, 32, 64, 64), g=grid)
    yield case("y = GridSample(x, g)", x=floats(1, 8, 16, 32, 32), g=floats(1, 16, 32, 32, 3, low=-1, high=1))
    yield case("y = Col2Im<pads=[1,1,1,1]>(x, n, k)", x=floats(1, 32 * 9, 784), n=[28, 28], k=[3, 3])
    yield case("y = AffineGrid(x, s)", x=floats(1, 2, 3), s=list(PHOTO))
    regions = np.array([[i % 20, i % 17, 25 + i % 23, 22 + i % 27] for i in range(50)], np.float32)
    call = "y = RoiAlign<output_height=7, output_width=7, sampling_ratio=2>(x, r, i)"
    yield case(call, x=floats(*IMAGE), r=regions, i=[0] * 50)


def _products() -> Iterator[Case]:
    convolutions = [
        ("3x3", "pads=[1,1,1,1]", (1, 64, 28, 28), (64, 64, 3, 3)),
        ("1x1", "group=1", (1, 128, 28, 28), (128, 128, 1, 1)),
        ("3x3 by 2", "pads=[1,1,1,1], strides=[2,2]", PHOTO, (16, 3, 3, 3)),
        ("3x3 to 1", "pads=[1,1,1,1]", (1, 32, 112, 112), (1, 32, 3, 3)),
        ("depthwise", "pads=[1,1,1,1], group=64", IMAGE, (64, 1, 3, 3)),
        ("blur", "pads=[2,2,2,2], group=3", PHOTO, (3, 1, 5, 5)),
        ("32 groups", "pads=[1,1,1,1], group=32", (1, 128, 28, 28), (128, 4, 3, 3)),
        ("dilated", "pads=[9,9], dilations=[3]", (1, 64, 1000), (64, 64, 7)),
        ("7 to 1", "pads=[3,3]", (1, 32, 16000), (1, 32, 7)),
        ("depthwise", "pads=[15,15], group=256", (1, 256, 200), (256, 1, 31)),
        ("filter bank", "strides=[128]", (1, 1, 16000), (258, 1, 256)),
        ("3x3x3", "pads=[1,1,1,1,1,1]", (1, 16, 8, 16, 16), (16, 16, 3, 3, 3)),
    ]
    for note, attributes, image, w in convolutions:
        yield case(f"y = Conv<{attributes}>(x, w)", note, x=floats(*image), w=weights(*w))
    transposed = [
        ("2x2", "strides=[2,2]", (1, 64, 28, 28), (64, 32, 2, 2)),
        ("2x2 to 1", "strides=[2,2]", (1, 24, 160, 160), (24, 1, 2, 2)),
        ("4x4", "strides=[2,2], pads=[1,1,1,1]", (1, 64, 16, 16), (64, 64, 4, 4)),
        ("4x4 to 3", "strides=[2,2], pads=[1,1,1,1]", (1, 64, 64, 64), (64, 3, 4, 4)),
        ("depthwise", "strides=[2,2], pads=[1,1,1,1], group=64", (1, 64, 28, 28), (64, 1, 4, 4)),
        ("16 by 8", "strides=[8], pads=[4,4]", (1, 128, 100), (128, 64, 16)),
        ("1024 by 256 to 1", "strides=[256]", (1, 514, 60), (514, 1, 1024)),
        ("20 by 5 to 1", "strides=[5]", (1, 22, 8000), (22, 1, 20)),
    ]
    for note, attributes, image, w in transposed:
        yield case(f"y = ConvTranspose<{attributes}>(x, w)", note, x=floats(*image), w=weights(*w))
    x, offsets, mask = floats(1, 64, 28, 28), floats(1, 18, 28, 28), positive(1, 9, 28, 28)
    call = "y = DeformConv<pads=[1,1,1,1]>(x, w, o, , m)"
    yield case(call, opset=22, x=x, w=weights(64, 64, 3, 3), o=offsets, m=mask)
    yield case("y = Det(x)", x=floats(2000, 3, 3))
    zero = np.uint8(128)
    yield case(
        "y = ConvInteger<pads=[1,1,1,1]>(x, w, z, z)", x=codes(1, 64, 28, 28), w=fixed(codes(64, 64, 3, 3)), z=zero
    )
    yield case("y = MatMulInteger(x, w, z)", x=codes(128, 384), w=small_codes(384, 384), z=zero)
    for rows, depth, columns in (128, 384, 384), (1, 1024, 1000), (8400, 16, 1), (10000, 3, 3):
        yield case("y = MatMul(x, w)", f"to {columns}", x=floats(rows, depth), w=weights(depth, columns))
    for a, b in (
        ((12, 128, 64), (12, 64, 128)),
        ((12, 1, 64), (12, 64, 512)),
        ((2000, 4, 4), (2000, 4, 4)),
        ((1, 512), (512, 512)),
    ):
        yield case("y = MatMul(x, w)", x=floats(*a), w=floats(*b))
    yield case("y = MatMul(x, w)", x=integers(64, 64), w=integers(64, 64))
    yield case("y = Gemm<transB=1>(x, w, b)", x=floats(8, 512), w=weights(1000, 512), b=weights(1000))
    yield case("y = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(x, w)", x=floats(12, 128, 64), w=floats(12, 128, 64))
    for rows in (1, 32):
        call = "y = com.microsoft.MatMulNBits<K=1024, N=1024, bits=4, block_size=32, accuracy_level=4>(x, w, s)"
        yield case(call, decibels=35, x=floats(rows, 1024), w=fixed(codes(1024, 32, 16)), s=weights(1024 * 32))
    sums = [
        ("bhid,bhjd->bhij", (1, 12, 128, 64), (1, 12, 128, 64)),
        ("bqc,bchw->bqhw", (1, 100, 64), (1, 64, 32, 32)),
        ("i,j->ij", (512,), (64,)),
        ("bij,bij->bi", TOKENS, TOKENS),
    ]
    for equation, left, right in sums:
        yield case(f'y = Einsum<equation="{equation}">(x, w)', equation, x=floats(*left), w=floats(*right))


def _sequences() -> Iterator[Case]:
    for name, gates in ("RNN", 1), ("GRU", 3), ("LSTM", 4):
        w, r = weights(1, gates * 128, 64), weights(1, gates * 128, 128)
        yield case(f"y = {name}<hidden_size=128>(x, w, r)", x=floats(100, 1, 64), w=w, r=r)
    call = "y = com.microsoft.DynamicQuantizeLSTM<hidden_size=128>(x, w, r, , , , , , s, z, s, z)"
    w, r = small_codes(1, 64, 512), small_codes(1, 128, 512)
    yield case(call, decibels=30, x=floats(100, 1, 64), w=w, r=r, s=[0.002], z=np.zeros(1, np.int8))
    heads, angles, places = floats(1, 12, 128, 64), weights(512, 32), integers(1, 128, high=512)
    yield case("y = RotaryEmbedding(x, c, c, i)", opset=23, x=heads, c=angles, i=places)
    yield case("y = com.microsoft.RotaryEmbedding(x, i, c, c)", "of Microsoft", x=heads, c=angles, i=places)
    x, bias = floats(1, 128, 256), weights(768)
    yield case("y = com.microsoft.Attention<num_heads=4>(x, w, b)", "of Microsoft", x=x, w=weights(256, 768), b=bias)
    call = "y = com.microsoft.QAttention<num_heads=4>(x, w, b, s, s, , z)"
    yield case(call, x=codes(1, 128, 256), w=small_codes(256, 768), b=bias, s=0.01, z=np.uint8(128))
    yield case("y = DFT(x)", x=floats(100, 512, 1))
    yield case("y = STFT(x, step, w)", decibels=60, x=floats(1, 16000, 1), step=160, w=weights(400))
    for name in ("Hann", "Hamming", "Blackman"):
        yield case(f"y = {name}Window(x)", decibels=40, x=integers(low=1024, high=1025))
    yield case(
        "y = MelWeightMatrix(x, n, r, low, high)", x=integers(low=80, high=81), n=512, r=16000, low=20.0, high=7600.0
    )
    for name in ("RandomUniform", "RandomNormal"):
        yield case(f"y = {name}<shape=[128,768]>()", decibels=None)
        yield case(f"y = {name}Like(x)", decibels=None, x=floats(*TOKENS))
    yield case("y = Bernoulli(x)", decibels=None, x=floats(*TOKENS, low=0, high=1))
    yield case("y = Multinomial(x)", decibels=None, x=floats(4, 32000))


def _attention() -> Iterator[Case]:
    for queries, keys in (128, 128), (1, 512):
        q, k = floats(1, 12, queries, 64), floats(1, 12, keys, 64)
        yield case("y = Attention(q, k, v)", opset=23, q=q, k=k, v=k)
    x = floats(*TOKENS)
    yield case("y = com.microsoft.MultiHeadAttention<num_heads=12>(q, k, v)", q=x, k=x, v=x)
    cache, update = floats(1, 8, 512, 64), floats(1, 8, 1, 64)
    yield case("y = TensorScatter(x, u, i)", opset=24, x=cache, u=update, i=integers(1, high=500))


def _control() -> Iterator[Case]:
    body = "g (int64 i, bool go, float[128] a) => (bool on, float[128] b) { on = Identity(go) b = Add(a, w) }"
    yield case(f"y = Loop<body = {body}>(n, c, x)", n=integers(low=100, high=101), c=True, x=floats(128), w=floats(128))
    x = floats(16, 128, 64)
    pieces = "p = SplitToSequence(x)"
    yield case(f"{pieces} y = ConcatFromSequence<axis=1>(p)", x=x)
    yield case(f"{pieces} q = SequenceErase(p, i) y = SequenceAt(q, i)", x=x, i=integers(high=8))
    yield case("p = SequenceConstruct(x, x) y = SequenceLength(p)", x=x)
    yield case("p = SequenceEmpty() q = SequenceInsert(p, x) y = SequenceAt(q, i)", "after an insertion", x=x, i=0)


def all_cases() -> Iterator[Case]:
    families = _unary, _casts, _binary, _pooling, _reductions, _normalizations, _movement, _indexing, _images
    for family in (*families, _products, _sequences, _attention, _control):
        yield from family()
