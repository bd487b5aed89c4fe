"""Program -> Program: one rewrite a file. They take the place of ONNX Runtime's own, which are turned off."""

from unfreeze.onnx.program import Program
from unfreeze.onnx.rewrites.tails import settle_tails


def portable(program: Program) -> Program:
    """In standard ONNX, for any runtime."""
    return settle_tails(program)


def for_session(program: Program, *, on_cpu: bool) -> Program:
    return portable(program)
