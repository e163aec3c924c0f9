"""Writes a program of one instruction, as ExecuTorch's exporter lays one out.

It is a hundred times faster than exporting, and reaches what the exporter never writes:
overloads that it decomposes, and outputs in any dim order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from executorch.exir import schema
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.tensor import scalar_type_enum
from torch import Tensor

from library import Call

_ALIGNMENT = 16


class Assembled(NamedTuple):
    """The parts of an `ExecutorchProgramManager` that a bundle needs, and the method's inputs."""

    executorch_program: schema.Program
    buffer: bytes
    inputs: list[Tensor]


class Slot(NamedTuple):
    """How the program declares a tensor."""

    dim_order: Sequence[int]
    bound: Sequence[int] | None = None
    """The upper bound of a dynamic shape."""


def assemble(
    call: Call,
    outputs: Sequence[Any],
    input_slot: Callable[[Tensor], Slot],
    output_slot: Callable[[Tensor], Slot],
) -> Assembled:
    """A method `forward` that takes the call's tensors and returns `outputs`."""
    values = _Values(input_slot)
    operator = call.operator
    arguments = [values.argument(item.type, call.arguments[item.name]) for item in operator.inputs]
    outs = [argument for argument in operator.schema.arguments if argument.is_out]
    if not outs:
        # The exporter declares every computed scalar as an Int.
        results = [values.add(schema.Int(0))]
        arguments += results
    else:
        results = [values.tensor(output, output_slot(output)) for output in outputs]
        if isinstance(outs[0].type, torch.ListType):
            arguments += [values.add(schema.TensorList(results)) for _ in range(2)]
        else:
            returned = results[0] if len(outs) == 1 else values.add(schema.TensorList(results))
            arguments += [*results, returned]

    inputs = list(values.inputs)
    instruction = schema.Instruction(schema.KernelCall(0, arguments))
    plan = schema.ExecutionPlan(
        name="forward",
        container_meta_type=schema.ContainerMetadata("", ""),
        values=values.values,
        inputs=inputs,
        outputs=results,
        chains=[schema.Chain(inputs, results, [instruction], None)],
        operators=[schema.Operator(operator.schema.name, operator.schema.overload_name)],
        delegates=[],
        non_const_buffer_sizes=[0, values.arena],
    )
    program = schema.Program(0, [plan], [], [], [], schema.SubsegmentOffsets(0, []))
    buffer = bytes(serialize_pte_binary(PTEFile(program)))
    return Assembled(program, buffer, list(values.inputs.values()))


@dataclass
class _Values:
    input_slot: Callable[[Tensor], Slot]
    values: list[schema.EValue] = field(default_factory=list)
    inputs: dict[int, Tensor] = field(default_factory=dict)
    arena: int = 0

    def add(self, value: Any) -> int:
        self.values.append(schema.EValue(value))
        return len(self.values) - 1

    def tensor(self, tensor: Tensor, slot: Slot) -> int:
        sizes = torch.Size(tensor.shape if slot.bound is None else slot.bound)
        dynamism = schema.TensorShapeDynamism
        declared = schema.Tensor(
            scalar_type=scalar_type_enum(tensor.dtype),
            storage_offset=0,
            sizes=list(sizes),
            dim_order=list(slot.dim_order),
            requires_grad=False,
            layout=0,
            data_buffer_idx=0,
            allocation_info=schema.AllocationDetails(1, self.arena, 0),
            shape_dynamism=dynamism.STATIC if slot.bound is None else dynamism.DYNAMIC_BOUND,
        )
        self.arena += -(-sizes.numel() * tensor.element_size() // _ALIGNMENT) * _ALIGNMENT
        return self.add(declared)

    def argument(self, declared: Any, value: Any) -> int:
        if value is None:
            return self.add(schema.Null())
        if isinstance(declared, torch.OptionalType):
            return self.argument(declared.getElementType(), value)
        if isinstance(declared, torch.ListType):
            return self.add(self._list(declared.getElementType(), value))
        if isinstance(value, Tensor):
            index = self.tensor(value, self.input_slot(value))
            self.inputs[index] = value
            return index
        if isinstance(value, torch.dtype):
            return self.add(schema.Int(int(scalar_type_enum(value))))
        if isinstance(value, str):
            return self.add(schema.String(value))
        if isinstance(declared, torch.FloatType) or isinstance(value, float):
            return self.add(schema.Double(float(value)))
        if isinstance(declared, torch.BoolType) or isinstance(value, bool):
            return self.add(schema.Bool(bool(value)))
        return self.add(schema.Int(value))

    def _list(self, element: Any, items: Sequence[Any]) -> Any:
        if isinstance(element, torch.BoolType):
            return schema.BoolList(list(items))
        if isinstance(element, torch.FloatType):
            return schema.DoubleList([float(item) for item in items])
        indices = [-1 if item is None else self.argument(element, item) for item in items]
        if isinstance(element, torch.OptionalType):
            return schema.OptionalTensorList(indices)
        if isinstance(element, torch.TensorType):
            return schema.TensorList(indices)
        return schema.IntList(indices)
