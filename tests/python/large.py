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
}


def feed_for(model):
    return {port.name: np.int64([1, 2]) if port.name == "s" else X["x"] for port in model.graph.input}
