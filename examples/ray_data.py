"""Score a dataset with Ray Data. Needs the `ray` extra.

python examples/ray_data.py fixtures/digits/model fixtures/digits/expected.npz
"""

import sys

import numpy as np
import ray

from unfreeze import Predictor


def accuracy(model_url, images, classes):
    rows = ray.data.from_items([{"image": i, "class": c} for i, c in zip(images, classes, strict=True)])
    scored = rows.map_batches(Predictor(model_url, keep=["class"], threads=1), batch_size=16)
    return np.mean([row["scores"].argmax() == row["class"] for row in scored.iter_rows()])


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    with np.load(sys.argv[2]) as data:
        print(f"{accuracy(sys.argv[1], data['images'], data['classes']):.1%}")
