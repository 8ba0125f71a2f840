"""The choice of a scheme, what the report advises, files for other engines, and progress."""

import io
import json
import os
import pickle
import resource

import numpy as np
import onnx
import onnxruntime
import pytest

import exint
from floats import cnn, images, linear, parse, results, sentences, sqnr, transformer
from graphs import assert_same, sample


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(cnn(), "m.onnx")
    np.savez("samples.npz", *(feed["x"] for feed in images(8)))
    return tmp_path


def uneven_rows(count=8):
    """Of sizes that no one range can serve, for a product that is worth integers."""
    random = np.random.default_rng(0)
    return np.float32(random.normal(size=(count, 64, 128)) * np.geomspace(1e-3, 1, count)[:, None, None])


def normalized():
    """Its output is as large for a small row as for any."""
    nodes = "[fc] a = MatMul(x, w) y = LpNormalization(a)"
    return parse("(float[n,128] x) => (float[n,128] y)", nodes, w=(128, 128))


@pytest.mark.parametrize(
    ("model", "samples", "least", "scheme"),
    [
        (cnn(), images(8), None, "static"),
        (normalized(), uneven_rows(), 22, "dynamic"),
        (linear(sample((33000, 128))), sample((2, 1, 128)), 15, "4bit"),
    ],
    ids=["cnn", "uneven rows", "one row by a large matrix"],
)
def test_auto_writes_the_file_of_the_fastest_scheme_that_is_good_enough(folder, model, samples, least, scheme):
    report = exint.quantize(model.SerializeToString(), "auto.onnx", iter(samples), scheme="auto", min_sqnr=least)
    assert (report.scheme, report.kept, report.samples) == (scheme, [], len(samples))
    assert report.sqnr >= (least or 20)
    assert f"{scheme} gave {report.sqnr:.1f} dB" in report.notes[0]
    exint.quantize(model.SerializeToString(), "named.onnx", samples, scheme=scheme)
    assert (folder / "auto.onnx").read_bytes() == (folder / "named.onnx").read_bytes()


def test_auto_mends_a_fast_scheme_and_chooses_alike_everywhere(folder, monkeypatch):
    least = exint.quantize("m.onnx", "q.onnx", images(8)).sqnr + 1
    report = exint.quantize("m.onnx", "q.onnx", images(8), scheme="auto", min_sqnr=least, threads=1)
    assert report.scheme == "static" and report.kept
    assert sqnr(results(cnn(), images(8)), results(onnx.load("q.onnx"), images(8))) >= least
    monkeypatch.setenv("EXINT_ISA", "portable")
    exint.quantize("m.onnx", "again.onnx", images(8), scheme="auto", min_sqnr=least, threads=2)
    assert (folder / "q.onnx").read_bytes() == (folder / "again.onnx").read_bytes()


def test_auto_passes_over_a_scheme_that_has_no_range_for_a_tensor():
    nodes = "a = MatMul(x, w) b = Div(a, zero) c = MatMul(b, b) y = MatMul(x, w) z = IsNaN(c)"
    model = parse("(float[4,4] x) => (float[4,4] y, bool[4,4] z)", nodes, w=(4, 4), zero=0.0)
    assert exint.quantize(model.SerializeToString(), "q.onnx", sample((4, 4, 4)), scheme="auto").scheme != "static"


def test_auto_on_the_command_line(cli):
    command = "quantize", "m.onnx", "--scheme", "auto", "-o", "q.onnx"
    assert "needs --calibration" in cli(*command, status=2).stderr
    assert "scheme  static" in cli(*command, "--calibration", "samples.npz").stdout
    assert json.loads(cli(*command, "--calibration", "samples.npz", "--json").stdout)["scheme"] == "static"
    with pytest.raises(exint.Error, match="needs calibration samples"):
        exint.quantize("m.onnx", "q.onnx", scheme="auto")


def test_the_option_that_a_warning_names_helps():
    model = normalized().SerializeToString()
    with pytest.warns(UserWarning, match="SQNR is only .* try --scheme dynamic"):
        exint.quantize(model, "q.onnx", uneven_rows())
    assert exint.quantize(model, "q.onnx", uneven_rows(), scheme="dynamic").sqnr > 22


@pytest.mark.parametrize("scheme", ["dynamic", "8bit", "4bit"])
def test_convolutions_with_uneven_channels_are_sent_to_the_static_scheme(scheme):
    random, sizes = np.random.default_rng(0), np.geomspace(1e-3, 1, 16).reshape(16, 1, 1)
    first, second = random.normal(size=(2, 16, 16, 1, 1))
    weights = {"v": np.float32(first * sizes[..., None]), "w": np.float32(second / sizes)}
    model = parse("(float[1,16,8,8] x) => (float[1,16,8,8] y)", "a = Conv(x, v) y = Conv(a, w)", **weights)
    samples = images(8, shape=(1, 16, 8, 8))
    with pytest.warns(UserWarning, match="SQNR is only .* try --scheme static"):
        exint.quantize(model.SerializeToString(), "q.onnx", samples, scheme=scheme)
    assert exint.quantize(model.SerializeToString(), "q.onnx", samples).sqnr > 25


