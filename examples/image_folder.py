"""Label each digit picture in a folder, reading the next ones while a batch runs.

python examples/image_folder.py fixtures/digits/model fixtures/digits
"""

import asyncio
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from unfreeze import FrozenModel


def read(path):
    with Image.open(path) as picture:
        small = picture.convert("L").resize((8, 8), Image.Resampling.BILINEAR)
    return np.asarray(small, np.float32)[..., None] / 255


async def label_folder(model_url, folder):
    paths = sorted(Path(folder).glob("*.png"))
    pictures = (await asyncio.to_thread(read, path) for path in paths)
    async with FrozenModel(model_url) as model:
        labels = [model.labels[r["scores"].argmax()] async for r in model.map(pictures, batch_size=32)]
    return dict(zip(paths, labels, strict=True))


if __name__ == "__main__":
    for path, label in asyncio.run(label_folder(*sys.argv[1:3])).items():
        print(path, label)
