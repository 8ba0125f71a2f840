import json
import re
import resource
import signal
import subprocess

import numpy as np
import pytest
from onnx import numpy_helper

import exint
from fronts import DIGITS, difference, identity, save

MODEL, SEVEN = DIGITS / "model.onnx", DIGITS / "seven.pgm"
COMMANDS = ["run", "bench", "inspect", "lower", "tune", "info"]


def report(cli, *arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def complaint(cli, *arguments, status=1):
    result = cli(*arguments, status=status)
    assert result.stdout == ""
    assert re.fullmatch("exint: .+\n", result.stderr)
    return result.stderr


def test_demo_reads_the_seven(cli):
    lines = cli("run", MODEL, SEVEN, "--top", 2, "--labels", DIGITS / "labels.txt").stdout.splitlines()
    assert [line.split()[::2] for line in lines[:2]] == [["class", "label"], ["7", "seven"]]
    assert len(lines) == 3


def test_c_example_agrees_with_python(cli_path, tmp_path):
    x = np.random.default_rng(0).random((5, 1, 8, 8), np.float32)
    printed = subprocess.check_output([cli_path.parent / "examples/classify", MODEL, save(tmp_path / "x.npy", x)])
    (scores,) = exint.InferenceSession(MODEL).run(None, {"image": x})
    assert printed.decode().splitlines() == [f"class {row.argmax()}, score {row.max():.3f}" for row in scores]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_help_and_the_manual(cli, command):
    assert f"  {command} " in cli("--help").stdout
    options = re.findall(r"^  (?:-., )?(--\w+)", cli(command, "--help").stdout, re.MULTILINE)
    assert "--json" in options
    manual = (DIGITS.parents[1] / "docs/cli.md").read_text()
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("walk", "no command 'walk'"),
        ("run", "too few"),
        ("inspect a b", "too many"),
        ("run m --colour", "no option '--colour'"),
        ("run m --thread 2", "no option '--thread'"),
        ("run m --thread", "no option '--thread'"),
        ("run m -xo a", "no option '-xo'"),
        ("info --=1", "no option '--=1'"),
        ("run m -o", "--output needs a value"),
        ("run m --top", "--top needs a value"),
        ("run m -o --json", "--output needs a value"),
        ("run m --top 0", "--top is '0'"),
        ("run m --threads=2x", "--threads is '2x'"),
        ("run m --threads 99999999999999999999", "--threads"),
        ("run m --math exac", "exact|fast"),
        ("run m --json=1", "no value"),
        ("run m --mean 1,2", "three"),
        ("run m --mean 1,2,3,4", "three"),
        ("run m --mean nan", "--mean"),
        ("run m --std 0", "above zero"),
        ("run m --shape x=1x", "--shape"),
        ("run m --shape x=1x-2", "--shape"),
        ("run m --shape 1x1x1x1x1x1x1x1x1", "--shape"),
    ],
)
def test_bad_usage(cli, arguments, message):
    assert message in complaint(cli, *arguments.split(), status=2)


@pytest.mark.parametrize("posix", [False, True])
def test_ways_to_write_a_command_line(cli, tmp_path, monkeypatch, posix):
    monkeypatch.chdir(tmp_path)
    if posix:
        monkeypatch.setenv("POSIXLY_CORRECT", "1")  # which by default makes getopt stop at the first operand
    save(tmp_path / "--seven", SEVEN.read_bytes())
    ways = {
        "a": [MODEL, SEVEN, "-o", "a"],
        "b": ["-ob", MODEL, SEVEN],
        "-c": [MODEL, "--output", "-c", SEVEN],
        "--d": ["--output=--d", "--all-integer", MODEL, SEVEN],
        "e": [MODEL, "--all-integer=int8", "-o", "e", "--", "--seven"],
    }
    for folder, arguments in ways.items():
        cli("run", *arguments)
        assert [np.load(path).argmax() for path in (tmp_path / folder).iterdir()] == [7]


def test_info(cli):
    info = report(cli, "info")
    assert (info["version"], info["available_isas"]) == (exint.__version__, exint.available_isas())
    assert info["devices"][0] == "cpu"
    assert info["isa"] in cli("info").stdout
    assert cli("--version").stdout == f"exint {exint.__version__}\n"


def test_inspect(cli):
    plan = report(cli, "inspect", MODEL, "--shape", "image=4x1x8x8")
    assert plan["inputs"] == [{"name": "image", "type": "float32", "shape": ["batch", 1, 8, 8]}]
    assert (plan["products"], plan["integer_products"]) == (3, 3)
    assert plan["multiply_adds"] == 4 * (64 * 9 * 16 * 33 + 5120)
    assert "3 of 3 products in integers" in cli("inspect", MODEL).stdout
    assert "does not fit" in complaint(cli, "inspect", MODEL, "--shape", "image=4x3x8x8")
    assert "no input is named 'x'" in complaint(cli, "inspect", MODEL, "--shape", "x=4")