def test_a_report_that_was_pickled_without_notes_opens():
    report = exint.quantize("m.onnx", "q.onnx", images(1))
    assert pickle.loads(pickle.dumps(report)) == report
    del vars(report)["notes"], vars(report)["scheme"]
    assert "notes=[], scheme='static'" in repr(pickle.loads(pickle.dumps(report)))


def test_without_samples_the_quality_is_said_to_be_unknown(cli):
    assert "quality was not measured" in cli("quantize", "m.onnx", "--scheme", "4bit", "-o", "q.onnx").stdout
    assert any("not measured" in note for note in exint.quantize("m.onnx", "q.onnx", scheme="dynamic").notes)
    assert not any("not measured" in note for note in exint.quantize("m.onnx", "q.onnx", images(1)).notes)


@pytest.mark.parametrize("scheme", ["static", "dynamic"])
def test_no_pair_of_products_of_a_reduced_range_exceeds_int16(cli, folder, scheme):
    def largest_code(**options):
        report = exint.quantize(model.SerializeToString(), "q.onnx", samples, scheme=scheme, **options)
        assert any("--reduce-range" in note for note in report.notes) == (not options)
        assert report.sqnr > 33
        codes = (t for t in onnx.load("q.onnx").graph.initializer if t.data_type == t.INT8 and len(t.dims) > 1)
        return max(np.abs(onnx.numpy_helper.to_array(t).astype(int)).max() for t in codes)

    model, samples = cnn(), images(8)
    assert 2 * 255 * largest_code() > 2**15 > 2 * 255 * largest_code(reduce_range=True) > 2**15 - 1000
    cli("quantize", "m.onnx", "--scheme", scheme, "--calibration", "samples.npz", "--reduce-range", "-o", "cli.onnx")
    assert (folder / "q.onnx").read_bytes() == (folder / "cli.onnx").read_bytes()


@pytest.fixture
def small_files(monkeypatch):
    onnx.save(transformer(), "m.onnx")
    monkeypatch.setenv("EXINT_MAX_ONNX_BYTES", "20000")


@pytest.mark.usefixtures("small_files")
@pytest.mark.parametrize("scheme", ["static", "4bit"])
def test_a_large_model_gets_a_data_file(cli, monkeypatch, scheme):
    os.mkdir("out")
    report = exint.quantize("m.onnx", "out/q.onnx", sentences(4), scheme=scheme)
    assert report.quantized_bytes == os.path.getsize("out/q.onnx") + os.path.getsize("out/q.onnx.data")
    cli("lower", "out/q.onnx", "-o", "out/lowered.onnx")
    os.rename("out", "moved")
    monkeypatch.delenv("EXINT_MAX_ONNX_BYTES")
    exint.quantize("m.onnx", "whole.onnx", sentences(4), scheme=scheme)
    assert not os.path.exists("whole.onnx.data")
    feed = sentences(1)[0]
    want = exint.InferenceSession("whole.onnx").run(None, feed)
    for path in "moved/q.onnx", "moved/lowered.onnx":
        assert os.path.getsize(path) < 20000
        onnx.checker.check_model(path, full_check=True)
        assert_same(exint.InferenceSession(path).run(None, feed), want)
        assert sqnr(want[0], onnxruntime.InferenceSession(path).run(None, feed)[0]) > 15


@pytest.mark.usefixtures("small_files")
def test_both_files_appear_or_neither(cli, folder):
    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    command = "quantize", "m.onnx", "-o", "q.onnx", "--scheme"
    for _ in range(2):
        before = contents()
        assert "q.onnx.data: cannot write" in cli(*command, "4bit", status=1, preexec_fn=limit_files).stderr
        assert contents() == before
        cli(*command, "dynamic")
    os.rename("q.onnx", "renamed.onnx")
    before = contents()
    assert "would overwrite q.onnx.data" in cli("lower", "renamed.onnx", "-o", "q.onnx", status=1).stderr
    assert contents() == before


def test_a_progress_function_hears_of_each_stage_and_can_cancel():
    heard = []
    exint.quantize("m.onnx", "q.onnx", images(3), min_sqnr=60, progress=lambda *news: heard.append(news))
    assert heard[:3] == [("calibrating", done, 3) for done in range(3)]
    assert {"searching", "rounding weights", "writing"} <= {stage for stage, _, _ in heard}
    assert all(done <= total for _, done, total in heard)
    heard.clear()
    exint.compare("m.onnx", "q.onnx", iter(feed for feed in images(2)), progress=lambda *news: heard.append(news))
    assert heard == [("comparing", 0, 0), ("comparing", 1, 0)]

    def stop(stage, done, _):
        if stage == "writing" and done:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        exint.quantize("m.onnx", "other.onnx", images(1), progress=stop)
    assert sorted(os.listdir()) == ["m.onnx", "q.onnx", "samples.npz"]


@pytest.mark.parametrize(
    ("is_terminal", "progress", "is_drawn"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_a_progress_bar(monkeypatch, is_terminal, progress, is_drawn):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    exint.quantize("m.onnx", "q.onnx", images(3), progress=progress)
    assert ("\rcalibrating [" in screen.getvalue()) == is_drawn
    assert screen.getvalue().endswith(" \r") == is_drawn
