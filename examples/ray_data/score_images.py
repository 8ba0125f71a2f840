"""Scores every image in and below a folder with Ray Data, and writes Parquet files with a row for each."""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from local_cluster import local_cluster
from numpy.typing import NDArray
from PIL import Image, ImageOps

import exint

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


class Scorer:
    """Ray makes one in each worker, from a pickle of the session. The workers need not see the model's files."""

    def __init__(self, session: exint.InferenceSession, mean: list[float], std: list[float]) -> None:
        self.session, self.mean, self.std = session, np.array(mean, np.float32), np.array(std, np.float32)
        (self.input,) = session.get_inputs()

    def score(self, path: str) -> NDArray[Any]:
        """One image a run, since a dynamically quantized model's results depend on the rest of the batch."""
        channels, height, width = (int(size or 0) for size in self.input.shape[1:])
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image).convert("L" if channels == 1 else "RGB")
        pixels = np.atleast_3d(np.asarray(ImageOps.fit(upright, (width, height), Image.Resampling.BILINEAR)))
        x = (pixels / np.float32(255) - self.mean) / self.std
        scores: NDArray[Any] = self.session.run(None, {self.input.name: x.transpose(2, 0, 1)})[0]
        return scores.ravel()

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        try:
            scores, error = self.score(row["path"]).tolist(), ""
        except (OSError, Image.DecompressionBombError) as cause:  # one bad file should not end a long job
            scores, error = [], str(cause)
        return {"path": row["path"], "scores": scores, "error": error, "worker": os.getpid()}


def takes_an_image(session: exint.InferenceSession) -> bool:
    match [(value.type, *value.shape) for value in session.get_inputs()]:
        case [("tensor(float)", _, 1 | 3, int(), int())]:
            return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file with one input, of float32 [batch, 1 or 3, H, W]")
    parser.add_argument("images", type=Path, help="a folder that the workers can read")
    parser.add_argument("output", type=Path, help="a new folder that the workers can write")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--mean", type=float, nargs="+", default=[0.0], help="of pixel / 255; one, or one a channel")
    parser.add_argument("--std", type=float, nargs="+", default=[1.0])
    parser.add_argument("--cluster", action="store_true", help="use the cluster at $RAY_ADDRESS, not one of its own")
    arguments = parser.parse_args()

    session = exint.InferenceSession(arguments.model, threads=1)
    paths = sorted(path for path in arguments.images.resolve().rglob("*") if path.suffix.lower() in SUFFIXES)
    if not takes_an_image(session):
        parser.error(f"the model's inputs are {session.get_inputs()}")
    if not paths:
        parser.error(f"there are no images in {arguments.images}")
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")

    with nullcontext() if arguments.cluster else local_cluster(arguments.workers + 1):  # one more writes the files
        import ray.data

        ray.data.DataContext.get_current().wait_for_min_actors_s = 600
        rows = ray.data.from_items([{"path": str(path)} for path in paths], override_num_blocks=8 * arguments.workers)
        scored = rows.map(
            Scorer,
            fn_constructor_args=(session, arguments.mean, arguments.std),
            compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        )
        scored.write_parquet(str(arguments.output.resolve()))


if __name__ == "__main__":
    main()
