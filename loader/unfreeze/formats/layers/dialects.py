"""Who wrote a model. The writers spell layers differently, and a few layers compute differently too."""

import re
from dataclasses import dataclass
from enum import Enum

from unfreeze.errors import UnsupportedOpError


class Dialect(Enum):
    TFJS = "TensorFlow.js"
    KERAS_2 = "Keras 2"
    KERAS_3 = "Keras 3"


@dataclass(frozen=True)
class Writer:
    dialect: Dialect
    has_half_pixel_centers: bool
    """Whether its bilinear upsampling is that of TensorFlow 2."""


def writer_of(keras_version: object, topology: object) -> Writer:
    version = str(keras_version)
    if re.match(r"[01]\.", version):
        raise UnsupportedOpError(f"it was saved by Keras {version}. Load and save it with Keras 2 or 3.")
    if version.startswith("2."):
        return Writer(Dialect.KERAS_2, not re.fullmatch(r"2\.[0-3]\.\d+", version))
    if version.startswith("3.") or (not version.startswith("tfjs") and "'batch_shape'" in repr(topology)):
        return Writer(Dialect.KERAS_3, True)
    return Writer(Dialect.TFJS, False)
