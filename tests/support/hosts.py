"""A real HTTP server on loopback, whose answers a test can change."""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from aiohttp import web


@dataclass
class Seen:
    name: str
    target: str
    """The path and query as they were sent."""
    headers: dict
    status: int | None = None


class Host:
    """Serves `files` by name, with ETags and ranges.

    `hook(request, name)` is awaited first; it may return a response, or None for the usual one.
    """

    def __init__(self, files):
        self.files = dict(files)
        self.hook = None
        self.etags = True
        self.seen = []
        self.url = ""

    def requests_for(self, name):
        return [seen for seen in self.seen if seen.name == name]

    def headers_for(self, name):
        return {"ETag": f'"{hashlib.md5(self.files[name]).hexdigest()}"'} if self.etags else {}

    def answer(self, request, name):
        if name not in self.files:
            return web.Response(status=404)
        data, headers = self.files[name], self.headers_for(name)
        if self.etags and request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        if "Range" in request.headers and request.headers.get("If-Range") in (None, headers.get("ETag")):
            start = request.http_range.start
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            return web.Response(status=206, body=data[start:], headers=headers)
        return web.Response(body=data, headers=headers)

    async def send_part(self, request, name, count):
        """Promise the whole file and send its first bytes."""
        response = web.StreamResponse(headers=self.headers_for(name))
        response.content_length = len(self.files[name])
        await response.prepare(request)
        await response.write(self.files[name][:count])
        return response

    async def handle(self, request):
        name = unquote(request.rel_url.raw_path).lstrip("/")
        seen = Seen(name, request.raw_path, dict(request.headers))
        self.seen.append(seen)
        response = await self.hook(request, name) if self.hook else None
        response = self.answer(request, name) if response is None else response
        seen.status = response.status
        return response


def redirect(location):
    return web.Response(status=302, headers={"Location": location})


@contextlib.asynccontextmanager
async def serving(files=()):
    """A `Host` for a dict of files, or for those now in a folder."""
    if isinstance(files, Path):
        files = {p.relative_to(files).as_posix(): p.read_bytes() for p in files.rglob("*") if p.is_file()}
    host = Host(files)
    runner = web.ServerRunner(web.Server(host.handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        host.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield host
    finally:
        await runner.cleanup()
