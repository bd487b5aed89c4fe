"""Ops that read a model's files, would write files, or print."""

import logging

import numpy as np
import pytest

from unfreeze import ExecutionError, UnfreezeError, UnsupportedOpError, load_frozen_model_sync

VOCABULARY = b"cat\t7\r\ndog\t-2\nsea lion\t40\n"


@pytest.fixture
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


def saved(tf, folder, build):
    """A SavedModel from a string `name` to `result`, as we load it and as TensorFlow runs it."""
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        tf.identity(build(v1.placeholder("string", (), "name")), name="result")
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"])
        builder.save()
    model = load_frozen_model_sync(folder, engine="numpy")

    def ours(name):
        return model.run({"name": str(name)}, ["result"])["result"]

    def theirs(name):
        with v1.Session(graph=graph) as session:
            return session.run("result:0", {"name:0": str(name)})

    return ours, theirs


def table_from_file(tf, suffix, keys, default, **attrs):
    def call(op, **given):
        return getattr(tf.raw_ops, op + suffix)(**given)

    def build(name):
        asked, missing = tf.constant(keys), tf.constant(default)
        table = call("HashTable", key_dtype=asked.dtype, value_dtype=missing.dtype)
        with tf.control_dependencies(
            [call("InitializeTableFromTextFile", table_handle=table, filename=name, **attrs)]
        ):
            return call("LookupTableFind", table_handle=table, keys=asked, default_value=missing)

    return build


@pytest.mark.parametrize(
    ("suffix", "keys", "default", "attrs"),
    [
        ("", [b"dog\t-2", b"cat\t7", b"dog"], np.int64(-1), {"key_index": -2, "value_index": -1}),
        ("V2", [b"sea lion", b"dog"], np.int64(-1), {"key_index": 0, "value_index": 1, "offset": 100}),
        ("V2", [b"sea lion", b"dog"], -1, {"key_index": 0, "value_index": 1, "offset": 100}),
        ("V2", [b"sea lion", b"dog"], 0.5, {"key_index": 0, "value_index": 1, "vocab_size": 2}),
        ("V2", np.arange(6), b"?", {"key_index": -1, "value_index": 0, "delimiter": " ", "offset": 2}),
    ],
)
def test_a_table_is_filled_from_a_file_as_in_tensorflow(tf, folder, suffix, keys, default, attrs):
    ours, theirs = saved(tf, folder, table_from_file(tf, suffix, keys, default, **attrs))
    path = folder / "words.txt"
    path.write_bytes(VOCABULARY)
    assert ours(path).tolist() == theirs(path).tolist()
    assert ours(path).tolist() == theirs(path).tolist()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"a\t1\n\nb\t2\n", "line 2 is empty"),
        (b"a\t1\nb\n", "line 2 has no column 1"),
        (b"a\t1\n", "has 1 lines, but should have 2"),
        (b"a\t1\na\t2\n", "has two values"),
        (b"a\t1\nb\tc\n", "not a number"),
    ],
)
def test_a_bad_vocabulary_is_named(tf, folder, content, reason):
    attrs = {"key_index": 0, "value_index": 1, "vocab_size": 2}
    ours, theirs = saved(tf, folder, table_from_file(tf, "V2", [b"a"], np.int64(0), **attrs))
    path = folder / "words.txt"
    path.write_bytes(content)
    with pytest.raises(tf.errors.OpError):
        theirs(path)
    with pytest.raises(ExecutionError, match=f"words.txt.*{reason}"):
        ours(path)


def test_only_files_in_the_models_folder_are_read(tf, folder):
    ours, _ = saved(tf, folder, tf.io.read_file)
    for path in (folder / "inside.bin", folder.parent / "outside.bin"):
        path.write_bytes(b"\xff\0")
    assert ours(folder / "inside.bin").item() == b"\xff\0"
    for name in ("../outside.bin", "missing.bin"):
        with pytest.raises(UnfreezeError, match=name.removeprefix("../")):
            ours(folder / name)


def after(tf, make):
    def build(name):
        with tf.control_dependencies([make(name)]):
            return tf.identity(name)

    return build


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda tf, name: tf.io.write_file(name, "text"), "may not write files"),
        (
            lambda tf, name: tf.raw_ops.SaveV2(
                prefix=name, tensor_names=["a"], shape_and_slices=[""], tensors=[1]
            ),
            "may not write files",
        ),
        (
            lambda tf, name: tf.raw_ops.PrintV2(input=name, output_stream="file://printed.txt"),
            "may not print to a file",
        ),
        (lambda tf, name: tf.numpy_function(len, [name], tf.int64), "calls Python code"),
    ],
)
def test_a_model_neither_writes_files_nor_calls_python(tf, folder, make, reason):
    ours, _ = saved(tf, folder, after(tf, lambda name: make(tf, name)))
    with pytest.raises(UnsupportedOpError, match=reason):
        ours(folder / "written")
    assert not list(folder.glob("written*"))


def test_printing_is_logged_with_control_characters_escaped(tf, folder, caplog):
    ours, _ = saved(
        tf,
        folder,
        lambda name: tf.raw_ops.Print(input=name, data=[name, [1, 2, 3, 4]], message="%s\n", first_n=1),
    )
    with caplog.at_level(logging.INFO, "unfreeze"):
        ours("\x1b[2J")
        ours("again")
    assert caplog.messages == ["%s\\n[\\x1b[2J][1 2 3...]"]
