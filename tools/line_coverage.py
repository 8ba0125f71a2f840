"""Reports the lines of src/ that an instrumented build has run, and fails below 90%: line_coverage.py BUILD_FOLDER"""

import json
import subprocess
import sys
from pathlib import Path

LEAST_PERCENT = 90


def main() -> int:
    build = Path(sys.argv[1])
    isas = json.loads(subprocess.check_output([build / "exint", "info", "--json"]))["available_isas"]
    objects = [build / f"CMakeFiles/exint_{name}.dir" for name in ("objects", *isas)]
    (build / "report").mkdir(exist_ok=True)
    options = [
        "--filter=src/",
        "--merge-lines",  # a template counts once, however often it is compiled
        "--merge-mode-functions=merge-use-line-min",
        "--gcov-ignore-parse-errors=negative_hits.warn_once_per_file",  # threads race for the kernels' counters
        "--gcov-suspicious-hits-threshold=0",
        f"--txt={build}/report/lines.txt",
        f"--html-details={build}/report/index.html",
        "--print-summary",
        f"--fail-under-line={LEAST_PERCENT}",
    ]
    print(f"with the kernels for {', '.join(isas)}; the details go to {build}/report", flush=True)
    return subprocess.run([sys.executable, "-m", "gcovr", *options, *objects]).returncode


if __name__ == "__main__":
    sys.exit(main())
