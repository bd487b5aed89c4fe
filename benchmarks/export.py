"""Exporting Keras 3's ResNet50 for TensorFlow.js, beside `tensorflowjs_converter`: time and peak memory.

The converter needs an environment of its own: `pip install tensorflowjs 'ydf<0.13' 'setuptools<81'`.
Each figure is of a whole process, start-up included, and the best of `--repeats` runs that take turns.
A first round is not counted: it compiles both tools' bytecode, as an installer would have.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MAKE_MODEL = """
import sys, keras, numpy as np
keras.utils.set_random_seed(0)
model = keras.applications.ResNet50(weights=None)
for weight in model.weights:
    if weight.ndim == 1:  # as after training: equal vectors would be stored once
        weight.assign(weight + np.random.uniform(-0.1, 0.1, weight.shape))
model.export(sys.argv[1], verbose=False)
"""


class Run(NamedTuple):
    seconds: float
    peak_mib: float
    ops: int


def measure(command: list[str], source: Path) -> Run:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        dest = Path(scratch, "web")
        started = time.perf_counter()
        process = subprocess.Popen([*command, source, dest], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-2000:]}")
        nodes = json.loads((dest / "model.json").read_text())["modelTopology"]["node"]
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return Run(seconds, peak, sum(node["op"] != "Const" for node in nodes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--converter", required=True, help="the path of tensorflowjs_converter")
    parser.add_argument("--model", type=Path, help="where to keep the SavedModel, which is made if absent")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    ours = [sys.executable, "-m", "unfreeze_cli", "export"]
    commands = {
        "tensorflowjs_converter": [args.converter, "--input_format=tf_saved_model"],
        "unfreeze export --no-verify": [*ours, "--no-verify"],
        "unfreeze export": ours,
    }
    with tempfile.TemporaryDirectory() as scratch:
        source = args.model or Path(scratch, "resnet50")
        if not source.exists():
            subprocess.run([sys.executable, "-c", MAKE_MODEL, source], check=True, capture_output=True)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(scratch, "bytecode"))
        rounds = [
            [measure(command, source) for command in commands.values()] for _ in range(1 + args.repeats)
        ]
    best = [Run(*map(min, zip(*runs, strict=True))) for runs in zip(*rounds[1:], strict=True)]
    print(f"{'':30}{'seconds':>8}{'faster':>8}{'peak MiB':>10}{'smaller':>9}{'non-constant nodes':>20}")
    for name, run in zip(commands, best, strict=True):
        faster, smaller = best[0].seconds / run.seconds, best[0].peak_mib / run.peak_mib
        print(f"{name:30}{run.seconds:8.2f}{faster:7.1f}x{run.peak_mib:10.0f}{smaller:8.1f}x{run.ops:20}")


if __name__ == "__main__":
    main()
