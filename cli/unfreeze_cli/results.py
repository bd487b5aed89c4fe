"""Showing and saving what `run` computed."""

from __future__ import annotations

import codecs
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unfreeze.errors import InputError
from unfreeze.graph.dtypes import Array, DType
from unfreeze_cli.common import say, say_table

_MOST_SHOWN = 12


def read_labels(path: Path) -> list[str]:
    """A JSON list, a JSON object with `labels`, or one label a line."""
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        if path.suffix.lower() != ".json":
            return [line.strip() for line in text.strip().splitlines()]
        document = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not a readable list of labels: {error}") from None
    labels = document.get("labels") if isinstance(document, dict) else document
    if not isinstance(labels, list):
        raise InputError(f"{path} holds no list of labels.")
    return [str(label) for label in labels]


def top_classes(
    scores: Array, labels: Sequence[str] | None, count: int
) -> list[list[tuple[str, float]]] | None:
    """For each example, its best labels and their scores; None unless there is one score for each label."""
    if not labels or scores.dtype.kind != "f" or scores.shape[-1:] != (len(labels),):
        return None
    if any(size != 1 for size in scores.shape[1:-1]):
        return None
    rows = scores.reshape(-1, len(labels))
    return [[(labels[i], float(row[i])) for i in np.argsort(-row, kind="stable")[:count]] for row in rows]


def as_json(results: Mapping[str, Array], labels: Sequence[str] | None, count: int) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for name, array in results.items():
        described[name] = {"dtype": DType.of(array), "shape": array.shape, "values": _plain(array).tolist()}
        if (rows := top_classes(array, labels, count)) is not None:
            described[name]["top"] = [[{"label": a, "score": b} for a, b in row] for row in rows]
    return described


def show(results: Mapping[str, Array], labels: Sequence[str] | None, count: int) -> None:
    for name, array in results.items():
        say(f"{name}: {DType.of(array)} {list(array.shape)}")
        rows = top_classes(array, labels, count)
        for row in (rows or [])[:_MOST_SHOWN]:
            say_table(["  label", "score"], [(f"  {label}", f"{score:.4f}") for label, score in row])
        if rows is None:
            _summarize(array)
        elif len(rows) > _MOST_SHOWN:
            say(f"  and {len(rows) - _MOST_SHOWN} more examples; --json or --save gives all")


def _summarize(array: Array) -> None:
    first = _plain(array.ravel()[:_MOST_SHOWN]).tolist()
    values = ", ".join(f"{value:.6g}" if isinstance(value, float) else repr(value) for value in first)
    say(f"  {values or '(empty)'}{', ...' if array.size > _MOST_SHOWN else ''}")
    if array.size > _MOST_SHOWN and array.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            say(f"  min {array.min():.6g}, mean {array.mean(dtype=float):.6g}, max {array.max():.6g}")


def _plain(array: Array) -> Array:
    """In types that JSON has: strings as text, and a complex number as a pair."""
    if array.dtype == object:
        return np.vectorize(lambda item: item.decode("utf-8", "backslashreplace"), otypes=[object])(array)
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def save(results: Mapping[str, Array], path: Path) -> None:
    """Write an .npz file that loads without pickles. It appears whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with zipfile.ZipFile(partial, "x") as archive:
            for name, array in results.items():
                # A model's name must not be a way out of the folder for whoever unzips the file.
                parts = ("_" if part in ("", "..") else part for part in name.replace("\\", "_").split("/"))
                with archive.open("/".join(parts) + ".npy", "w", force_zip64=True) as member:
                    np.save(member, _storable(name, array), allow_pickle=False)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        partial.unlink(missing_ok=True)


def _storable(name: str, array: Array) -> Array:
    if array.dtype != object:
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    if any(item.endswith(b"\0") for item in array.flat):
        raise InputError(
            f"A string of {name!r} ends in a zero byte, which an .npz file would lose; use --json."
        )
    return array.astype(bytes)
