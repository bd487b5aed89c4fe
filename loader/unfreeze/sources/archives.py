"""Unpacking zip and tar archives: plain files only, inside one folder, within the limits."""

import gzip
import os
import stat
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, BinaryIO, cast

from unfreeze.errors import FetchError, FormatError, LimitError, UnfreezeError
from unfreeze.sources import files
from unfreeze.sources.compression import CHUNK, GZIP_MAGIC, Allowance

MOST_MEMBERS = 100_000

_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    EOFError,
    ValueError,
    OverflowError,
    RuntimeError,  # a password, or an unknown method of compression
    OSError,
)


def zip_sizes(path: Path, source: str) -> dict[str, int]:
    with files.opened(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
        except _DAMAGE as error:
            raise _damaged(source, error) from None
    # zipfile unpacks the other methods with no bound on the result, whatever size the entry declares.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise FormatError(
            f"{source} is compressed by another method than Deflate. Unpack it, or zip it again."
        )
    return {member.filename: member.file_size for member in members}


def unpack(path: Path, folder: Path, *, source: str, allowance: Allowance, stop: threading.Event) -> None:
    """Returns early once `stop` is set."""
    with files.opened(path) as file:
        members = _zip_members if file.read(2) == b"PK" and zipfile.is_zipfile(file) else _tar_members
        file.seek(0)
        try:
            for count, (name, size, content) in enumerate(members(file, source)):
                if count == MOST_MEMBERS:
                    raise LimitError(f"{source} has more than {MOST_MEMBERS} entries.")
                if files.escapes(name):
                    raise FormatError(f"{source} holds {name!r}, which would land outside its folder.")
                allowance.take(size, source)
                if content is not None:
                    _write(content, folder / os.path.normpath(name), source, stop)
                if stop.is_set():
                    return
        except UnfreezeError:
            raise
        except _DAMAGE as error:
            raise _damaged(source, error) from None


def _damaged(source: str, error: Exception) -> UnfreezeError:
    if isinstance(error, OSError) and error.errno:
        return FetchError(f"{source} could not be unpacked: {error.strerror}.")
    return FormatError(f"{source} is a damaged or unsupported archive: {error}. It may have been cut short.")


def _write(content: IO[bytes], path: Path, source: str, stop: threading.Event) -> None:
    if path.exists():
        raise FormatError(f"{source} holds two entries named {path.name!r}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with content, path.open("xb") as target:
        while not stop.is_set() and (chunk := content.read(CHUNK)):
            target.write(chunk)


def _not_plain(source: str, name: str) -> FormatError:
    return FormatError(f"{source} holds {name!r}, which is a link or a device. Pack the files themselves.")


def _zip_members(file: BinaryIO, source: str) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name = _zip_name(member).replace("\\", "/")
            if stat.S_ISLNK(member.external_attr >> 16):
                raise _not_plain(source, name)
            yield name, member.file_size, None if name.endswith("/") else archive.open(member)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 names without setting the flag that says so."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


class _ShortReads:
    """tarfile reads a header whole, however long it says that it is."""

    def __init__(self, stream: BinaryIO | gzip.GzipFile) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable

    def read(self, size: int) -> bytes:
        if not 0 <= size <= CHUNK:
            raise ValueError(f"a header claims {size} bytes")
        return self._stream.read(size)


def _tar_members(file: BinaryIO, source: str) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    is_gzip = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    file.seek(0)
    stream = _ShortReads(gzip.GzipFile(fileobj=file) if is_gzip else file)
    with tarfile.TarFile(fileobj=cast(BinaryIO, stream)) as archive:
        for member in archive:
            if not (member.isfile() or member.isdir()):
                raise _not_plain(source, member.name)
            yield member.name, max(member.size, 0), archive.extractfile(member)
    while rest := stream.read(CHUNK):  # gzip's checksum, the only one of the content, is at the very end
        yield "", len(rest), None
