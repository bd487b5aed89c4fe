"""TensorFlow's spec-string language.

An argument is `name: float`, `name: T`, `name: N * T`, `name: Tlist` or `name: Ref(T)`. An attribute
is `name: kind`, then perhaps `>= minimum`, then perhaps `= default`. Beside TensorFlow's `numbertype`,
`realnumbertype` and `quantizedtype`, a kind may be `floating`, `integer` or `complex`.
"""

import ast
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from unfreeze.errors import FormatError
from unfreeze.graph.attrs import checked
from unfreeze.graph.dtypes import COMPLEX, FLOATING, INTEGER, QUANTIZED, DType
from unfreeze.graph.shapes import Shape, is_known, size_of
from unfreeze.graph.spec import ArgSpec, AttrSpec, OpSpec
from unfreeze.graph.tensor import SMALL, Tensor

_KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "func")
_CLASSES = {
    "floating": FLOATING,
    "integer": INTEGER,
    "complex": COMPLEX,
    "realnumbertype": FLOATING | INTEGER,
    "numbertype": FLOATING | INTEGER | COMPLEX | QUANTIZED,
    "quantizedtype": QUANTIZED,
}
_NAME = r"[A-Za-z]\w*"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BASE = r"\w+|\{[^{}]*\}"
_ATTR = re.compile(
    rf"(?P<name>{_NAME})\s*:\s*(?:list\s*\(\s*(?P<item>{_BASE})\s*\)|(?P<base>{_BASE}))"
    r"\s*(?:>=\s*(?P<minimum>-?\d+)\s*)?(?:=(?P<default>.+))?",
    re.ASCII | re.DOTALL,
)
_ARG = re.compile(
    rf"(?P<name>{_NAME})\s*:\s*(?P<ref>Ref\s*\(\s*)?(?:(?P<number>{_NAME})\s*\*\s*)?(?P<type>{_NAME})(?(ref)\s*\))",
    re.ASCII,
)
_ITEM = re.compile(rf"{_QUOTED}|\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}|[^,\s]+")


def parse_op_spec(name: str, inputs: Iterable[str], outputs: Iterable[str], attrs: Iterable[str]) -> OpSpec:
    """Parse and check an op's declaration."""
    text = name
    try:
        if not re.fullmatch(r"_?[A-Z][\w>]*", name, re.ASCII):
            raise ValueError("an op's name starts with a capital letter and has only letters and digits")
        declared: dict[str, AttrSpec] = {}
        for text in attrs:
            attr = _parse_attr(text)
            if declared.setdefault(attr.name, attr) is not attr:
                raise ValueError("the name is used twice")
        sides = []
        for side in (inputs, outputs):
            args: dict[str, ArgSpec] = {}
            for text in side:
                arg = _parse_arg(text, declared)
                if arg.name in declared or args.setdefault(arg.name, arg) is not arg:
                    raise ValueError("the name is used twice")
                # As in TensorFlow, a list of tensors is not empty unless its attribute allows that.
                length = arg.number_attr or arg.type_list_attr
                if length and declared[length].minimum is None:
                    declared[length] = replace(declared[length], minimum=1)
            sides.append(tuple(args.values()))
    except (ValueError, SyntaxError, OverflowError) as error:
        raise FormatError(f"Op {name!r} has a bad spec {text!r}: {error}.") from None
    return OpSpec(name, sides[0], sides[1], declared)


def _parse_arg(text: str, attrs: Mapping[str, AttrSpec]) -> ArgSpec:
    match = _ARG.fullmatch(text.strip())
    if not match:
        raise ValueError("expected 'name: type', 'name: N * type' or 'name: Ref(type)'")
    number, kind = match["number"] or "", match["type"]
    if number and (number not in attrs or attrs[number].kind != "int" or attrs[number].is_list):
        raise ValueError(f"{number!r} is not an int attribute")
    arg = ArgSpec(match["name"], number_attr=number, is_ref=bool(match["ref"]))
    if kind not in attrs:
        return replace(arg, dtype=DType.of(kind))
    if attrs[kind].kind != "type" or (number and attrs[kind].is_list):
        raise ValueError(f"{kind!r} is not a type attribute")
    return replace(arg, type_list_attr=kind) if attrs[kind].is_list else replace(arg, type_attr=kind)


def _parse_attr(text: str) -> AttrSpec:
    match = _ATTR.fullmatch(text.strip())
    if not match:
        raise ValueError("expected 'name: kind', 'name: kind >= minimum' or 'name: kind = default'")
    kind, allowed = _parse_kind(match["item"] or match["base"])
    minimum = None if match["minimum"] is None else int(match["minimum"])
    attr = AttrSpec(match["name"], kind, bool(match["item"]), allowed, minimum)
    if minimum is not None and kind != "int" and not attr.is_list:
        raise ValueError("only an int or a list can have a minimum")
    if match["default"] is None:
        return attr
    default = match["default"].strip()
    if not attr.is_list:
        return replace(attr, default=checked(attr, _parse_value(kind, default)))
    if not (default.startswith("[") and default.endswith("]")):
        raise ValueError("a list's default stands in square brackets")
    items = [_parse_value(kind, item) for item in _ITEM.findall(default[1:-1])]
    return replace(attr, default=checked(attr, items))


@functools.lru_cache(maxsize=256)
def _parse_kind(text: str) -> tuple[str, frozenset[str] | None]:
    if text in _KINDS:
        return text, None
    if text in _CLASSES:
        return "type", _CLASSES[text]
    items = _ITEM.findall(text[1:-1]) if text.startswith("{") else []
    if not items:
        raise ValueError(f"{text!r} is not a kind of attribute")
    if items[0][0] in "'\"":
        return "string", frozenset(_parse_value("string", item) for item in items)
    return "type", frozenset(dtype for item in items for dtype in _CLASSES.get(item) or [DType.of(item)])


def _parse_value(kind: str, text: str) -> Any:
    match kind:
        case "int":
            return int(text)
        case "float":
            return float(text)
        case "type":
            return DType.of(text)
        case "bool" if text.lower() in ("true", "false"):
            return text.lower() == "true"
        case "string" if re.fullmatch(_QUOTED, text):
            return ast.literal_eval(text)
        case "shape":
            return _parse_shape(text)
        case "tensor":
            return _parse_tensor(text)
    raise ValueError(f"{text!r} is not a {kind}")


def _parse_shape(text: str) -> Shape:
    compact = re.sub(r"\s", "", text)
    if compact == "{unknown_rank:true}":
        return None
    if not re.fullmatch(r"\{(dim:?\{size:-?\d+\},?)*\}", compact):
        raise ValueError(f"{text!r} is not a shape")
    return tuple(map(int, re.findall(r"-?\d+", compact)))


def _parse_tensor(text: str) -> Tensor:
    match = re.match(r"\{\s*dtype\s*:\s*(\w+)", text)
    if not match:
        raise ValueError(f"{text!r} is not a tensor")
    dtype = DType.of(match[1])
    shape = tuple(map(int, re.findall(r"size\s*:\s*(-?\d+)", text)))
    kind = {"f": "float", "b": "bool", "O": "string"}.get(dtype.numpy.kind, "int")
    values = [_parse_value(kind, item) for item in re.findall(rf"_val\s*:\s*({_QUOTED}|[^\s,}}]+)", text)]
    if not is_known(shape) or len(values) != size_of(shape) or len(values) > SMALL:
        raise ValueError("a tensor's default lists each of its values")
    return Tensor.of(Tensor.of(values, dtype).read().reshape(shape), dtype)
