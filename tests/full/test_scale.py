"""Very large models and very long lives. With -s, these print the processor times in docs/limits.md."""

import os
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.numpy_helper import to_array

import exint
import large
from floats import parse, sqnr
from fronts import DIGITS
from graphs import assert_same, sample


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize("shape", large.SHAPES)
def test_a_hundred_thousand_nodes(shape, tmp_path):
    model = large.SHAPES[shape](100_000)
    data, feed = model.SerializeToString(), large.feed_for(model)
    session, load = timed(lambda: exint.InferenceSession(data, threads=1))
    results, plan = timed(lambda: session.run(None, feed))
    _, save = timed(lambda: session.save(tmp_path / "lowered.onnx"))
    print(f"\n{shape}: load {load:.2f} s, plan and run {plan:.2f} s, save {save:.2f} s")
    assert_same(results, exint.InferenceSession(data, lowering=False).run(None, feed), 1e-6)
    assert_same(results, exint.InferenceSession(tmp_path / "lowered.onnx").run(None, feed))


@pytest.fixture
def weights_file(tmp_path):
    yield tmp_path / "weights"
    (tmp_path / "weights").unlink()


@pytest.mark.parametrize("map_files", [False, True])
def test_three_gigabytes_of_external_weights(weights_file, map_files):
    layers, depth, width = 96, 4096, 8192
    x, block = sample((1, depth), np.uint8), sample((depth, width), np.int8)
    names = [f"y{i}" for i in range(layers)]
    nodes = [large.node(large.DQ[0], ["x", "one"], ["a"])]
    for name in names:
        nodes += large.chain([(large.DQ[0], "one")], f"w{name}", f"k{name}")
        nodes.append(large.node("MatMul", ["a", f"k{name}"], [name]))
    model = large.model_of(nodes, outputs=names, inputs={"x": x})
    with weights_file.open("wb") as file:
        for i, name in enumerate(names):
            tensor = model.graph.initializer.add(name=f"w{name}", dims=block.shape, data_type=TensorProto.INT8)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=weights_file.name)
            tensor.external_data.add(key="offset", value=str(file.tell()))
            np.roll(block, i, axis=1).tofile(file)
    for output in model.graph.output:
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(TensorProto.FLOAT, (1, width)))
    path = weights_file.with_name("m.onnx")
    path.write_bytes(model.SerializeToString())
    sums = np.einsum("mk,kn->mn", x, block, dtype=np.int32).astype(np.float32)

    before = resident_bytes()
    session, load = timed(lambda: exint.InferenceSession(path, threads=1, strict=True, map_files=map_files))
    loaded = resident_bytes() - before
    results, plan = timed(lambda: session.run(None, {"x": x}))
    packed = resident_bytes() - before
    print(f"\nload {load:.3f} s and {loaded >> 20} MiB; plan and run {plan:.1f} s and {packed >> 20} MiB")
    assert_same(results, [np.roll(sums, i, axis=1) for i in range(layers)])
    assert loaded < 2**26 and packed < 1.1 * weights_file.stat().st_size
    lowered = path.with_name("lowered.onnx")
    session.save(lowered)
    try:
        assert lowered.with_name("lowered.onnx.data").stat().st_size >= weights_file.stat().st_size > 2**31
        onnx.checker.check_model(lowered, full_check=True)
        assert_same(exint.InferenceSession(lowered, threads=1, map_files=True).run(None, {"x": x}), results)
    finally:
        lowered.with_name("lowered.onnx.data").unlink()


def test_quantizing_to_more_than_two_gigabytes(weights_file):
    """The table is excluded, so it is copied; the rounded weights lie past it."""
    rows, width = 2**19 + 8, 1024
    model = parse(
        f"(int64[2] ids) => (float[2,{width}] y)", "x = Gather(table, ids) y = MatMul(x, w)", w=(width, width)
    )
    table = model.graph.initializer.add(name="table", dims=(rows, width), data_type=TensorProto.FLOAT)
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value=weights_file.name)
    with weights_file.open("wb") as file:
        file.seek((rows - 2) * width * 4)
        sample((2, width)).tofile(file)
    path, written = weights_file.with_name("m.onnx"), weights_file.with_name("q.onnx")
    path.write_bytes(model.SerializeToString())
    report = exint.quantize(path, written, scheme="dynamic", exclude=["Gather"], reduce_range=True)
    try:
        assert report.quantized_bytes > 2**31 > 2**16 > written.stat().st_size
        onnx.checker.check_model(written, full_check=True)
        feed, want = {"ids": np.int64([-2, -1])}, sample((2, width)) @ to_array(model.graph.initializer[0])
        for session in exint.InferenceSession(written, map_files=True), onnxruntime.InferenceSession(written):
            assert sqnr(want, session.run(None, feed)[0]) > 30
    finally:
        written.with_name("q.onnx.data").unlink()


def test_memory_is_flat_over_a_hundred_thousand_runs_with_changing_shapes():
    session = exint.InferenceSession(DIGITS / "model.onnx", threads=2)
    images = sample((40, 1, 8, 8))
    (want,) = session.run(None, {"image": images})
    resident = []
    for run, count in enumerate(np.random.default_rng(0).integers(1, 41, 100_000)):
        assert np.array_equal(session.run(None, {"image": images[:count]})[0], want[:count])
        if run % 5000 == 4999:
            resident.append(resident_bytes())
    print(f"\ngrowth after the first 5,000 runs: {max(resident) - resident[0] >> 10} KiB")
    assert max(resident) - resident[0] < 2**20
