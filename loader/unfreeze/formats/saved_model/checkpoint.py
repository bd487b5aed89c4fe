"""A checkpoint's tensors: mapped into memory, and checked against their checksums when first read."""

from __future__ import annotations

import functools
import mmap
import sys
from pathlib import Path

import numpy as np

from unfreeze.errors import FetchError, FormatError, LimitError, UnsupportedOpError
from unfreeze.formats.constants import checked_dims, raw_array, unpack_strings, within_limits
from unfreeze.formats.graph_def import parse_binary, sizes_of
from unfreeze.formats.linking import located
from unfreeze.formats.saved_model import slices
from unfreeze.formats.saved_model.crc import masked_crc
from unfreeze.formats.saved_model.table import read_table
from unfreeze.formats.varints import read_varints
from unfreeze.graph.dtypes import OPAQUE, Array, DType, to_text
from unfreeze.graph.protos.saved_model_pb2 import BundleEntryProto, BundleHeaderProto
from unfreeze.graph.shapes import Dims
from unfreeze.graph.tensor import Tensor
from unfreeze.limits import Limits

_ADVICE = "Copy or download the whole SavedModel folder again."
_NEWEST_VERSION = 1


def read_file(path: Path, limits: Limits) -> bytes:
    try:
        if _size_of(path) > limits.max_bytes:
            raise LimitError(f"{path} is larger than Limits.max_bytes, {limits.max_bytes:,}.")
        return path.read_bytes()
    except FetchError:
        raise
    except OSError as error:
        raise _unreadable(path, error) from None


def _size_of(path: Path) -> int:
    if not path.is_file():  # opening a pipe would wait for ever
        raise FetchError(f"{path} is missing. {_ADVICE}")
    return path.stat().st_size


def _unreadable(path: Path, error: OSError) -> FetchError:
    return FetchError(f"{path} cannot be read: {error.strerror or error}.")


class _Shard:
    """Mapped at once, so that the model outlives its folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._map: mmap.mmap | None = None
        try:
            if _size_of(path):
                with path.open("rb") as file:
                    self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FetchError:
            raise
        except OSError as error:
            raise _unreadable(path, error) from None

    def view(self, offset: int, size: int) -> memoryview:
        # The file's size now counts too: touching a page that has been cut off would kill the process.
        length = 0 if self._map is None else min(len(self._map), self._map.size())
        if offset + size > length:
            raise FormatError(
                f"{self.path} is cut short: it has {length:,} bytes, but the index places a tensor up to "
                f"byte {offset + size:,}. {_ADVICE}"
            )
        return memoryview(b"" if self._map is None else self._map)[offset : offset + size]


class _Stored:
    """One entry's bytes."""

    def __init__(self, name: str, entry: BundleEntryProto, shard: _Shard) -> None:
        self._name = name
        self._shard = shard
        self._place = entry.offset, entry.size
        self._crc = entry.crc32c
        self._is_checked = False
        shard.view(*self._place)

    def read(self, dtype: DType, shape: Dims) -> Array:
        data = self._shard.view(*self._place)
        if dtype in OPAQUE:
            raise UnsupportedOpError(
                f"{self._shard.path}: {self._name!r} is a {dtype}, which cannot be read."
            )
        if dtype is DType.string:
            return self._strings(data, int(np.prod(shape))).reshape(shape)
        self._check(data)
        # NumPy copies an unaligned operand in every operation, so it is copied once here.
        return np.require(raw_array(data, dtype, shape), requirements="A")

    def _strings(self, data: memoryview, count: int) -> Array:
        try:
            lengths, start = read_varints(data, 0, count)
            self._check(np.array(lengths, "<u4").tobytes(), data[start:])
            return unpack_strings(data, count, gap=4)
        except (ValueError, OverflowError):
            raise self._damaged() from None

    def _check(self, *parts: bytes | memoryview) -> None:
        if not self._is_checked and masked_crc(*parts) != self._crc:
            raise self._damaged()
        self._is_checked = True

    def _damaged(self) -> FormatError:
        return FormatError(f"{self._shard.path} is damaged: {self._name!r} fails its checksum. {_ADVICE}")


