"""Models of any size, in the shapes that make a careless loader quadratic."""

import numpy as np
from onnx import helper

from graphs import build, constant

X = {"x": np.float32([[1, 2]])}
node = helper.make_node


def model_of(nodes, constants=None, outputs=("y",), inputs=X):
    model = build("", inputs, {"one": 1.0, "zero": np.uint8(0)}, outputs=outputs)
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(constant(name, value) for name, value in (constants or {}).items())
    return model


def chain(steps, first="x", last="y"):
    """Each step is an operator and its further inputs."""
    names = [first, *(f"{last}{i}" for i in range(len(steps) - 1)), last]
    return [node(op, [names[i], *more], [names[i + 1]]) for i, (op, *more) in enumerate(steps)]


Q, DQ = ("QuantizeLinear", "one", "zero"), ("DequantizeLinear", "one", "zero")


def fan(count, source="x", op=("Abs",)):
    names = [f"t{i}" for i in range(count)]
    return names, [node(op[0], [source, *op[1:]], [name]) for name in names]


def joined(count, join, **attributes):
    names, nodes = fan(count)
    return model_of([*nodes, node(join, names, ["y"], **attributes)])


def many_outputs(count):
    names, nodes = fan(count)
    return model_of(nodes, outputs=names)


def many_inputs(count):
    names = [f"x{i}" for i in range(count)]
    return model_of(chain([("Max", name) for name in names]), inputs=X | dict.fromkeys(names, X["x"]))


