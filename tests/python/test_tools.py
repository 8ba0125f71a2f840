import math

import numpy as np

from bench import measure, report
from tools.check_layers import violations


def test_layer_check_finds_each_kind_of_reach(tmp_path):
    files = {
        "src/base/a.h": '#include "ops/b.h"\n#include <stdio.h>\n',
        "src/ops/b.h": '#include "base/a.h"\n#include "../api/c.h"\n',
        "src/api/c.h": '#include "ops/b.h"\n',
        "src/misc/d.h": "",
        "src/steps/e.c": '#include "steps/e.h"\n#include "steps/f.h"\n',
        "src/steps/f.c": '#include "steps/e.h"\n',
        "src/nodes/images/g.h": "",
        "cli/main.c": "#include <base/a.h>\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = sorted(line.split()[0] for line in violations(tmp_path))
    assert found == ["cli/main.c", "src/base/a.h", "src/misc", "src/nodes/images/g.h", "src/ops/b.h", "src/steps/e"]


def test_layer_check_keeps_the_gpu_behind_its_table(tmp_path):
    def write(name, text):
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).write_text(text)

    write("gpu/backend.h", "/* CUDA */")
    write("api/context.c", '#include "gpu/backend.h"')
    for index in range(7):
        write(f"ops/{index}.def", "on_Gpu" if index % 2 else "__CUDACC__")
    assert list(violations(tmp_path)) == []
    write("runtime/run.c", '#include "gpu/backend.h"')
    reach, count = violations(tmp_path)
    assert reach.startswith("src/runtime/run.c includes gpu/backend.h") and count.startswith("9 files")


def test_benchmark_error_is_the_worst_outputs():
    ones = np.ones(4)
    assert measure.decibels([ones], [ones]) == math.inf
    assert round(measure.decibels([ones * 1.01, ones * 1.1], [ones, ones])) == 20
    assert measure.decibels([ones * np.nan], [ones]) == -math.inf


def test_benchmark_ratio_pairs_the_rounds():
    assert measure.median_ratio([2, 20, 1], [1, 10, 100]) == 2


def test_benchmark_table():
    *_, row = report.table("", [{"workload": "a", "ms": 12.345, "x peer": None, "peer dB": math.inf}])
    assert row.replace(" ", "") == "|a|12.3|-|equal|"
