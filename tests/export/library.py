"""The operators that the runtime must have, read from ExecuTorch's own lists."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import executorch.exir.passes._quant_patterns_and_replacements
import executorch.exir.passes.dim_order_ops_registry
import executorch.exir.passes.executorch_prim_ops_registry
import executorch.kernels.quantized  # noqa: F401
import torch
import yaml

import rushlight.ops  # noqa: F401

_LISTS = ("kernels/portable/functions.yaml", "kernels/quantized/quantized.yaml")
_UNLISTED = (
    *("aten::_unique2.out", "aten::unique_dim.out", "aten::unique_consecutive.out"),
    *("aten::sort.values", "aten::sort.values_stable", "aten::linear.out", "aten::cummax.out"),
    *("aten::_fft_c2c.out", "aten::_fft_c2r.out", "aten::_conj_copy.out", "aten::angle.out"),
    *("aten::complex.out", "aten::polar.out", "aten::view_as_complex_copy.out"),
    *("aten::adaptive_max_pool2d.out", "aten::adaptive_max_pool3d.out"),
    *("aten::_local_scalar_dense", "aten::sym_size.int", "aten::sym_numel"),
)
# An `.out` variant takes these from its output, where the functional one has arguments.
_TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


class Operator(NamedTuple):
    """An instruction's schema, and the function that defines its result."""

    name: str
    schema: Any
    eager: Any

    @property
    def inputs(self) -> list[Any]:
        return [argument for argument in self.schema.arguments if not argument.is_out]


class Call(NamedTuple):
    """An operator with a value for each argument of its eager function, by name."""

    operator: Operator
    arguments: Mapping[str, Any]

    @property
    def family(self) -> str:
        """The operator's name without namespace or overload."""
        return str(self.operator.schema.name.partition("::")[2])

    @property
    def pointwise(self) -> bool:
        return torch.Tag.pointwise in self.operator.eager.tags

    def run(self, arguments: Mapping[str, Any]) -> Any:
        """The operator's eager result for other arguments."""
        return self.operator.eager(**arguments)


@cache
def names() -> frozenset[str]:
    """Every instruction name outside `cortex_m::`."""
    listed = {
        (entry.get("op") or entry["func"]).partition("(")[0]
        for path in _LISTS
        for entry in yaml.safe_load(files("executorch").joinpath(path).read_text())
    }
    registered = {
        f"{schema.name}.{schema.overload_name}"
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("executorch_prim::")
        or (schema.name.startswith("rushlight::") and schema.overload_name == "out")
    }
    views = {"executorch_prim::et_view.default", "executorch_prim::et_copy_index.tensor"}
    qualified = {name if "::" in name else f"aten::{name}" for name in listed}
    return frozenset(qualified | registered | views | set(_UNLISTED))


@cache
def _overloads() -> Mapping[str, list[Operator]]:
    overloads: dict[str, list[Operator]] = defaultdict(list)
    for name in sorted(names()):
        base = name.partition(".")[0]
        overloads[base] += _paired(name, torch._C._jit_get_schemas_for_operator(base))
    return overloads


def _paired(name: str, schemas: list[Any]) -> Iterator[Operator]:
    def signature(schema: Any) -> list[tuple[str, str]]:
        inputs = (argument for argument in schema.arguments if not argument.is_out)
        return [(item.name, str(item.type)) for item in inputs if item.name not in _TENSOR_OPTIONS]

    base, _, overload = name.partition(".")
    namespace, _, family = base.partition("::")
    schema = next((schema for schema in schemas if schema.overload_name == overload), None)
    if schema is None or family.endswith("_"):
        return
    for other in schemas:
        functional = not any(argument.is_out for argument in other.arguments)
        takes = {argument.name for argument in other.arguments}
        operator = Operator(name, schema, None)
        complete = all(argument.name in takes for argument in operator.inputs)
        if functional and complete and signature(other) == signature(schema):
            packet = getattr(getattr(torch.ops, namespace), family)
            yield operator._replace(eager=getattr(packet, other.overload_name or "default"))
            return


def resolve(base: str, arguments: Mapping[str, Any]) -> Call | None:
    """The call of the first overload of `base` that takes exactly these arguments."""
    for operator in _overloads().get(base, ()):
        declared = {argument.name: argument.type for argument in operator.eager._schema.arguments}
        if declared.keys() == arguments.keys() and all(
            _fits(declared[name], value) for name, value in arguments.items()
        ):
            return Call(operator, arguments)
    return None


def _fits(declared: Any, value: Any) -> bool:
    if isinstance(declared, torch.OptionalType):
        return value is None or _fits(declared.getElementType(), value)
    if isinstance(declared, torch.TensorType):
        return isinstance(value, torch.Tensor)
    if isinstance(declared, torch.ListType):
        return isinstance(value, list | tuple)
    return not isinstance(value, torch.Tensor | list | tuple | complex | None)
