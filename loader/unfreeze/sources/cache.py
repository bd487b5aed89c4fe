"""Loading through the download cache: a model is wholly the host's present one, or wholly ours."""

import hashlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from unfreeze.errors import FetchError
from unfreeze.limits import Limits
from unfreeze.options import Address
from unfreeze.sources.addresses import Url
from unfreeze.sources.cache_files import Draft, Entry, Record, entry_path
from unfreeze.sources.files import Missing
from unfreeze.sources.meter import Meter, Progress, Tally
from unfreeze.sources.network import Network
from unfreeze.sources.threads import each, off_loop
from unfreeze.sources.transport import AT_ONCE, Download, Transport

log = logging.getLogger("unfreeze")

T = TypeVar("T")

ROUNDS = 3
"""How often a model that changes while it is fetched is started again."""


async def load_cached(
    load: Callable[[Transport], Awaitable[T]],
    network: Network,
    *,
    cache: bool | Address,
    limits: Limits,
    is_content: Callable[[bytes | bytearray], bool],
) -> T:
    """`is_content` tells a model's files from the pages that hosts answer with in their place."""
    path = await off_loop(entry_path, cache, _digest(network.identity))
    entry = Entry(path)
    try:
        await off_loop(entry.open)
        try:
            for _ in range(ROUNDS):
                online = _Online(network, entry, path, is_content)
                try:
                    result = await load(online)
                    if await online.keep(limits):
                        return result
                    del result
                finally:
                    await off_loop(online.draft.discard)
            raise FetchError(f"{network.homes[0]} keeps changing while it is fetched. Try again later.")
        except FetchError as error:
            if not entry.records:
                raise
            try:
                result = await load(_Offline(entry))
            except FetchError:
                raise error from None
            log.warning("Using the cached copy of %s. %s", network.homes[0], str(error).partition("\n")[0])
            return result
    finally:
        entry.close()


def _digest(data: str | bytes | bytearray) -> str:
    return hashlib.sha256(
        data.encode(errors="backslashreplace") if isinstance(data, str) else data
    ).hexdigest()


async def _from_entry(entry: Entry, name: str, meter: Meter) -> bytes | None:
    if name not in entry.records:
        return None
    meter.announce(entry.records[name].size)
    return await off_loop(entry.read, name)


class _Offline:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    async def get(self, urls: Sequence[Url], meter: Meter) -> Download:
        name = _digest(urls[0].reveal())
        data = await _from_entry(self._entry, name, meter)
        if data is None:
            raise (FetchError if name in self._entry.records else Missing)(f"{urls[0]} is not in the cache.")
        return Download(data, urls[0])


class _Online:
    """Asks the host about every file: retraining changes the shards and leaves model.json as it was."""

    def __init__(
        self, network: Network, entry: Entry, path: Path, is_content: Callable[[bytes | bytearray], bool]
    ) -> None:
        self.draft = Draft(path)
        self._network = network
        self._entry = entry
        self._folder = path.parent
        self._is_content = is_content
        self._records: dict[str, Record] = {}
        self._urls: dict[str, Sequence[Url]] = {}
        self._is_damaged = False
        self._write_error: OSError | None = None

    async def get(self, urls: Sequence[Url], meter: Meter) -> Download:
        name = _digest(urls[0].reveal())
        old = self._entry.records.get(name)
        download = await self._network.get(urls, meter, old.version if old else None)
        if old and download.unchanged:
            if (data := await _from_entry(self._entry, name, meter)) is not None:
                self._records[name], self._urls[name] = old, urls
                return Download(data, download.landed)
            self._is_damaged = True
            download = await self._network.get(urls, meter)
        if download.version and self._is_content(download.data):
            record = Record(len(download.data), await off_loop(_digest, download.data), download.version)
            self._records[name], self._urls[name] = record, urls
            if record != old or self._is_damaged:
                await self._write(self.draft.add, name, download.data)
        return download

    async def keep(self, limits: Limits) -> bool:
        """Store what was fetched. False if the model changed meanwhile, so that it may be a mix."""
        if self._records == self._entry.records and not self._is_damaged:
            return True
        if len(self._records) > 1 and _hashes(self._records) != _hashes(self._entry.records):
            tally = Tally(limits, Progress(None))
            try:
                if not all(
                    await each(lambda name: self._is_same(name, tally), self._records, at_once=AT_ONCE)
                ):
                    return False
            except FetchError as error:
                log.warning("The model was not cached. %s", str(error).partition("\n")[0])
                return True
        await self._write(self.draft.commit, self._records, self._entry)
        if self._write_error:
            log.warning("The model was not cached in %s: %s.", self._folder, self._write_error)
        return True

    async def _is_same(self, name: str, tally: Tally) -> bool:
        record, urls = self._records[name], self._urls[name]
        download = await self._network.get(urls, Meter(tally, urls[0]), record.version)
        return download.unchanged or await off_loop(_digest, download.data) == record.sha256

    async def _write(self, step: Callable[..., None], *arguments: object) -> None:
        """A full or read-only disk does not fail the load."""
        if self._write_error is None:
            try:
                await off_loop(step, *arguments)
            except OSError as error:
                self._write_error = error.with_traceback(None)


def _hashes(records: dict[str, Record]) -> dict[str, str]:
    return {name: record.sha256 for name, record in records.items()}
