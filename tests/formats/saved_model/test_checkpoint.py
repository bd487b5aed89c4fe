"""Checkpoints written by TensorFlow, whole and damaged."""

import os
import shutil

import numpy as np
import pytest

from tests.formats.graph_defs import LIMITS
from unfreeze.errors import FetchError, FormatError
from unfreeze.formats.saved_model import slices
from unfreeze.formats.saved_model.checkpoint import Checkpoint
from unfreeze.formats.saved_model.table import decompress_snappy
from unfreeze.graph.dtypes import DType

TYPES = ["bool", "int8", "float16", "bfloat16", "float32", "float64", "int64", "uint64", "complex64"]
TENSORS = {name: np.arange(6).reshape(2, 3).astype(DType.of(name).numpy) for name in TYPES} | {
    "empty": np.zeros((0, 3), np.float32),
    "scalar": np.array(7, np.int32),
    "words": np.array([[b"", b"a\0"], [b"\xff" * 300, b"z"]], object),
}
PARTED = np.arange(20000 * 3, dtype=np.float32).reshape(20000, 3)
DATA = "c.data-00000-of-00001"


def save(prefix, entries):
    import tensorflow as tf

    names, specs, tensors = zip(*entries, strict=True)
    tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=tensors)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    parts = [
        ("parted", "20000 3 0,67:-", PARTED[:67]),
        ("parted", "20000 3 67,19933:0,2", PARTED[67:, :2]),
        ("parted", "20000 3 67,19933:2,1", PARTED[67:, 2:]),
        ("holed", "4 0,2", np.ones(2)),
    ]
    save(folder / "c", [*((name, "", value) for name, value in TENSORS.items()), *parts])
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def checkpoint(folder):
    return Checkpoint(folder / "c", LIMITS)


@pytest.mark.parametrize("name", TENSORS)
def test_every_type(original, name):
    actual = checkpoint(original).tensor(name.encode()).read()
    np.testing.assert_array_equal(actual, TENSORS[name], strict=True)
    assert actual.flags.aligned


@pytest.mark.parametrize(
    ("key", "spec", "expected"),
    [
        (b"parted", "", PARTED),
        (b"parted", "20000 3 0,67:0,3", PARTED[:67]),
        (b"parted", "20000 3 60,10:1,2", PARTED[60:70, 1:]),
        (b"words", "2 2 -:1,1", TENSORS["words"][:, 1:]),
    ],
)
def test_slices(original, key, spec, expected):
    np.testing.assert_array_equal(checkpoint(original).tensor(key, spec).read(), expected, strict=True)


@pytest.mark.parametrize(
    ("key", "spec", "message"),
    [
        (b"absent", "", "no tensor 'absent'"),
        (b"holed", "", "leave a gap"),
        (b"parted", "100 3 0,1:-", "has the shape"),
        (b"parted", "20000 3 19999,2:-", "outside"),
        (b"parted", "20000 3 nonsense", "'parted'"),
    ],
)
def test_what_is_not_there_is_refused(original, key, spec, message):
    with pytest.raises(FormatError, match=f"c.index.*{message}"):
        checkpoint(original).tensor(key, spec)


def test_overlapping_slices_do_not_hide_a_gap():
    with pytest.raises(ValueError, match="overlap"):
        slices.covering((range(4),), [(range(2),), (range(1, 3),)])


def test_an_index_of_several_blocks(tmp_path):
    names = [f"{index:04}" + "x" * 600 for index in range(1000)]
    save(tmp_path / "c", [(name, "", np.int32(index)) for index, name in enumerate(names)])
    assert (tmp_path / "c.index").stat().st_size > 2 * 256 * 1024
    reader = checkpoint(tmp_path)
    assert [reader.tensor(name.encode()).read() for name in names] == list(range(1000))


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def test_any_altered_byte_of_data_is_noticed(tmp_path):
    save(tmp_path / "c", [("numbers", "", np.arange(3.0)), ("words", "", [b"ab", b"", b"c"])])
    for position in range((tmp_path / DATA).stat().st_size):
        flip(tmp_path / DATA, position)
        tensors = [checkpoint(tmp_path).tensor(key) for key in (b"numbers", b"words")]
        with pytest.raises(FormatError, match=f"{DATA} is damaged"):
            [tensor.read() for tensor in tensors]
        flip(tmp_path / DATA, position)


def test_an_altered_index_is_refused_or_harmless(folder):
    refusals = []
    for position in range((folder / "c.index").stat().st_size):
        flip(folder / "c.index", position)
        try:
            assert checkpoint(folder).tensor(b"scalar").read() == 7
        except FormatError as error:
            refusals.append(str(error))
        flip(folder / "c.index", position)
    assert len(refusals) > 400
    assert all("c.index" in message for message in refusals)


@pytest.mark.parametrize("name", ["c.index", DATA])
@pytest.mark.parametrize("size", [0, 100])
def test_a_short_file_is_refused_before_reading(folder, name, size):
    os.truncate(folder / name, size)
    with pytest.raises(FormatError, match=f"{name}.*cut short"):
        checkpoint(folder).tensor(b"parted")


@pytest.mark.parametrize("name", ["c.index", DATA])
def test_a_missing_file(folder, name):
    (folder / name).unlink()
    with pytest.raises(FetchError, match=f"{name} is missing"):
        checkpoint(folder).tensor(b"parted")


def test_files_that_change_after_loading(folder):
    tensor = checkpoint(folder).tensor(b"parted")
    with (folder / DATA).open("r+b") as file:
        shutil.rmtree(folder)
        np.testing.assert_array_equal(tensor.read(), PARTED)
        file.truncate(10)
    with pytest.raises(FormatError, match="cut short"):
        tensor.read()


def test_snappy():
    literal, near, far, farther = b"\x08abc", b"\x0d\x03", b"\x06\x0a\x00", b"\x03\x01\x00\x00\x00"
    long_literal = b"\xf0\x45" + b"z" * 70
    assert (
        decompress_snappy(b"\x53" + literal + near + far + farther + long_literal)
        == b"abcabcabcaabb" + b"z" * 70
    )
    for damaged in (b"\x04" + literal, b"\x07" + near, b"\x03" + literal[:-1]):
        with pytest.raises(ValueError, match="malformed"):
            decompress_snappy(damaged)
