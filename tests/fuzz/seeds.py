"""The fuzzers' first inputs.

The models are those that the project's own tests run, and the onnx package's node tests."""

import io
import re
import struct
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from PIL import Image

import exint

ROOT = Path(__file__).resolve().parents[2]
LARGEST = 24_000
MODEL_TESTS = (
    "graph_operators graph_layers graph_lowering graph_plans graph_functions lowering_steps lowering_forms "
    "fused_operators transformer_operators blocked_weights dynamic_quantization "
    "graph_scopes graph_stages graph_loops graph_sequences"
)
EACH_KIND = 3  # models with the same operators, attributes and types


def kinds_of_nodes(graph):
    return [
        (node.op_type, len(node.input), *((a.name, kinds_of_nodes(a.g)) for a in node.attribute)) for node in graph.node
    ]


def kind_of(model):
    return str((kinds_of_nodes(model.graph), [port.type.tensor_type.elem_type for port in model.graph.input]))


def hide_constant(graph, name, array):
    """Computes integers from an input, whatever that holds, so that what needs them is left for a later stage."""
    graph.initializer.append(numpy_helper.from_array(array, f"{name} known"))
    graph.input.append(helper.make_tensor_value_info(f"{name} fed", graph.initializer[-1].data_type, ()))
    graph.node.append(helper.make_node("Sub", [f"{name} fed"] * 2, [f"{name} zero"]))
    graph.node.append(helper.make_node("Add", [f"{name} known", f"{name} zero"], [name]))


def with_inputs(model, feed, defers):
    """The fuzzer makes up the inputs' values, so their shapes are declared, and what may be a shape is a constant."""
    for index, port in reversed(list(enumerate(model.graph.input))):
        array = feed.get(port.name)
        if not isinstance(array, np.ndarray | np.generic) or array.dtype.kind in "OSU":
            continue
        if index > 0 and array.size <= 16:
            if defers and array.dtype.kind == "i":
                hide_constant(model.graph, port.name, np.asarray(array))
            else:
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), port.name))
            del model.graph.input[index]
        else:
            port.CopyFrom(helper.make_tensor_value_info(port.name, port.type.tensor_type.elem_type, array.shape))
    return model


class Recorder:
    """A pytest plugin that keeps the models that the tests run."""

    def __init__(self):
        self.kinds = {}

    def keep(self, model, feed, defers=False):
        if model.ByteSize() > LARGEST:
            return
        kept = self.kinds.setdefault(kind_of(model), set())
        if len(kept) < EACH_KIND:
            kept.add(with_inputs(model, feed, defers).SerializeToString())

    @pytest.fixture(autouse=True)
    def record(self, monkeypatch, request):
        load, run = exint.InferenceSession.__init__, exint.InferenceSession.run

        def remember(session, source, *arguments, **options):
            load(session, source, *arguments, **options)
            session.seed = source

        def run_and_keep(session, names, feed, *options):
            results = run(session, names, feed, *options)
            if isinstance(getattr(session, "seed", None), bytes):
                self.keep(onnx.load_from_string(session.seed), feed, defers="stages" in request.path.name)
            return results

        monkeypatch.setattr(exint.InferenceSession, "__init__", remember)
        monkeypatch.setattr(exint.InferenceSession, "run", run_and_keep)


def with_external_data():
    for offset in range(8):
        model = onnx.parser.parse_model('<opset_import: ["": 21]> g (int16[3] x) => (int16[3] y) { y = Add(x, c) }')
        tensor = model.graph.initializer.add(name="c", dims=[3], data_type=onnx.TensorProto.INT16)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": "self", "offset": str(offset**2), "length": "6"}.items():
            tensor.external_data.add(key=key, value=value)
        yield model.SerializeToString()


