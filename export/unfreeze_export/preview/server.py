"""Serving the page and the model, to this machine alone."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web

from unfreeze_export.preview.job import Job

_HERE = Path(__file__).parent
_LOOPBACK = "127.0.0.1"


@contextlib.asynccontextmanager
async def serving(job: Job, *, port: int = 0, tfjs: Path | None = None) -> AsyncIterator[str]:
    """Gives the page's address. `tfjs` is a copy of the library to serve, instead of the CDN's."""
    files = {"": _HERE / "index.html", "preview.js": _HERE / "preview.js"}
    files |= {f"model/{name}": path for name, path in job.files.items()}
    document = job.document
    if tfjs is not None:
        files["tfjs.js"] = tfjs
        document = document | {"library": "tfjs.js"}

    async def respond(request: web.Request) -> web.StreamResponse:
        # Another site can point its own name at this address, and would then be able to read the model.
        if request.host.partition(":")[0] not in (_LOOPBACK, "localhost"):
            raise web.HTTPForbidden
        name = request.match_info["name"]
        headers = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
        if name == "job.json":
            return web.json_response(document, headers=headers)
        if name not in files:
            raise web.HTTPNotFound
        return web.FileResponse(files[name], headers=headers)

    app = web.Application()
    app.router.add_get("/{name:.*}", respond)
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, _LOOPBACK, port).start()
        yield f"http://{_LOOPBACK}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()
