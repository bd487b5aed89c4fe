"""Multiply all of a sequence by a matrix before a loop, instead of one row of it in each round."""

from dataclasses import replace

from unfreeze.graph.shapes import UNKNOWN
from unfreeze.onnx.program import Program, Step, Value
from unfreeze.onnx.rewrites.rewriter import Rewriter, Rule, either_way, rewrite


def _row_rule(before: Rewriter, loop: Program) -> Rule:
    made_inside = {*loop.inputs, *(value for step in loop.steps for value in step.outputs)}
    hoisted: set[Value] = set()

    def row_of(r: Rewriter, x: Value) -> tuple[Value, Value] | None:
        """The sequence and the index, if a value is one row of a tensor from outside, taken by round."""
        gather = r.maker(x, "Gather")
        if not gather or gather.attrs.get("axis") or gather.inputs[0] in made_inside:
            return None
        sequence, index = gather.inputs
        cast = r.maker(index, "Cast")
        is_round = (cast.inputs[0] if cast else index) is loop.inputs[0]
        return (sequence, index) if is_round and sequence.constant is None else None

    def rule(r: Rewriter, step: Step) -> Value | None:
        pairs = either_way(step) if step.op == "Add" else [tuple(step.inputs)] if step.op == "MatMul" else []
        for x, weights in pairs:
            row, shape = row_of(r, x), step.outputs[0].shape
            if (
                not row
                or weights.constant is None
                or not x.shape
                or shape is None
                or len(shape) != len(x.shape)
            ):
                continue
            if step.op == "MatMul" or row[0] in hoisted:
                before.origin = step.origin
                whole = before.op(step.op, row[0], weights, shape=(UNKNOWN, *shape))
                hoisted.add(whole)
                return r.op("Gather", whole, row[1])
        return None

    return rule


def hoist_products(program: Program) -> Program:
    before = Rewriter(program)
    for step in program.steps:
        if step.op == "Loop" and not any(inner.bodies for inner in step.bodies[0].steps):
            step = replace(step, attrs={"body": rewrite(step.bodies[0], _row_rule(before, step.bodies[0]))})
        before.steps.append(step)
    return before.finish(program.inputs, program.outputs)
