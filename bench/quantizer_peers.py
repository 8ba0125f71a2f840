"""The other quantizers. Both write weights of the full 8 bits with a scale for each channel."""

import os
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from .engines import Feed


def prepare(source: Path, target: Path) -> None:
    """As ONNX Runtime's manual advises: its own preprocessing, in an opset that has scales by channel."""
    model = onnx.load(source)
    if model.opset_import[0].version < 13:
        constants = {tensor.name for tensor in model.graph.initializer}
        model = onnx.version_converter.convert_version(model, 13)
        inputs = [value for value in model.graph.input if value.name not in constants]
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)
        model.ir_version = 7
    onnx.save(model, target)
    quantization.quant_pre_process(target, target, skip_symbolic_shape=True)
    model = onnx.load(target)
    biases = {node.input[2] for node in model.graph.node if node.op_type == "Gemm" and len(node.input) > 2}
    for tensor in model.graph.initializer:
        if tensor.name in biases and len(tensor.dims) == 2:  # it makes such biases, and then fails on them
            del tensor.dims[0]
    del model.graph.value_info[:]
    onnx.save(model, target)


def by_onnxruntime(source: Path, target: Path, feeds: Iterable[Feed], method: str = "MinMax") -> None:
    remaining = iter(feeds)

    class Reader:
        def get_next(self) -> Feed | None:
            return next(remaining, None)

    options = {
        "activation_type": quantization.QuantType.QUInt8,
        "calibrate_method": quantization.CalibrationMethod[method],
    }
    quantization.quantize_static(source, target, Reader(), per_channel=True, **options)


def by_nncf(source: Path, target: Path, feeds: list[Feed], is_transformer: bool) -> None:
    """With zero points, bias correction and, for a transformer, SmoothQuant."""
    os.environ["NNCF_CI"] = "1"  # no telemetry
    import nncf

    quantized = nncf.quantize(
        onnx.load(source),
        nncf.Dataset(feeds),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(feeds),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.DISABLE),
    )
    onnx.save(quantized, target)
