"""`exint quantize` and `exint compare`: their files, reports and errors. test_quantize.py tests the results."""

import json
import os
import pty
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

import exint
from floats import cnn, images, node, sentences, transformer


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(cnn(), "m.onnx")
    os.mkdir("samples")
    for index, feed in enumerate(images(4)):
        np.save(f"samples/{index}.npy", feed["x"])
    return tmp_path


QUANTIZE = ("quantize", "m.onnx", "--calibration", "samples", "-o", "q.onnx")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--activations int8 --ranges minmax", {"activations": "int8", "ranges": "minmax"}),
        ("--activations int16 --percentile 99", {"activations": "int16", "percentile": 99}),
        ("--no-equalization", {"equalize": False}),
        ("--per-tensor --no-bias-correction", {"per_tensor": True, "bias_correction": False}),
        ("--scheme dynamic --exclude stem --exclude side", {"scheme": "dynamic", "exclude": ["stem", "side"]}),
        ("--scheme 4bit --block-size 16", {"scheme": "4bit", "block_size": 16}),
        ("--min-sqnr 55", {"min_sqnr": 55}),
    ],
)
def test_it_writes_what_python_writes(cli, folder, flags, options):
    result = cli(*QUANTIZE, *flags.split(), "--json")
    report, want = json.loads(result.stdout), exint.quantize("m.onnx", "p.onnx", images(4), **options)
    assert (folder / "q.onnx").read_bytes() == (folder / "p.onnx").read_bytes()
    assert (report["samples"], report["quantized_bytes"], result.stderr) == (4, os.path.getsize("q.onnx"), "")
    assert report["sqnr"] == pytest.approx(want.sqnr) and report["quantized_ms"] > 0
    assert report["kept"] == [vars(layer) for layer in want.kept]


def test_the_reports_keep_names_as_text(cli):
    model, name = cnn(), 'a"\\\n\x1b[2J'
    node(model, "stem").name = name
    onnx.save(model, "m.onnx")
    lines = cli(*QUANTIZE, "--min-sqnr", 100).stdout.splitlines()
    assert [line.split()[0] for line in lines[:5]] == ["layers", "size", "speed", "error", "kept"]
    assert any(line.endswith('float32  Conv a"\\??[2J') for line in lines)
    cli(*QUANTIZE)
    want = exint.compare("m.onnx", "q.onnx", images(4))
    report = json.loads(cli("compare", "m.onnx", "q.onnx", "samples", "--json", "--html", "page.html").stdout)
    assert [layer["name"] for layer in report["layers"]] == [layer.name for layer in want.layers]
    assert [layer["own_sqnr"] for layer in report["layers"]] == pytest.approx([layer.own_sqnr for layer in want.layers])
    assert os.path.getsize("page.html") > 0
    table = cli("compare", "m.onnx", "q.onnx", "samples/0.npy", "samples/1.npy").stdout
    assert len(table.splitlines()) == len(want.layers) + 3 and 'a"\\??[2J' in table
    assert "2 samples" in table and "top-1 agreement" in table


def test_every_kind_of_image_counts_and_stray_files_are_noted(cli, folder):
    photos, turned = folder / "photos", Image.Exif()
    (photos / "class").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)
    colour, turned[0x112] = Image.fromarray(noise[..., :3]), 6
    colour.convert("L").save(photos / "grey.JPG")
    Image.fromarray(noise).save(photos / "alpha.PNG")
    Image.fromarray(noise[..., 0].astype(np.uint16) * 257).save(photos / "deep.png")
    colour.save(photos / "progressive.jpeg", progressive=True)
    colour.save(photos / "class/turned.jpg", exif=turned)
    strays = ["README", ".DS_Store", "._grey.JPG", "class/loop"]
    for name in strays[:3]:
        (photos / name).write_text("P2 is no image")
    (photos / "class/loop").symlink_to("..")
    result = cli("quantize", "m.onnx", "--calibration", "photos/", "-o", "q.onnx", "--normalize", "imagenet", "--json")
    assert json.loads(result.stdout)["samples"] == 5
    assert sorted(line.split()[3] for line in result.stderr.splitlines()) == sorted(f"photos/{s}," for s in strays)


