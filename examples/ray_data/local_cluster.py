"""A Ray cluster on this machine that listens on loopback alone, and contacts no other host."""

import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def local_cluster(processors: int) -> Iterator[None]:
    """Changes the process's environment for good."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray reads its settings when it is imported, so import it inside local_cluster")
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Even with its statistics off, Ray asks three clouds' metadata services where it runs, unless it finds this.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ["PYTHONUSERBASE"] = site.getuserbase()
        os.environ["HOME"] = home
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        # On Linux too. Otherwise Ray listens on every interface, and finds its address by the route to 8.8.8.8.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        import ray

        # Finding a TPU would also make it ask for metadata.
        ray.init("local", num_cpus=processors, resources={"TPU": 0}, include_dashboard=False, _temp_dir=home)
        try:
            yield
        finally:
            ray.shutdown()