def models():
    recorder = Recorder()
    files = [str(ROOT / f"tests/python/test_{name}.py") for name in MODEL_TESTS.split()]
    assert pytest.main(["-q", "-p", "no:cacheprovider", *files], [recorder]) == 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in cases:
        try:
            exint.InferenceSession(case.model.SerializeToString(), threads=1)
        except exint.Error:
            continue
        recorder.keep(
            case.model, dict(zip((p.name for p in case.model.graph.input), case.data_sets[0][0], strict=False))
        )
    return [model for kept in recorder.kinds.values() for model in kept] + list(with_external_data())


def tensors():
    for dtype in ("<f4", ">f8", "f2", "u1", "i1", ">i2", "u2", "i4", "u4", "i8", "u8", "?"):
        for version, shape in enumerate(((), (0, 3), (2, 3, 2)), 1):
            array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
            file = io.BytesIO()
            np.lib.format.write_array(file, array.T, (version, 0))
            yield file.getvalue()
            array = array.astype(array.dtype.newbyteorder("="))
            proto = numpy_helper.from_array(array, "x")
            yield proto.SerializeToString()
            yield helper.make_tensor("x", proto.data_type, shape, array.ravel()).SerializeToString()


def tunings():
    """Each way to run each of the example's layers, under the header that a real tuning has in the fuzzer."""
    with tempfile.TemporaryDirectory() as folder:
        exint.InferenceSession(ROOT / "examples/digits/model.onnx", threads=1).tune(Path(folder, "tuning"))
        real = Path(folder, "tuning").read_text()
    yield real.encode()
    header = re.sub("kernels .*", "kernels portable", "".join(real.splitlines(keepends=True)[:5]))
    layers = [
        "uint8 batch=3 groups=1 inputs=1 outputs=16 y=8,8,3,1,1,1 x=8,8,3,1,1,1",
        "uint8 batch=3 groups=1 inputs=16 outputs=32 y=8,8,3,1,1,1 x=8,8,3,1,1,1",
        "uint8 batch=1 groups=1 inputs=512 outputs=10 y=1,1,1,1,1,0 x=3,3,1,1,1,0",
    ]
    for algorithm in ("direct", "winograd2", "winograd4", "depthwise", "split", "sparse"):
        for blocking in range(3):
            lines = "".join(f"layer {algorithm} {blocking} {layer}\n" for layer in layers)
            yield f"{header}{lines}checksum ".encode()


def command_line_files():
    pixels = np.arange(36, dtype=np.uint8).reshape(3, 4, 3) * 7
    for orientation, (mode, kind) in enumerate(
        [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("RGB", "PPM"), ("L", "PPM")],
        2,
    ):
        exif, file = Image.Exif(), io.BytesIO()
        exif[0x112] = orientation
        Image.fromarray(pixels).convert(mode).save(file, kind, exif=exif)
        yield file.getvalue()
    yield b"P2 # text\n2 2\n15\n0 5 10 15\n"
    yield b"P3 1 2 1000 0 1 2 3 4 1000"
    yield b"P5 2 1 65535\n\x00\x01\xff\xff"
    yield b"II+\0" + struct.pack("<IHHHIHH", 8, 1, 0x112, 3, 1, 6, 0)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        yield "tench\r\n\xa0café \r\n\r\nowl\n\n".encode(encoding)
    yield rb'{"n": [1e-5, null], "id2label": {"1": "\u00e9\ud83d\udc3b", "0": ["n1", "a\n"], "c": 2}}'
    yield b'id,name\n2,"owl"\n0: tench\n1. cat\n'
    for write in (np.savez, np.savez_compressed):
        write(file := io.BytesIO(), pixels, x=pixels[0])
        yield file.getvalue()
    yield b"--threads=2\0--shape\0x=1x3x8,8\0--mean=.5,1e-3,2\0--std\0.2\0--all-integer=int8\0--math=fast\0--\0file"


SEEDS = {"model": models, "tensor": tensors, "tuning": tunings, "cli": command_line_files}