def test_a_model_of_several_inputs_takes_a_folder_for_each(cli, folder):
    onnx.save(transformer(), "m.onnx")
    for name in "ids", "mask":
        os.mkdir(name)
        for index, feed in enumerate(sentences(4)):
            np.save(f"{name}/{index}.npy", feed[name])
    cli("quantize", "m.onnx", "--calibration", "mask=mask", "--calibration", "ids=ids", "-o", "q.onnx")
    exint.quantize("m.onnx", "p.onnx", sentences(4))
    assert (folder / "q.onnx").read_bytes() == (folder / "p.onnx").read_bytes()
    assert "4 samples" in cli("compare", "m.onnx", "q.onnx", "ids", "mask").stdout
    os.remove("mask/3.npy")
    assert "'ids' has 4 file(s), but 'mask' has 3" in cli("compare", "m.onnx", "q.onnx", "ids", "mask", status=1).stderr


def test_dynamic_quantization_needs_no_samples(cli):
    report = json.loads(cli("quantize", "m.onnx", "--scheme", "dynamic", "-o", "q.onnx", "--json").stdout)
    assert (report["quantized_layers"], report["sqnr"], report["float_ms"]) == (5, None, None)
    assert "needs --calibration" in cli("quantize", "m.onnx", "-o", "q.onnx", status=2).stderr
    assert "expected a number above 0" in cli(*QUANTIZE, "--min-sqnr", "nan", status=2).stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("x.npy", np.zeros((1, 3, 5, 5), np.float32), "[1,3,5,5]"),
        ("x.npy", np.full((1, 3, 12, 12), np.nan, np.float32), "holds NaN"),
        ("x.jpg", b"\xff\xd8\xff cut", "JPEG"),
        ("x.png", b"", ""),
    ],
)
def test_a_bad_sample_is_named(cli, folder, name, content, words):
    cli(*QUANTIZE)
    before, path = (folder / "q.onnx").read_bytes(), folder / "samples" / name
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    for command in QUANTIZE, ("compare", "m.onnx", "q.onnx", "samples", "--html", "page.html"):
        message = cli(*command, status=1).stderr
        assert f"samples/{name}: " in message and words in message
    assert (folder / "q.onnx").read_bytes() == before
    assert sorted(os.listdir()) == ["m.onnx", "q.onnx", "samples"]


def test_paths_that_cannot_serve(cli):
    os.mkdir("empty")
    assert "empty: holds no samples" in cli(*QUANTIZE, "--calibration", "empty", status=1).stderr
    assert "absent: No such file" in cli(*QUANTIZE, "--calibration", "absent", status=1).stderr
    assert "absent/q.onnx: No such file" in cli(*QUANTIZE, "-o", "absent/q.onnx", status=1).stderr
    cli(*QUANTIZE)
    for path in "./m.onnx", "samples/2.npy":
        assert "would be overwritten" in cli(*QUANTIZE, "-o", path, status=1).stderr
        assert "would be overwritten" in cli("compare", "m.onnx", "q.onnx", "samples", "--html", path, status=1).stderr


def test_a_full_disk_leaves_no_file(cli):
    result = cli(*QUANTIZE, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert "q.onnx: cannot write" in result.stderr
    assert sorted(os.listdir()) == ["m.onnx", "samples"]


@pytest.mark.parametrize(("few", "many", "flags"), [(50, 500, ["--no-equalization"]), (500, 2000, [])])
def test_memory_does_not_grow_with_the_samples(cli, few, many, flags):
    """The least limit under which few samples pass is found to within a sample's size, and many must pass under it.
    On 500 samples more of this model's tensors are equalized than on 50, and its graph is larger."""

    def passes(copies, limit):
        command = [*QUANTIZE[:2], *["--calibration", "samples/0.npy"] * copies, *QUANTIZE[4:], "--memory-limit", limit]
        try:
            cli(*command, *flags, "--threads", 1)
        except AssertionError as failure:
            assert "memory cap" in str(failure)
            return False
        return True

    too_little, enough = 1, 1 << 23
    while enough - too_little > 2055:
        middle = (too_little + enough) // 2
        too_little, enough = (too_little, middle) if passes(few, middle) else (middle, enough)
    assert too_little > 1 and passes(many, enough)


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_stops_it(cli_path):
    for index in range(2000):
        os.symlink("0.npy", f"samples/{index}-again.npy")
    np.save("samples/0.npy", np.zeros((1000, 3, 12, 12), np.float32))
    screen, terminal = pty.openpty()
    process = subprocess.Popen([cli_path, *QUANTIZE], stderr=terminal)
    os.close(terminal)
    try:
        shown = b""
        while b"s left" not in shown:
            shown += os.read(screen, 1024)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT and b"calibrating [" in shown
    finally:
        process.kill()
    os.close(screen)
    assert sorted(os.listdir()) == ["m.onnx", "samples"]
