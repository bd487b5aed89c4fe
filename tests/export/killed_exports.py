"""Export again and again, killed at the first, second, ... change to the disk, until one gets through.

Usage: killed_exports.py SOURCE BEFORE OUT TARGET. Each attempt starts from a copy of the folder BEFORE, in
OUT/<number>, and exports to `model` in it.
"""

import itertools
import os
import shutil
import signal
import sys

from unfreeze_export import export

CHANGES = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "ctypes.dlsym")


def export_until(step, source, dest, target):
    steps = itertools.count()

    def kill(event, arguments):
        is_change = event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill)
    export(source, dest, to=target, force=True, verify=False)
    os._exit(0)


def main(source, before, out, target):
    sys.dont_write_bytecode = True
    export(source, f"{out}-warm", to=target, verify=False)  # so that the children import nothing
    for step in itertools.count():
        folder = shutil.copytree(before, f"{out}/{step}")
        if not (child := os.fork()):
            export_until(step, source, f"{folder}/model", target)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