class Checkpoint:
    """The files that start with `prefix`. None is opened until a tensor is asked for."""

    def __init__(self, prefix: Path, limits: Limits) -> None:
        self.index_path = prefix.with_name(f"{prefix.name}.index")
        self._prefix = prefix
        self._limits = limits
        self._shards: dict[int, _Shard] = {}

    def tensor(self, key: bytes, slice_spec: str = "") -> Tensor:
        """A stored tensor, or the part that a RestoreV2 `shape_and_slices` string names."""
        name = to_text(key)
        table, _ = self._index
        if key not in table:
            raise FormatError(f"{self.index_path} has no tensor {name!r}; it may belong to another model.")
        try:
            entry = parse_binary(BundleEntryProto, table[key])
            dtype, shape = _dtype_and_shape(entry)
            wanted = slices.parse_slice(slice_spec, shape)
            pieces = self._pieces(key, entry, wanted)
            if len(pieces) == 1 and pieces[0][0] == wanted:
                return pieces[0][1]
            joined = Tensor(dtype, slices.shape_of(wanted), lambda: slices.assemble(wanted, dtype, pieces))
            return within_limits(joined, self._limits)
        except FormatError:
            raise
        except ValueError as error:
            raise located(error, f"{self.index_path}, tensor {name!r}") from None

    @functools.cached_property
    def _index(self) -> tuple[dict[bytes, bytes], int]:
        """The entries, and the number of shards."""
        data = read_file(self.index_path, self._limits)
        try:
            table = read_table(data, self._limits)
            if b"" not in table:
                raise ValueError("it has no header")
            header = parse_binary(BundleHeaderProto, table.pop(b""))
            if header.endianness or header.version.min_consumer > _NEWEST_VERSION:
                raise ValueError("it is big-endian or of a later version, which is not supported")
        except ValueError as error:
            raise located(error, str(self.index_path)) from None
        return table, header.num_shards

    def _pieces(
        self, key: bytes, entry: BundleEntryProto, wanted: slices.Box
    ) -> list[tuple[slices.Box, Tensor]]:
        dtype, shape = _dtype_and_shape(entry)
        if not entry.slices:
            return [(tuple(map(range, shape)), self._stored(key, entry))]
        extents = [
            [
                (axis.start, axis.length) if axis.HasField("length") else slices.WHOLE_AXIS
                for axis in part.extent
            ]
            for part in entry.slices
        ]
        boxes = [slices.box_of(extent, shape) for extent in extents]
        pieces = []
        for index in slices.covering(wanted, boxes):
            data = self._index[0].get(slices.piece_key(key, extents[index]))
            piece = None if data is None else self._stored(key, parse_binary(BundleEntryProto, data))
            if piece is None or (piece.dtype, piece.shape) != (dtype, slices.shape_of(boxes[index])):
                raise ValueError("one of its slices is missing or does not fit")
            pieces.append((boxes[index], piece))
        return pieces

    def _stored(self, key: bytes, entry: BundleEntryProto) -> Tensor:
        dtype, shape = _dtype_and_shape(entry)
        tensor = Tensor(dtype, shape, lambda: stored.read(dtype, shape))
        has_fixed_size = dtype is not DType.string and dtype not in OPAQUE
        if entry.offset < 0 or (entry.size != tensor.nbytes if has_fixed_size else entry.size < tensor.size):
            raise ValueError(f"{entry.size} bytes at {entry.offset} cannot hold {dtype} {list(shape)}")
        stored = _Stored(to_text(key), entry, self._shard(entry.shard_id))
        return tensor if has_fixed_size else within_limits(tensor, self._limits)

    def _shard(self, number: int) -> _Shard:
        _, count = self._index
        if not 0 <= number < count:
            raise ValueError(f"it is in shard {number}, but there are {count}")
        if number not in self._shards:
            name = f"{self._prefix.name}.data-{number:05}-of-{count:05}"
            self._shards[number] = _Shard(self._prefix.with_name(name))
        return self._shards[number]


def _dtype_and_shape(entry: BundleEntryProto) -> tuple[DType, Dims]:
    return DType.from_number(entry.dtype), checked_dims(sizes_of(entry.shape), largest=sys.maxsize)
