"""Photos as networks take them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def crops(folder: Path, count: int, height: int, width: int, seed: int = 0) -> NDArray[np.uint8]:
    return crops_of(sorted(folder.iterdir()), count, height, width, seed)


def crops_of(paths: list[Path], count: int, height: int, width: int, seed: int = 0) -> NDArray[np.uint8]:
    """`count` different views of the photos, as NHWC. Each photo's first view is its whole centre."""
    photos = [Image.open(path).convert("RGB") for path in paths]
    random = np.random.default_rng(seed)
    views = []
    for index in range(count):
        photo = photos[index % len(photos)]
        zoom, x, y = (1, 0.5, 0.5) if index < len(photos) else random.uniform([0.4, 0, 0], 1)
        scale = zoom * min(photo.width / width, photo.height / height)
        spare_x, spare_y = max(photo.width - scale * width, 0), max(photo.height - scale * height, 0)
        box = (x * spare_x, y * spare_y, photo.width - (1 - x) * spare_x, photo.height - (1 - y) * spare_y)
        views.append(np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR, box)))
    return np.stack(views)


def imagenet(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """NCHW, less ImageNet's mean and over its deviation."""
    return np.ascontiguousarray(((pixels / np.float32(255) - MEAN) / DEVIATION).transpose(0, 3, 1, 2), np.float32)