def quantized_fan(count):
    names, nodes = fan(count // 2, op=Q)
    readers = [node(DQ[0], [name, *DQ[1:]], [f"r{name}"]) for name in names]
    return model_of([*nodes, *readers, node("Concat", [f"r{name}" for name in names], ["y"], axis=0)])


def identities_then_fan(count):
    names, nodes = fan(count // 2, "same")
    return model_of([*chain([("Identity",)] * (count // 2), last="same"), *nodes, node("Max", names, ["y"])])


def holes(count):
    """Every other tensor is freed early, and the later ones are too large for the gaps."""
    names, nodes = fan(count * 2 // 3)
    nodes.append(node("Concat", names[::2], ["early"], axis=0))
    later = [node("Mul", [name, "wide"], [f"w{name}"]) for name in names[1::2]]
    keeps = [node("Concat", names[1::2], ["kept"], axis=0), node("Max", [n.output[0] for n in later], ["y"])]
    return model_of(nodes + later + keeps, {"wide": np.ones((16, 2), np.float32)}, ("y", "early", "kept"))


def products(count):
    weights = {f"w{i}": np.eye(2, dtype=np.uint8) for i in range(count // 4)}
    readers = [node(DQ[0], [name, *DQ[1:]], [f"r{name}"]) for name in weights]
    steps = [step for name in weights for step in (Q, DQ, ("MatMul", f"r{name}"))]
    return model_of(readers + chain(steps), weights)


def branches(count):
    def branch(i, op):
        result = helper.make_empty_tensor_value_info(f"{op}{i}")
        return helper.make_graph([node(op, [f"t{i}" if i else "x"], [result.name])], op, [], [result])

    nodes = [
        node("If", ["yes"], [f"t{i + 1}"], then_branch=branch(i, "Abs"), else_branch=branch(i, "Neg"))
        for i in range(count // 3)
    ]
    return model_of(nodes, {"yes": True}, [f"t{count // 3}"])


def loops(count):
    def body(i):
        ports = [helper.make_empty_tensor_value_info(f"{name}{i}") for name in ("turn", "go", "a", "b")]
        return helper.make_graph([node("Abs", [f"a{i}"], [f"b{i}"])], "body", ports[:3], ports[1::2])

    nodes = [
        node("Loop", ["twice", "", f"t{i}" if i else "x"], [f"t{i + 1}"], body=body(i)) for i in range(count // 10)
    ]
    return model_of(nodes, {"twice": 2}, [f"t{count // 10}"])


def scales_of_their_own(count, codes_first):
    """One tensor is read, or written, in many quantizations."""
    scales = {f"s{i}": 1 + i / count for i in range(count // 3)}
    nodes = [node(Q[0], ["x", *Q[1:]], ["q"])]
    for s in scales:
        steps = [(DQ[0], s, "zero"), ("Softmax",)] if codes_first else [(Q[0], s, "zero"), (DQ[0], s, "zero")]
        nodes += chain(steps, "q" if codes_first else "x", f"r{s}_")
    return model_of([*nodes, node("Concat", [f"r{s}_" for s in scales], ["y"], axis=0)], scales)


def split_and_joined(count):
    names = [f"t{i}" for i in range(count)]
    nodes = [
        *chain([Q, DQ, ("Expand", "rows")], last="e"),
        node("Split", ["e"], names, num_outputs=count),
        node("Concat", names[::-1], ["c"], axis=0),
        *chain([Q, DQ], "c"),
    ]
    return model_of(nodes, {"rows": [count, 2]})


def named_alike(count):
    nodes = chain([("Abs",)] * count)
    for each in nodes:
        each.name = "node"
    return model_of(nodes)


def shared_weights(count):
    nodes = [node(DQ[0], ["w", *DQ[1:]], ["k"]), *chain([Q, DQ, ("MatMul", "k"), ("Add", "b")] * (count // 4))]
    return model_of(nodes, {"w": np.eye(2, dtype=np.uint8), "b": [0.0, 0.0]})


SHAPES = {
    "chain": lambda n: model_of(chain([("Abs",)] * n)),
    "chain, listed backwards": lambda n: model_of(chain([("Abs",)] * n)[::-1]),
    "chain of views": lambda n: model_of(chain([("Transpose",)] * n)),
    "chain of Q and DQ": lambda n: model_of(chain([Q, DQ] * (n // 2))),
    "views between DQ and Q": lambda n: model_of(chain([Q, DQ, *[("Transpose",)] * n, Q, DQ])),
    "views before Q": lambda n: model_of(chain([("Abs",), *[("Transpose",)] * n, Q, DQ])),
    "clamps before Q": lambda n: model_of(chain([Q, DQ, *[("Relu",)] * n, Q, DQ])),
    "table of many functions": lambda n: model_of(chain([Q, DQ, *[("Abs",)] * n, Q, DQ])),
    "quantized products": products,
    "many initializers": lambda n: model_of(
        chain([("Max", f"c{i}") for i in range(n)]), {f"c{i}": 0.0 for i in range(n)}
    ),
    "chain of constants": lambda n: model_of([*chain([("Abs",)] * n, "one", "c"), node("Mul", ["x", "c"], ["y"])]),
    "deferred chain": lambda n: model_of(
        [node("Reshape", ["x", "s"], ["r"]), *chain([("Abs",)] * n, "r")], inputs=X | {"s": np.int64([1, 2])}
    ),
    "fan into Max": lambda n: joined(n, "Max"),
    "fan into Concat": lambda n: joined(n, "Concat", axis=0),
    "fan of Q and DQ": quantized_fan,
    "Identities, then a fan": identities_then_fan,
    "many outputs": many_outputs,
    "many inputs": many_inputs,
    "holes in memory": holes,
    "chain of If": branches,
    "chain of Loop": loops,
    "chain of stages": lambda n: model_of(
        chain([("Slice", "s", "ends"), *[("Abs",)] * 9] * (n // 10)),
        {"ends": [9, 9]},
        inputs=X | {"s": np.int64([1, 2])},
    ),
    "many quantizations of floats": lambda n: scales_of_their_own(n, False),
    "many readings of codes": lambda n: scales_of_their_own(n, True),
    "Split and Concat": split_and_joined,
    "nodes named alike": named_alike,
    "shared weights": shared_weights,
    "factors after a product": lambda n: model_of(
        [node(DQ[0], ["w", *DQ[1:]], ["k"]), *chain([Q, DQ, ("MatMul", "k"), *[("Mul", "one")] * n, Q, DQ])],
        {"w": np.eye(2, dtype=np.uint8)},
    ),
    "chain of Concat": lambda n: model_of(
        [node("Concat", [f"t{i}" if i else "x"], [f"t{i + 1}"], axis=0) for i in range(n)], outputs=[f"t{n}"]
    ),
}


def feed_for(model):
    return {port.name: np.int64([1, 2]) if port.name == "s" else X["x"] for port in model.graph.input}