def test_bench_profiles_and_traces_every_step(cli, tmp_path):
    names = [step["name"] for step in report(cli, "inspect", MODEL)["steps"]]
    timings = report(cli, "bench", MODEL, "--runs", 4, "--threads", 2, "--profile", "--trace", tmp_path / "trace.json")
    assert (timings["runs"], timings["threads"]) == (4, 2)
    assert [step["name"] for step in timings["steps"]] == names
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["ph"], event["args"]["name"]) for event in events] == [("X", name) for name in names]
    assert "GMAC/s" in cli("bench", MODEL, SEVEN, "--runs", 1, "--profile").stdout
    assert "absent" in complaint(cli, "bench", MODEL, "--runs", 1, "--trace", tmp_path / "absent/trace.json")


def test_inputs_go_by_name_then_by_order(cli, tmp_path):
    model = save(tmp_path / "m.onnx", difference("a", "a=b"))
    five = save(tmp_path / "fünf = 5.npy", np.float32([5]))
    two = save(tmp_path / "two.pb", numpy_helper.from_array(np.float32([2])).SerializeToString())
    for operands, want in (([five, two], 3), ([f"a=b={five}", two], -3), ([five, f"a={two}"], -3)):
        cli("run", model, *operands, "-o", tmp_path / "new/folder")
        assert np.load(tmp_path / "new/folder/y.npy").tolist() == [want]
    assert "no file is given for input 'a=b'" in complaint(cli, "run", model, five)
    assert "too many" in complaint(cli, "run", model, five, two, two)
    assert "given twice" in complaint(cli, "run", model, f"a={two}", f"a={five}")
    assert "no input is named 'c'; the model takes 'a' float32[n]" in complaint(cli, "run", model, f"c={two}")


X = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)


def test_float64_is_rounded_to_float16_as_numpy_rounds_it(cli, tmp_path):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    x = np.concatenate([halves, -(halves[1:] + halves[:-1]) / 2, [np.inf, np.nan, 65519]])
    cli("run", save(tmp_path / "m.onnx", identity(["n"], "float16")), save(tmp_path / "x.npy", x), "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.astype(np.float16), strict=True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X[..., :2], "x.npy: input 'x': it has shape [1,2,3,2]; expected [n,2,3,4]"),
        (X.astype(np.uint8), "uint8"),
        (X.astype(np.float64) * 1e300, "too large"),
        (b"", "x.npy"),
        (b"1, 2, 3\n", "x.npy"),
        (b"\x93NUMPY\x01\x00\xff", "x.npy"),
    ],
)
def test_wrong_array_writes_nothing(cli, tmp_path, given, message):
    model, x = save(tmp_path / "m.onnx", identity(["n", 2, 3, 4])), save(tmp_path / "x.npy", given)
    assert message in complaint(cli, "run", model, x, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "m.onnx"),
        (MODEL.read_bytes()[:5000], "m.onnx"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "LFS"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
        (SEVEN.read_bytes(), "m.onnx"),
    ],
    ids=["empty", "cut", "lfs", "html", "image"],
)
def test_bad_model(cli, tmp_path, content, message):
    assert message in complaint(cli, "run", save(tmp_path / "m.onnx", content), SEVEN)


def test_damaged_models_never_crash(cli_path, tmp_path):
    random, whole = np.random.default_rng(0), np.frombuffer(MODEL.read_bytes(), np.uint8)
    for _ in range(100):
        damaged = whole.copy()
        damaged[random.integers(0, len(whole), 3)] = random.integers(0, 256, 3)
        command = [cli_path, "run", save(tmp_path / "m.onnx", damaged.tobytes()), SEVEN, "--json"]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)
        if result.returncode == 0:
            assert json.loads(result.stdout)["outputs"] and not result.stderr
        else:
            assert result.returncode == 1 and re.fullmatch("exint: .+\n", result.stderr), result.stderr


def test_missing_files(cli, tmp_path):
    assert "absent.onnx" in complaint(cli, "run", tmp_path / "absent.onnx", SEVEN)
    assert "absent.png: No such file" in complaint(cli, "run", MODEL, tmp_path / "absent.png")
    assert "is a folder" in complaint(cli, "run", MODEL, tmp_path)
    assert "absent.txt" in complaint(cli, "run", MODEL, SEVEN, "--labels", tmp_path / "absent.txt")


def test_output_names_become_safe_and_distinct_files(cli, tmp_path):
    names = ["../up", "/root", "a/b", "a:b", "A_B", "-rf", 'é\x1b[2J"\\', "n" * 400, "n" * 401]
    model, x = save(tmp_path / "m.onnx", identity([1], outputs=names)), save(tmp_path / "x.npy", np.float32([1]))
    outputs = report(cli, "run", model, x, "-o", tmp_path / "out")["outputs"]
    assert [output["name"] for output in outputs] == names
    stems = ["_._up", "_root", "a_b", "a_b-3", "A_B-4", "_rf", "é__2J__", "n" * 157, "n" * 157 + "-8"]
    assert [output["file"] for output in outputs] == [f"{tmp_path}/out/{stem}.npy" for stem in stems]
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == sorted(stems)
    assert "\x1b" not in cli("run", model, x).stdout + cli("inspect", model).stdout


