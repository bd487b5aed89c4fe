"""Child processes that answer calls, one line of JSON each way. A crash or a hang costs only that call."""

import base64
import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import psutil

from benchmarks.settings import ROOT

PYTHON = (sys.executable, "-m", "benchmarks.workers")
PATIENCE = 300.0


class Failure(Exception):
    """Something could not be measured."""


def encode(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    array = np.asarray(value)
    if array.dtype == object:
        return {"dtype": "string", "shape": array.shape, "base64": [_text(item) for item in array.flat]}
    return {"dtype": array.dtype.name, "shape": array.shape, "base64": _text(array.tobytes())}


def decode(value: dict[str, Any]) -> Any:
    if "base64" not in value:
        return value
    if value["dtype"] == "string":
        return np.array([base64.b64decode(item) for item in value["base64"]], object).reshape(value["shape"])
    return np.frombuffer(base64.b64decode(value["base64"]), value["dtype"]).reshape(value["shape"]).copy()


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def brief(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]


class Worker:
    """Starts at the first call, and again after a crash. It is suspended between calls, so it cannot spin."""

    def __init__(self, command: Sequence[str] = PYTHON) -> None:
        self._command = command
        self._process: psutil.Popen | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    def call(self, function: Callable[..., Any], **arguments: Any) -> Any:
        request = {"module": function.__module__, "function": function.__name__, "arguments": arguments}
        with self._awake() as process, contextlib.suppress(BrokenPipeError):
            line = b""
            process.stdin.write(json.dumps(request, default=encode).encode() + b"\n")
            process.stdin.flush()
            line = process.stdout.readline()
        if not line.endswith(b"\n"):
            status = self._stop()
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise Failure(f"the process ended or hung (status {status}): {said[:200]}")
        reply = json.loads(line, object_hook=decode)
        if "error" in reply:
            raise Failure(reply["error"])
        return reply.get("result")

    @contextlib.contextmanager
    def _awake(self) -> Iterator[psutil.Popen]:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = psutil.Popen(self._command, stdin=pipe, stdout=pipe, stderr=self._log, cwd=ROOT)
        process = self._process
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            process.resume()
            yield process
            process.suspend()
        finally:
            watchdog.cancel()

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        process.communicate()
        return process.returncode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._log.close()


def isolated(function: Callable[..., Any], **arguments: Any) -> Any:
    """Call a module's function in a fresh process."""
    with Worker() as worker:
        return worker.call(function, **arguments)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    for line in sys.stdin:
        request = json.loads(line, object_hook=decode)
        try:
            function = getattr(importlib.import_module(request["module"]), request["function"])
            reply = {"result": function(**request["arguments"])}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {brief(error)}"}
        print(json.dumps(reply, default=encode), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
