"""Small float models and samples for the tests of the quantizer. Run as a script, it rewrites stored/small*.onnx."""

from pathlib import Path

import numpy as np
import onnx

import exint
from graphs import constant

SMALL = Path(__file__).parent / "stored/small.onnx"


def parse(signature, nodes, **constants):
    """A constant that is given as a tuple is seeded weights of that shape."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {signature} {{ {nodes} }}')
    random = np.random.default_rng(0)
    for name, value in constants.items():
        if isinstance(value, tuple):
            value = random.normal(0, np.sqrt(2 * max(value) / np.prod(value)) / 2, value).astype(np.float32)
        model.graph.initializer.append(constant(name, value))
    return model


def cnn():
    return parse(
        "(float[n,3,12,12] x) => (float[n,10] y)",
        """[stem] a = Conv<pads=[1,1,1,1]>(x, w1)
        [norm] b = BatchNormalization(a, gain, shift, mean, variance)
        [relu1] c = Relu(b)
        [pool] d = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)
        [depthwise] e = Conv<pads=[1,1,1,1], group=8>(d, w2, b2)
        [sigmoid] f = Sigmoid(e)
        [silu] g = Mul(e, f)
        [pointwise] h = Conv(g, w3, b3)
        [add] i = Add(h, d)
        [relu2] j = Relu(i)
        [side] k = Conv(d, w4)
        [join] l = Concat<axis=1>(j, k)
        [average] m = GlobalAveragePool(l)
        [flatten] o = Flatten(m)
        [classify] y = Gemm<transB=1>(o, w5, b5)""",
        w1=(8, 3, 3, 3),
        gain=(8,),
        shift=(8,),
        mean=(8,),
        variance=np.linspace(0.5, 2, 8, dtype=np.float32),
        w2=(8, 1, 3, 3),
        b2=(8,),
        w3=(8, 8, 1, 1),
        b3=(8,),
        w4=(8, 8, 1, 1),
        w5=(10, 16),
        b5=(10,),
    )


def transformer():
    return parse(
        "(int64[1,t] ids, float[1,1,t] mask) => (float[1,t,32] y)",
        """[embed] a = Gather(table, ids)
        [norm] b = LayerNormalization(a, gain)
        [query] q = MatMul(b, wq)
        [key] k = MatMul(b, wk)
        [turn] kt = Transpose<perm=[0,2,1]>(k)
        [scores] s = MatMul(q, kt)
        [masked] m = Add(s, mask)
        [softmax] p = Softmax(m)
        [attend] c = MatMul(p, b)
        [project] d = MatMul(c, wo)
        [biased] e = Add(d, bo)
        [residual] y = Add(e, b)""",
        table=(2048, 32),
        gain=(32,),
        wq=(32, 32),
        wk=(32, 32),
        wo=(32, 32),
        bo=(32,),
    )


def linear(weights, bias=None):
    columns, depth = weights.shape
    inputs, constants = ("x, w", {}) if bias is None else ("x, w, b", {"b": np.float32(bias)})
    signature = f"(float[n,{depth}] x) => (float[n,{columns}] y)"
    return parse(signature, f"[fc] y = Gemm<transB=1>({inputs})", w=np.float32(weights), **constants)


def images(count, seed=0, shape=(1, 3, 12, 12)):
    return [{"x": x} for x in np.random.default_rng(seed).normal(0.5, 1, (count, *shape)).astype(np.float32)]


def sentences(count, seed=0):
    """Of several lengths, with the last token masked."""
    random = np.random.default_rng(seed)
    masks = [np.float32([[[0] * (5 + i % 3) + [-np.inf]]]) for i in range(count)]
    return [{"ids": random.integers(0, 2048, mask.shape[1:]), "mask": mask} for mask in masks]


def results(model, feeds):
    session = exint.InferenceSession(model.SerializeToString())
    return np.concatenate([session.run(None, feed)[0].ravel() for feed in feeds]).astype(np.float64)


def sqnr(right, found):
    return 10 * np.log10(np.sum(np.square(right)) / np.sum(np.square(found - right)))


def node(model, name):
    return next(n for n in model.graph.node if n.name == name)


def producer(model, value):
    return next((n for n in model.graph.node if value in n.output), None)


def initializer(model, name):
    return next(t for t in model.graph.initializer if t.name == name)


def parameters(model, name, index):
    """The scale and zero point by which a node reads an input; None if it reads floats."""
    source = producer(model, node(model, name).input[index])
    if source is None or source.op_type != "DequantizeLinear":
        return None
    return [onnx.numpy_helper.to_array(initializer(model, part)) for part in source.input[1:]]


if __name__ == "__main__":
    small = parse(
        "(float[1,2,4,4] x) => (float[1,3] y)",
        "[conv] a = Conv(x, w1) b = Relu(a) c = Flatten(b) [fc] y = Gemm<transB=1>(c, w2, b2)",
        w1=(4, 2, 3, 3),
        w2=(3, 16),
        b2=(3,),
    )
    onnx.save(small, SMALL)
    exint.quantize(SMALL, SMALL.with_stem("small-int8"), images(8, shape=(1, 2, 4, 4)))
