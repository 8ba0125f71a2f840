"""Living inside another program, and among other processes: signals, forks, idle threads, memory and full disks."""

import itertools
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import exint
import large
from fronts import DIGITS, save
from graphs import assert_same, build, load, sample

MODEL = DIGITS / "model.onnx"
IMAGES = {"image": sample((64, 1, 8, 8))}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@linux_only
def test_the_default_threads_are_within_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert exint.InferenceSession(MODEL).threads == 1
    finally:
        os.sched_setaffinity(0, allowed)


@linux_only
def test_idle_workers_sleep_without_waking_and_end_with_their_session():
    others = set(os.listdir("/proc/self/task"))
    session = exint.InferenceSession(MODEL, threads=3)
    session.run(None, IMAGES)
    workers = set(os.listdir("/proc/self/task")) - others

    def facts(*names):
        lines = (line for w in workers for line in Path(f"/proc/self/task/{w}/status").read_text().splitlines())
        return [line.split()[1] for line in lines if line.startswith(names)]

    def is_still():
        before = facts("State", "voluntary_ctxt", "nonvoluntary_ctxt")
        time.sleep(0.2)
        return facts("State") == ["S", "S"] and facts("State", "voluntary_ctxt", "nonvoluntary_ctxt") == before

    wait_until(is_still)
    del session
    wait_until(lambda: not workers & set(os.listdir("/proc/self/task")))


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_of_fork_runs_on_threads_of_its_own_while_the_parent_is_busy():
    session, done = exint.InferenceSession(MODEL, threads=2), threading.Event()
    (want,) = session.run(None, IMAGES)

    def keep_busy():
        while not done.is_set():
            session.run(None, IMAGES)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(10):
            child = os.fork()
            if child == 0:
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(120)
                    is_right = np.array_equal(session.run(None, IMAGES)[0], want)
                    os._exit(0 if is_right and len(os.listdir("/proc/self/task")) == 2 else 1)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
        busy.join()


@pytest.mark.parametrize("length_is", ["a shape", "data"])
@pytest.mark.parametrize("reader", ["k = DQ(p, one) y = Add(x, k)", "k = DQ(p, one) y = Gemm<transA=1>(x, k)"])
def test_memory_is_flat_when_each_run_takes_another_part_of_a_constant(reader, length_is):
    """Such as a table of positions. All the parts together have 32 MB, and the cap is 8."""
    table = sample((256, 256), np.int8)
    feed = {"x": np.ones((1, 256), np.float32)} | ({"n": np.int64([1])} if length_is == "data" else {})
    length = "n = Shape<end=1>(x)" if length_is == "a shape" else ""
    model = build(f"{length} p = Slice(w, start, n) {reader}", feed, {"w": table, "one": 1.0, "start": [0]})
    session = load(model, memory_limit=8 << 20, threads=1)
    for n in range(1, 257):
        given = {"x": np.ones((n, 256), np.float32), "n": np.int64([n])}
        (y,) = session.run(None, {name: given[name] for name in feed})
        np.testing.assert_array_equal(y[-1], table[n - 1] + 1.0 if "Add" in reader else table[:n].sum(0))


SQUARE = np.zeros((1024, 1024), np.float32)


def slow_model(stage):
    """Many seconds of work in steps of milliseconds, which are done as the model loads or as it runs."""
    if stage == "run":
        return large.model_of(large.chain([("MatMul", "w")] * 2000), {"w": SQUARE}).SerializeToString()
    names, nodes = large.fan(20_000, "w", ("ReduceLogSumExp",))
    return large.model_of([*nodes, large.node("Max", names, ["y"])], {"w": SQUARE}).SerializeToString()


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slow")
    save(folder / "x.npy", SQUARE)
    return {stage: save(folder / f"{stage}.onnx", slow_model(stage)) for stage in ("load", "run")}


@pytest.mark.parametrize("stage", ["load", "run", "tune"])
def test_ctrl_c_in_python(slow, tmp_path, stage):
    """Signals that wait for the call to return reach the handler as one, which it lets pass."""
    calls = itertools.count(1)

    def interrupt_at_third_call(*_):
        if next(calls) == 3:
            raise KeyboardInterrupt

    session = None if stage == "load" else exint.InferenceSession(slow["run"])
    work = {
        "load": lambda: exint.InferenceSession(slow["load"]),
        "run": lambda: session.run(None, {"x": SQUARE}),
        "tune": lambda: session.tune(tmp_path / "tuning", {"x": SQUARE}),
    }
    previous = signal.signal(signal.SIGPROF, interrupt_at_third_call)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)
            work[stage]()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert not list(tmp_path.iterdir())
    if session:
        assert_same(session.run(None, {"x": SQUARE[:0]}), [SQUARE[:0]])


def start(*command):
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


@linux_only
@pytest.mark.parametrize("command", ["lower", "run", "tune", "bench"])
def test_ctrl_c_on_the_command_line(cli_path, slow, tmp_path, command):
    operands = [slow["load"]] if command == "lower" else [slow["run"], slow["run"].with_name("x.npy")]
    with start(cli_path, command, *operands, "--trace" if command == "bench" else "-o", tmp_path / "out") as process:
        wait_until(lambda: int(Path(f"/proc/{process.pid}/stat").read_text().split()[13]) > 20 or process.poll())
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == -signal.SIGINT
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_outputs_are_written_leaves_none(cli_path, tmp_path, number):
    """The outputs are one tensor of 4 MB under 1,000 names, so there is ample time."""
    names, nodes = large.fan(1000, "a", ("Identity",))
    model = large.model_of(large.chain([("Expand", "s"), ("Abs",)], last="a") + nodes, {"s": [2**19, 2]}, names)
    files = save(tmp_path / "m.onnx", model.SerializeToString()), save(tmp_path / "x.npy", large.X["x"])
    with start(cli_path, "run", *files, "-o", tmp_path / "out") as process:
        wait_until(lambda: len(list(tmp_path.glob("out/*"))) > 1 or process.poll())
        process.send_signal(number)
        assert process.wait(120) == -number and "cancelled while writing" in process.stderr.read()
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", MODEL, DIGITS / "seven.pgm", "-o", "."),
        ("lower", MODEL, "-o", "probabilities.npy"),
        ("tune", MODEL, "-o", "probabilities.npy"),
        ("bench", MODEL, "--runs=1", "--trace", "probabilities.npy"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_full_disk_leaves_the_earlier_file_and_no_other(cli, tmp_path, arguments):
    earlier = save(tmp_path / "probabilities.npy", b"exint-tuning 1")
    result = cli(
        *arguments, status=1, cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
    )
    assert "probabilities.npy" in result.stderr and "File too large" in result.stderr
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_bytes() == b"exint-tuning 1"
