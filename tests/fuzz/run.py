"""Runs the fuzzers. An input that fails is kept in FOLDER/found; FOLDER/fuzz_TARGET INPUT fails on it again."""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds
from extremes import extremes

SHORT_RUNS = {"model": 8000, "tuning": 500, "tensor": 100_000, "cli": 30_000}
SHORT_SWEEPS = 24


def fill(folder, inputs):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for data in inputs:
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)
    return folder


def fuzz(build, target, flags):
    program = build / f"fuzz_{'model' if target == 'extremes' else target}"
    command = [program, f"-artifact_prefix={build}/found/{target}-", "-print_final_stats=1", *flags]
    options = {"UBSAN_OPTIONS": "print_stacktrace=1", "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=6"}
    result = subprocess.run(command, capture_output=True, errors="replace", env=options | os.environ)
    if result.returncode:
        print(result.stderr[-6000:])
    count = re.search(r"number_of_executed_units: (\d+)", result.stderr)
    print(
        f"{target}: {'FAILED' if result.returncode else 'passed'} after {count[1] if count else 'no'} inputs",
        flush=True,
    )
    return result.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="FOLDER")
    parser.add_argument("--minutes", type=int, help="for each fuzzer, adding to FOLDER/corpus; default: a short run")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    build = options.build
    (build / "found").mkdir(exist_ok=True)

    runs = {}
    for target, count in SHORT_RUNS.items():
        inputs = sorted(seeds.SEEDS[target]())
        folders = [fill(build / "seeds" / target, inputs)]
        flags = ["-seed=1", f"-runs={count}"]
        if options.minutes:
            folders.insert(0, build / "corpus" / target)
            folders[0].mkdir(parents=True, exist_ok=True)
            flags = [f"-max_total_time={60 * options.minutes}", "-entropic_scale_per_exec_time=1"]
        # An image's header may claim 2^28 pixels, and calloc touches none of them.
        runs[target] = [*folders, *flags, "-close_fd_mask=3", "-malloc_limit_mb=4096", "-rss_limit_mb=4096"]
        if target == "model":
            if options.minutes:
                runs["extremes"] = [fill(build / "seeds/extremes", extremes(inputs)), "-runs=0"]
            small = [data for data in inputs if len(data) < 2000]
            swept = small if options.minutes else small[:: len(small) // SHORT_SWEEPS]
            runs["allocations"] = [fill(build / "seeds/allocations", swept), "-runs=0"]
    with ThreadPoolExecutor(options.jobs) as pool:
        return any(list(pool.map(lambda target: fuzz(build, target, runs[target]), runs)))


if __name__ == "__main__":
    sys.exit(main())
