"""Running a function that was given to `register_layer`."""

import functools
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from unfreeze.custom_layers import CUSTOM_LAYERS, CustomLayer
from unfreeze.formats.layers.call import Call
from unfreeze.formats.layers.config import decoded
from unfreeze.formats.layers.matching import Part, Slot
from unfreeze.formats.layers.symbols import Symbol, constant, emit
from unfreeze.formats.layers.table import Kind
from unfreeze.formats.layers.topology import Layer, flatten


class _LayerCall:
    """What `unfreeze.LayerCall` promises, and no more."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.name = call.layer.name
        self.config: Mapping[str, Any] = MappingProxyType(
            {k: decoded(v) for k, v in call.layer.config.items()}
        )
        self.arguments = MappingProxyType(call.arguments.values)

    def weight(self, name: str, position: int) -> Symbol:
        *folders, last = name.split("/")
        parts = tuple(Part(folder, re.escape(folder)) for folder in folders)
        return self._call.site.weight(self._call.layer, Slot((last,), position, parts), None)

    def constant(self, value: Any, dtype: str | None = None) -> Symbol:
        return constant(self._call.site.draft, value, dtype)

    def op(self, op: str, /, *inputs: Any, **attrs: Any) -> Any:
        outputs = emit(self._call.site.draft, op, *inputs, **attrs)
        return outputs[0] if len(outputs) == 1 else outputs

    def mask(self, tensor: Symbol) -> Symbol | None:
        return tensor.mask


def custom_kind(layer: Layer) -> Kind | None:
    """Keras writes a registered class as `package>Class`, and either spelling finds it."""
    for named in (layer.name, None):
        for class_name in (layer.class_name, layer.class_name.rpartition(">")[2]):
            if not layer.is_operation and (custom := CUSTOM_LAYERS.get((class_name, named))):
                return Kind(functools.partial(_build, custom), True, custom.keeps_mask)
    return None


def _build(custom: CustomLayer, call: Call) -> list[Symbol]:
    call.config.ignore(*call.config.values)
    call.arguments.ignore(*call.arguments.values)
    outputs = list(flatten(custom.function(_LayerCall(call), *flatten(call.args))))
    if not outputs or not all(isinstance(output, Symbol) for output in outputs):
        raise ValueError("the function given to register_layer must return tensors")
    return [output.masked(None) for output in outputs]
