"""Sigmoid and Erfc, whose results can be tiny.

ONNX Runtime's Sigmoid, like `1 - Erf`, is right only to about 1e-7, so it gives 0 where TensorFlow gives
2e-9. That does no harm to a gate, which scales another tensor. Anywhere else, and in a gate whose product
is magnified later, a slower formula that keeps the tail is used.
"""

from collections import defaultdict

from unfreeze.graph.dtypes import DType
from unfreeze.onnx.program import Program, Step, Value
from unfreeze.onnx.rewrites.rewriter import Rewriter, rewrite

WHOLE_SIGMOID = "WholeSigmoid"
_TAILED = ("Sigmoid", "Erfc")
_MIXERS = frozenset({"Conv", "ConvTranspose", "MatMul", "Shape"})
"""After these, an error counts only beside the tensor's other elements."""
_MAGNIFIERS = {
    *("Log", "Sqrt", "Pow", "Div", "Reciprocal", "Sign", "Ceil", "Cast", "Equal", "Less", "LessOrEqual"),
    *("Greater", "GreaterOrEqual", "ArgMax", "ArgMin", "TopK", "NonZero", "NonMaxSuppression"),
}
# erfc(z) = t * exp(-z * z + P(t)) with t = 1 / (1 + z / 2), to 1.2e-7 of its value; highest power first.
_ERFC_POLYNOMIAL = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


def _magnified(program: Program, found: set[Value]) -> set[Value]:
    """Add the values of which a tiny element may decide a large one."""
    for step in reversed(program.steps):
        matters = not found.isdisjoint(step.outputs)
        for body in step.bodies:
            found.update(body.outputs if matters else ())
            _magnified(body, found)
        if step.op in _MAGNIFIERS or (matters and step.op not in _MIXERS):
            found.update(step.inputs[1:] if step.op == "Div" and not matters else step.inputs)
    return found


def _gates(program: Program) -> set[Value]:
    """The results of Sigmoid and Erfc whose tails cannot matter."""
    readers: defaultdict[Value, list[Step]] = defaultdict(list)
    tailed, results = set[Value](), set(program.outputs)
    for step in program.all_steps():
        tailed.update(step.outputs if step.op in _TAILED else ())
        results.update(value for body in step.bodies for value in body.outputs)
        for value in step.inputs:
            readers[value].append(step)

    def is_gated_by(step: Step, gate: Value) -> bool:
        others = [x for x in step.inputs if x is not gate and x.constant is None and x not in tailed]
        return step.op in _MIXERS or (step.op == "Mul" and bool(others))

    candidates = tailed - results - _magnified(program, set()) if tailed else ()
    return {value for value in candidates if all(is_gated_by(step, value) for step in readers[value])}


def _whole_erfc(r: Rewriter, x: Value) -> Value:
    z = r.op("Abs", r.cast(x, DType.float64))
    t = r.op("Div", 2, r.op("Add", z, 2))
    exponent = Value.of(_ERFC_POLYNOMIAL[0], DType.float64)
    for coefficient in _ERFC_POLYNOMIAL[1:]:
        exponent = r.op("Add", r.op("Mul", exponent, t), coefficient)
    tail = r.cast(r.op("Mul", t, r.op("Exp", r.op("Sub", exponent, r.op("Mul", z, z)))), x.dtype)
    return r.op("Where", r.op("Less", x, 0), r.op("Sub", 2, tail), tail)


def sort_tails(program: Program) -> Program:
    """Leave Sigmoid, and use Erf, only for gates. The others stay single steps until `spell_tails`."""
    gates = _gates(program)

    def rule(r: Rewriter, step: Step) -> Value | None:
        if step.op == "Erfc" and step.outputs[0] in gates:
            return r.op("Add", r.op("Erf", r.op("Neg", *step.inputs)), 1)
        if step.op == "Sigmoid" and step.outputs[0] not in gates:
            return r.op(WHOLE_SIGMOID, *step.inputs)
        return None

    return rewrite(program, rule)


def spell_tails(r: Rewriter, step: Step) -> Value | None:
    if step.op == WHOLE_SIGMOID:
        return r.op("Reciprocal", r.op("Add", r.op("Exp", r.op("Neg", *step.inputs)), 1))
    return _whole_erfc(r, step.inputs[0]) if step.op == "Erfc" else None
