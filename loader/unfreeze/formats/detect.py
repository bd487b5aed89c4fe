"""Telling what a file is from its first bytes."""

import re
from enum import Enum

from unfreeze.errors import FormatError

HEAD = 1024
"""How many bytes `kind_of` looks at."""


class Kind(Enum):
    """A kind of file, as messages call it."""

    JSON = "a JSON file"
    ZIP = "a zip archive"
    TAR = "a tar archive"
    HDF5 = "an HDF5 file"
    SAVED_MODEL = "a SavedModel"
    OTHER = "a file"
    """A GraphDef, if it is a model at all."""
    EMPTY = "empty"
    HTML = "an HTML page"
    XML = "an XML document"
    LFS = "a Git LFS pointer"
    TFLITE = "a TensorFlow Lite model"
    ONNX = "an ONNX model"
    CHECKPOINT = "part of a TensorFlow checkpoint"
    PICKLE = "a Python pickle"
    NUMPY = "a NumPy array"
    PACKED = "packed with bzip2, xz, Zstandard, 7-Zip or RAR"


_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_BOM = rb"(\xef\xbb\xbf)?"
_PATTERNS = {
    Kind.ZIP: rb"PK(\x03\x04|\x05\x06)",
    Kind.TAR: rb".{257}ustar(\x0000|  \x00)",
    Kind.HDF5: rb"\x89HDF\r\n\x1a\n",
    Kind.HTML: _BOM
    + rb"(?i:\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|body|meta|script|title)[\s>])",
    Kind.XML: _BOM + rb"\s*<\?xml\s",
    Kind.LFS: _BOM + rb"version https://(git-lfs|hawser)\.github\.com/spec/",
    Kind.TFLITE: rb".{4}TFL3",
    Kind.NUMPY: rb"\x93NUMPY",
    Kind.PICKLE: rb"\x80[\x02-\x05]",
    Kind.CHECKPOINT: rb'model_checkpoint_path: "',
    Kind.PACKED: rb"BZh[1-9]1AY&SY|\xfd7zXZ\0|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x28\xb5\x2f\xfd",
    # Both start with a version in field 1, where a GraphDef has a node. A SavedModel's is 1, or left out.
    Kind.SAVED_MODEL: rb"\x08\x01\x12|\x12[\x80-\xff]{0,4}[\0-\x7f][\x0a\x12]|"
    + _BOM
    + rb"(\s|#[^\n]*\n)*(saved_model_schema_version\s*:|meta_graphs[\s:]*[{<])",
    Kind.ONNX: rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
    # A binary GraphDef may start with a newline and a brace too, but then comes the tag of a node's op.
    Kind.JSON: rb"(?!\n[^\0]*\x12)(\xef\xbb\xbf|\xff\xfe|(\0\0)?\xfe\xff)?[\s\0]*"
    rb"([{\[]|/[/*]|```)",  # with a comment or a fence before it, the JSON parser's error is the clearest
}
_NOT_UPLOADED = "The host may answer unknown paths with its index page, or ask to sign in"
_ADVICE = {
    Kind.EMPTY: "Copy or upload it again.",
    Kind.HTML: f"{_NOT_UPLOADED}; check that the file was uploaded, and that this is its raw address.",
    Kind.XML: "It may be a storage service's error or listing; check the address.",
    Kind.LFS: "Run `git lfs pull`, or use the host's address for the file's content.",
    Kind.TFLITE: "Run it with LiteRT, or give the model that it was converted from.",
    Kind.ONNX: "Run it with ONNX Runtime, or give the model that it was converted from.",
    Kind.CHECKPOINT: "A checkpoint has only variables; give the SavedModel or a frozen graph.",
    Kind.PICKLE: "Pickles are never loaded; give a TensorFlow.js, TensorFlow or Keras model.",
    Kind.PACKED: "Unpack it, or give a .zip or .tar.gz archive.",
    Kind.NUMPY: "Give a TensorFlow.js, TensorFlow or Keras model.",
}
STAND_INS = frozenset({Kind.HTML, Kind.XML, Kind.LFS})
"""What hosts and checkouts put in a file's place. Their marks are too long to start weights by chance."""


def kind_of(data: bytes | bytearray) -> Kind:
    if not data:
        return Kind.EMPTY
    if data.endswith(_TABLE_MAGIC):
        return Kind.CHECKPOINT
    head = bytes(data[:HEAD])
    return next((kind for kind, mark in _PATTERNS.items() if re.match(mark, head, re.DOTALL)), Kind.OTHER)


def is_foreign(kind: Kind) -> bool:
    """Whether no model can be read from such a file."""
    return kind in _ADVICE


def wrong_kind(kind: Kind, source: str, wanted: str) -> FormatError:
    return FormatError(f"{source} is {kind.value}, not {wanted}.\n{_ADVICE.get(kind, 'Check the address.')}")
