"""exint beside its peers. `python -m bench --help` lists the options; docs/performance.md has the method."""

import os
import sys

# The peers report their use over the network, unless stopped before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["NNCF_CI"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

# NumPy's own workers would compete with the engines'.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
