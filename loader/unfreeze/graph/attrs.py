"""Attribute values: bringing them into the IR's form, and checking them against their spec."""

import numbers
from typing import Any

import numpy as np

from unfreeze.graph.dtypes import DType, to_text
from unfreeze.graph.ir import FunctionName, Graph
from unfreeze.graph.spec import AttrSpec
from unfreeze.graph.tensor import Tensor


def checked(spec: AttrSpec, value: Any) -> Any:
    """The value in the IR's form. Raises ValueError if it is of another kind or breaks a constraint."""
    if spec.is_list:
        if not isinstance(value, list | tuple | np.ndarray):
            raise ValueError(f"attribute {spec.name!r} must be a list, not {value!r}")
        result = [_item(spec, item) for item in value]
        if spec.minimum is not None and len(result) < spec.minimum:
            raise ValueError(
                f"attribute {spec.name!r} needs at least {spec.minimum} items, not {len(result)}"
            )
        return result
    result = _item(spec, value)
    if spec.minimum is not None and int(value) < spec.minimum:
        raise ValueError(f"attribute {spec.name!r} must be at least {spec.minimum}, not {result}")
    return result


def _item(spec: AttrSpec, value: Any) -> Any:
    try:
        result = _of_kind(spec.kind, value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"attribute {spec.name!r} must be of kind {spec.kind}, not {value!r}") from None
    if spec.allowed is not None and result not in spec.allowed:
        choices = ", ".join(sorted(spec.allowed))
        raise NotAllowed(f"attribute {spec.name!r} is {str(result)!r}, but must be one of: {choices}")
    return result


class NotAllowed(ValueError):
    """The value is of the right kind, but is not among those that the op takes."""


def _of_kind(kind: str, value: Any) -> Any:
    is_bool = isinstance(value, bool | np.bool_)
    match kind:
        case "type" if value is not None:
            return value if isinstance(value, DType) else DType.of(value)
        case "string" if isinstance(value, str | bytes) and not isinstance(value, DType):
            return value if isinstance(value, str) else to_text(value)
        case "int" if isinstance(value, numbers.Integral) and not is_bool:
            return int(value)
        case "float" if isinstance(value, numbers.Real) and not is_bool:
            return float(value)
        case "bool" if is_bool:
            return bool(value)
        case "shape" if value is None:
            return None
        case "shape" if isinstance(value, tuple | list):
            sizes = tuple(-1 if size is None else _of_kind("int", size) for size in value)
            if min(sizes, default=0) >= -1:
                return sizes
        case "tensor" if value is not None:
            return value if isinstance(value, Tensor) else _copied(value)
        case "func" if isinstance(value, Graph | FunctionName | str):
            return FunctionName(value) if isinstance(value, str) else value
    raise TypeError(kind)


def _copied(value: Any) -> Tensor:
    return Tensor.of(value.copy() if isinstance(value, np.ndarray) else value)


def undeclared(value: Any) -> Any:
    """The IR's form of a value that no spec describes, going by its Python type."""
    if isinstance(value, list):
        return [undeclared(item) for item in value]
    if isinstance(value, np.ndarray):
        return _copied(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype):
        return DType.of(value)
    return to_text(value) if isinstance(value, bytes) else value


def same_value(a: Any, b: Any) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        if a is b or (a.dtype, a.shape) != (b.dtype, b.shape):
            return a is b
        x, y = a.read(), b.read()
        return x.tolist() == y.tolist() if a.dtype is DType.string else x.tobytes() == y.tobytes()
    return type(a) is type(b) and (a == b or (a != a and b != b))
