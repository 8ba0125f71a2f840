import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would report each session to its maker


def pytest_configure():
    """A shell's background job starts with SIGINT ignored, and the tests of Ctrl-C would wait for ever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and photos, which are other people's work and so not in the project."""
    folder = Path(os.environ.get("EXINT_SHARED", ROOT.parent / "shared"))
    if not (folder / "models").is_dir():
        pytest.skip(f"no real models in {folder / 'models'}; set EXINT_SHARED")
    return folder


@pytest.fixture(scope="session")
def models(shared):
    return shared / "models"


@pytest.fixture(scope="session")
def cli_path():
    path = Path(os.environ.get("EXINT_CLI", ROOT / "build/release/exint")).resolve()
    assert path.is_file(), f"{path} is not built; run `make`"
    return path


@pytest.fixture(scope="session")
def cli(cli_path):
    """Runs the command line, and checks its exit status and that no sanitizer had anything to say."""

    def run(*arguments, status=0, **options):
        command = [cli_path, *map(str, arguments)]
        if "preexec_fn" in options:  # a limit on the size of files would garble the counters of `make coverage`
            options["env"] = options.get("env", os.environ) | {"GCOV_PREFIX": os.devnull, "GCOV_ERROR_FILE": os.devnull}
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
        assert "Sanitizer" not in result.stderr and "runtime error:" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run
