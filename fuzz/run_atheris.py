"""Fuzz under coverage, on Linux, with the `fuzz` extra.

    python fuzz/run_atheris.py all -max_total_time=600 -artifact_prefix=/tmp/

The first argument is `all` or a target's name, and the rest go to libFuzzer. Give the file that a crash
left as the second argument to see it again.
"""

import random
import sys
from pathlib import Path

import atheris

sys.path[0] = str(Path(__file__).resolve().parent.parent)

with atheris.instrument_imports(include=["unfreeze"]):
    from fuzz.targets import TARGETS


class Choices(random.Random):
    """Takes each choice from the fuzzer's bytes, so that changing one byte changes one choice."""

    def __init__(self, data):
        super().__init__(data)
        self._bytes = iter(data)

    def getrandbits(self, count):
        spare = super().getrandbits(8 * (count // 8 + 1)).to_bytes(count // 8 + 1)
        return int.from_bytes(bytes(next(self._bytes, byte) for byte in spare)) % (1 << count)


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in ("all", *TARGETS):
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    targets = [target for name, target in TARGETS.items() if sys.argv[1] in ("all", name)]

    def run(data):
        choices = Choices(data)
        choices.choice(targets)(choices)

    atheris.Setup([sys.argv[0], "-max_len=256", "-len_control=0", *sys.argv[2:]], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
