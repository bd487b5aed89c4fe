"""Program -> Program: one rewrite a file. They take the place of ONNX Runtime's own, which are turned off."""

from unfreeze.onnx.program import Program
from unfreeze.onnx.rewrites.activations import join_bounds, join_gates, join_prelu
from unfreeze.onnx.rewrites.blocking import Blocking
from unfreeze.onnx.rewrites.convolutions import fold_affine, fold_factor, fold_padding
from unfreeze.onnx.rewrites.few_channels import convolve_rows, tile_short_constants
from unfreeze.onnx.rewrites.few_outputs import cut_into_strips
from unfreeze.onnx.rewrites.guards import guard_concats, guard_max_pools, guard_windows
from unfreeze.onnx.rewrites.hoisting import hoist_products
from unfreeze.onnx.rewrites.repeats import drop_repeats
from unfreeze.onnx.rewrites.rewriter import rewrite
from unfreeze.onnx.rewrites.spelling import spell_for_cpu
from unfreeze.onnx.rewrites.tails import sort_tails, spell_tails


def portable(program: Program) -> Program:
    """In standard ONNX, for any runtime."""
    program = rewrite(sort_tails(guard_concats(program)), spell_tails, join_bounds, join_prelu)
    return guard_windows(rewrite(program, fold_padding, fold_affine))


def tuned(program: Program, block: int) -> Program:
    """For ONNX Runtime on this CPU, whose blocked layout has `block` lanes."""
    program = hoist_products(sort_tails(drop_repeats(guard_concats(program))))
    program = rewrite(program, join_bounds, join_gates, join_prelu)
    program = guard_max_pools(guard_windows(rewrite(program, fold_padding, fold_affine, fold_factor)))
    if block > 1:
        program = rewrite(rewrite(program, cut_into_strips(block)), convolve_rows)
        program = rewrite(program, Blocking(program, block))
    return rewrite(program, spell_tails, spell_for_cpu, tile_short_constants)
