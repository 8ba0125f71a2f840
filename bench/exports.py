"""SmolLM2, Whisper and DINOv2 as their usual tools export them. Each folder is made once, when first needed, and so is
the environment of those tools."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SMOLLM2, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"
DINOV2 = "facebook/dinov2-small"
WHISPER_FILES = "encoder_model.onnx", "decoder_model_merged.onnx"
GENAI = "onnxruntime-genai==0.18.0", "transformers==5.27.1", "onnxruntime==1.32.0", "numpy==2.4.6"
LLAMA_CPP = "llama-cpp-python==0.3.38"
REQUIREMENTS = Path(__file__).resolve().parents[1] / "requirements"

EXTRACT_FEATURES = """
import sys, numpy, transformers
features = transformers.WhisperFeatureExtractor()(numpy.load(sys.argv[1]), sampling_rate=16000).input_features
numpy.save(sys.argv[2], features)
"""

EXPORT_IMAGE_ENCODER = """
import sys, torch, transformers
model = transformers.AutoModel.from_pretrained(sys.argv[1]).eval()
image = torch.zeros(1, 3, 224, 224)
torch.onnx.export(model, image, sys.argv[2], input_names=["pixel_values"], opset_version=17, dynamo=False)
"""


def call(*command: str | Path, **variables: str) -> None:
    """What a tool prints stays out of the tables."""
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"} | variables
    subprocess.run(command, check=True, stdout=sys.stderr, env=environment)


@functools.cache
def checkpoint(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(repository, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


@dataclass(frozen=True)
class Exports:
    folder: Path
    build: Path  # holds the exint command

    def made(self, name: str, fill: Callable[[Path], None]) -> Path:
        path, partial = self.folder / name, self.folder / f"partial-{name}"
        if not path.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            fill(partial)
            partial.rename(path)
        return path

    def _python(self) -> Path:
        def install(folder: Path) -> None:
            call(sys.executable, "-m", "venv", folder)
            call(folder / "bin/python", "-m", "pip", "install", "--quiet", "-r", REQUIREMENTS / "exporters.txt")

        return self.made("exporters", install) / "bin/python"

    def packages(self, name: str, *requirements: str) -> Path:
        """A folder to put before an environment's own packages."""
        install = sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts"
        return self.made(name, lambda folder: call(*install, "--target", folder, *requirements))

    def _by_optimum(self, name: str, repository: str, task: str) -> Path:
        command = "-m", "optimum.commands.optimum_cli", "export", "onnx", "--task", task, "--model"
        return self.made(name, lambda folder: call(self._python(), *command, checkpoint(repository), folder))

    def smollm2_float(self) -> Path:
        return self._by_optimum("smollm2-optimum", SMOLLM2, "text-generation-with-past") / "model.onnx"

    def smollm2_4bit(self) -> Path:
        """optimum's export, by exint's quantizer."""

        def fill(folder: Path) -> None:
            call(self.build / "exint", "quantize", self.smollm2_float(), "--scheme=4bit", "-o", folder / "model.onnx")

        return self.made("smollm2-optimum-nbits", fill) / "model.onnx"

    def smollm2_genai(self) -> Path:
        def fill(folder: Path) -> None:
            options = "-p", "int4", "-e", "cpu", "-c", folder / "cache", "-o", folder
            command = "-m", "onnxruntime_genai.models.builder", "-i", checkpoint(SMOLLM2), *options
            call(self._python(), *command, PYTHONPATH=str(self.packages("genai-packages", *GENAI)))

        return self.made("smollm2-genai-int4", fill) / "model.onnx"

    def dinov2_float(self) -> Path:
        def fill(folder: Path) -> None:
            call(self._python(), "-c", EXPORT_IMAGE_ENCODER, checkpoint(DINOV2), folder / "model.onnx")

        return self.made("dinov2-small", fill) / "model.onnx"

    def whisper_float(self) -> Path:
        """The folder of WHISPER_FILES."""
        return self._by_optimum("whisper-tiny", WHISPER, "automatic-speech-recognition-with-past")

    def whisper_dynamic(self) -> Path:
        """Likewise, by ONNX Runtime's quantizer."""

        def fill(folder: Path) -> None:
            from onnxruntime.quantization import quantize_dynamic

            for name in WHISPER_FILES:
                quantize_dynamic(self.whisper_float() / name, folder / name, extra_options={"EnableSubgraph": True})

        return self.made("whisper-tiny-dynamic", fill)

    def llama_cpp(self) -> Path:
        """llama-cpp-python's sources, and in bin/ the one library that is needed, built for this processor."""

        def fill(folder: Path) -> None:
            source_only = "--no-deps", "--no-binary", "llama-cpp-python"
            call(sys.executable, "-m", "pip", "download", "--quiet", *source_only, "--dest", folder, LLAMA_CPP)
            call("tar", "-xf", next(folder.glob("*.tar.gz")), "--strip-components=1", "-C", folder)
            options = "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"
            call("cmake", "-S", folder / "vendor/llama.cpp", "-B", folder / "build", *options)
            call("cmake", "--build", folder / "build", "--target", "llama", "-j", os.environ.get("JOBS", "2"))

        return self.made("llama-cpp", fill)

    def llama_imports(self) -> Path:
        return self.packages("llama-cpp-packages", "diskcache==5.6.4", "jinja2==3.1.6")

    def smollm2_gguf_float16(self) -> Path:
        def fill(folder: Path) -> None:
            converter = self.llama_cpp() / "vendor/llama.cpp/convert_hf_to_gguf.py"
            call(self._python(), converter, checkpoint(SMOLLM2), "--outtype", "f16", "--outfile", folder / "model.gguf")

        return self.made("smollm2-gguf", fill) / "model.gguf"

    def whisper_features(self, speech: Path) -> Path:
        """From a .npy file of samples at 16 kHz to one of the encoder's input."""

        def fill(folder: Path) -> None:
            call(self._python(), "-c", EXTRACT_FEATURES, speech, folder / "features.npy")

        return self.made(f"whisper-{speech.stem}", fill) / "features.npy"