def test_outputs_are_written_all_or_none(cli, tmp_path):
    model = save(tmp_path / "m.onnx", identity(["n"], outputs=["y", "z"]))
    x = save(tmp_path / "x.npy", np.ones(1000, np.float32))
    out = tmp_path / "out"
    (out / "z.npy").mkdir(parents=True)
    save(out / "y.npy", b"old")
    assert "z.npy" in complaint(cli, "run", model, x, "-o", out)
    (out / "z.npy").rmdir()

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "y.npy" in cli("run", model, x, "-o", out, status=1, preexec_fn=fill_the_disk).stderr
    assert {path.name: path.read_bytes() for path in out.iterdir()} == {"y.npy": b"old"}


def test_inputs_are_never_overwritten(cli, tmp_path):
    model, y = save(tmp_path / "m.onnx", identity([1])), save(tmp_path / "y.npy", np.float32([1]))
    assert "overwritten" in complaint(cli, "run", model, y, "-o", tmp_path)
    assert "overwritten" in complaint(cli, "bench", model, "--trace", model)
    assert "not a folder" in complaint(cli, "run", model, y, "-o", model)


def top(cli, folder, scores, *options):
    model = save(folder / "m.onnx", identity(scores.shape, scores.dtype))
    return report(cli, "run", model, save(folder / "x.npy", scores), *options)["top"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "int64"])
def test_top_ranks_each_row(cli, tmp_path, dtype):
    rows = top(cli, tmp_path, np.array([[1, -7, 3, 3], [-2, -1, -4, -3]], dtype)[..., None, None], "--top", 3)
    pairs = [[(entry["class"], entry["score"]) for entry in row] for row in rows]
    assert pairs == [[(2, 3), (3, 3), (0, 1)], [(1, -1), (0, -2), (3, -3)]]


def test_top_puts_nan_last_and_refuses_what_is_no_list_of_scores(cli, tmp_path):
    (row,) = top(cli, tmp_path, np.float32([np.nan, -1, 2]), "--top", 9)
    assert [(entry["class"], entry["score"]) for entry in row] == [(2, 2), (1, -1), (0, None)]
    model, x = save(tmp_path / "m.onnx", identity(X.shape)), save(tmp_path / "x.npy", X)
    assert "output 'y' is float32[1,2,3,4]" in complaint(cli, "run", model, x, "--top", 1)


LABELS = 'café\njack-o’-lantern\n"a", b\\c\n'  # noqa: RUF001


@pytest.mark.parametrize(
    "content",
    [
        LABELS.encode(),
        LABELS.rstrip().encode(),
        (LABELS + "\n \n").encode(),
        LABELS.replace("\n", "\r\n").encode("utf-8-sig"),
        LABELS.replace("\n", "\r").encode(),
        LABELS.replace("\n", " \t\n\n").encode(),
        LABELS.encode("utf-16"),
        ("\ufeff" + LABELS).encode("utf-16-be"),
        LABELS.encode("cp1252"),
    ],
)
def test_labels_as_people_save_them(cli, tmp_path, content):
    (row,) = top(cli, tmp_path, np.float32([3, 2, 1]), "--labels", save(tmp_path / "labels.txt", content))
    assert [entry["label"] for entry in row] == LABELS.splitlines()


@pytest.mark.parametrize(("encoding", "warns"), [("utf-8", False), ("utf-16", False), ("cp1252", True)])
def test_a_guessed_encoding_gets_a_warning(cli, tmp_path, encoding, warns):
    labels = save(tmp_path / "labels.txt", ("café\n" * 10).encode(encoding))
    result = cli("run", MODEL, SEVEN, "--labels", labels)
    assert "café" in result.stdout
    assert ("Windows-1252" in result.stderr) == warns


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\n" * 11, "11 labels, but the model has 10"), (b"", "0 labels"), (b"a\0\n" * 10, "not text")],
)
def test_labels_that_cannot_be_right(cli, tmp_path, content, message):
    assert message in complaint(cli, "run", MODEL, SEVEN, "--labels", save(tmp_path / "labels.txt", content))


@pytest.mark.parametrize(
    ("model", "options"),
    [("mobilenetv2-12-int8", ["--normalize", "imagenet"]), ("mobilenet_v2_1.0_224_int8_per_tensor", [])],
)
@pytest.mark.parametrize(("photo", "pattern"), [("chelsea.png", "cat|tabby"), ("coffee.png", "espresso|cup")])
def test_real_classifiers_on_two_threads(cli, models, model, options, photo, pattern):
    files = models / f"quantized/{model}.onnx", models / "photos" / photo
    (row,) = report(cli, "run", *files, *options, "--threads", 2, "--labels", models / "imagenet_1000.txt")["top"]
    assert re.search(pattern, row[0]["label"])


@pytest.mark.parametrize("model", ["ssd_mobilenet_v2_300_ort_qdq", "dscnn_kws_logmel_qdq"])
def test_other_real_models_on_three_threads(cli, models, model):
    steps = report(cli, "bench", models / f"quantized/{model}.onnx", "--runs", 1, "--threads", 3, "--profile")["steps"]
    assert {step["is_integer"] for step in steps if step["is_product"]} == {True}
