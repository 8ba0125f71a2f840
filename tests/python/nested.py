"""Text for nodes that hold graphs, and a check of every way in which such a model runs."""

import onnx
from onnx.numpy_helper import to_array

from graphs import assert_same, build, load, run, run_peer
from saved import saved


def choice(outputs, condition, first, second):
    """Each branch is its nodes, and the names of its results."""
    graphs = [f"g () => ({results}) {{ {nodes} }}" for nodes, results in (first, second)]
    return f" {outputs} = If<then_branch = {graphs[0]}, else_branch = {graphs[1]}>({condition}) "


def loop(outputs, inputs, carried, results, nodes, turn="i", condition="go"):
    """The body's first two inputs are named by the last arguments. Its condition is the first of `results`."""
    ports = ", ".join(filter(None, [f"int64 {turn}", f"bool {condition}", carried]))
    return f" {outputs} = Loop<body = g ({ports}) => ({results}) {{ {nodes} }}>({inputs}) "


def check(nodes, inputs, constants=None, *, tmp_path, want=None, tolerance=0, **options):
    """Twice, unlowered, saved, and with everything an input or a constant. ONNX Runtime runs the saved file too."""
    model = build(nodes, inputs, constants, **options)
    want = want or run_peer(model, inputs)
    session = load(model)
    for _ in range(2):
        assert_same(session.run(None, inputs), want, tolerance)
    assert_same(run(model, inputs, lowering=False), want, tolerance)
    everything = {**inputs, **{t.name: to_array(t) for t in model.graph.initializer}}
    assert_same(run(build(nodes, {}, everything, **options), {}), want, tolerance)
    assert_same(run(build(nodes, everything, **options), everything), want, tolerance)
    written = saved(onnx.load_from_string(model.SerializeToString()), tmp_path / "saved.onnx", inputs)
    assert_same(run_peer(written, inputs), want, tolerance)
    return session
