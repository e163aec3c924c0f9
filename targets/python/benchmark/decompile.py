"""Turns a program back into a PyTorch module, so that the same network can be lowered again.

It handles straight-line methods of ATen operators with static shapes.
"""

import operator
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.tensor import get_scalar_type
from torch import Tensor, fx, nn


class UnsupportedError(Exception):
    """The method has control flow, dynamic shapes, external weights or other operators."""


def decompile(program: bytes, method: str) -> fx.GraphModule:
    """The method as a module that returns a list. State starts at zero."""
    parsed = deserialize_pte_binary(program).program
    plan = next(plan for plan in parsed.execution_plan if plan.name == method)
    return _Decompiler(plan, parsed.constant_buffer).module()


def tensor(declared: Any, data: bytes) -> Tensor:
    """The elements in `data`, with the dtype, sizes and dim order of a program's or a bundle's."""
    order = list(declared.dim_order)
    stored = torch.empty(
        [declared.sizes[dim] for dim in order], dtype=get_scalar_type(declared.scalar_type)
    )
    if stored.numel():
        raw = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        stored.view(-1).view(torch.uint8).copy_(raw[: stored.nbytes])
    return stored.permute([order.index(dim) for dim in range(len(order))])


class _Decompiler:
    def __init__(self, plan: Any, constants: list[Any]) -> None:
        self.plan, self.constants = plan, constants
        self.root, self.graph = nn.Module(), fx.Graph()
        # A node for what depends on an input, and a tensor for what does not.
        self.values: dict[int, Any] = {}
        # What was last written at each address: a static view of it has no instruction.
        self.memory: dict[tuple[int, int], Any] = {}

    def module(self) -> fx.GraphModule:
        for index in self.plan.inputs:
            self.write(index, self.graph.placeholder(f"input_{index}"))
        for instruction in self.plan.chains[0].instructions:
            if not isinstance(instruction.instr_args, schema.KernelCall):
                raise UnsupportedError("control flow or a delegate")
            self.run(instruction.instr_args)
        self.graph.output([self.node(self.read(index)) for index in self.plan.outputs])
        return fx.GraphModule(self.root, self.graph)

    def run(self, call: Any) -> None:
        called = self.plan.operators[call.op_index]
        namespace, name = called.name.split("::")
        result = self.plan.values[call.args[-1]].val
        if namespace == "dim_order_ops" and name != "_empty_dim_order":
            dtype = get_scalar_type(result.scalar_type)
            return self.write(call.args[-1], self.apply(_convert, self.read(call.args[0]), dtype))
        if name == "et_view":
            view = self.apply(torch.reshape, self.read(call.args[0]), result.sizes)
            return self.write(call.args[-1], view)
        if namespace != "aten":
            raise UnsupportedError(called.name)

        function = getattr(torch.ops.aten, name)
        parameters = getattr(function, called.overload or "default")._schema.arguments
        given = [(p, i) for p, i in zip(parameters, call.args, strict=False) if not p.is_out]
        args = [self.read(index) for p, index in given if not p.kwarg_only]
        kwargs = {p.name: self.read(index) for p, index in given if p.kwarg_only}
        if name in ("addmm", "mm") and isinstance(args[-1], Tensor) and {*kwargs.values()} <= {1}:
            # XNNPACK packs the weights of a linear layer, and leaves a bare product alone.
            *bias, source, weight = args
            function, args, kwargs = nn.functional.linear, [source, weight.T, *bias], {}
        value = self.apply(function, *args, **kwargs)
        if isinstance(result, schema.TensorList):
            for position, index in enumerate(result.items):
                self.write(index, self.apply(operator.getitem, value, position))
        elif isinstance(result, schema.Tensor):
            dtype = get_scalar_type(result.scalar_type)
            self.write(call.args[-1], value.to(dtype) if isinstance(value, Tensor) else value)
        else:
            raise UnsupportedError("a computed scalar")

    def apply(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Computes a result now if every argument is constant, and otherwise adds a node."""
        nodes: list[fx.Node] = []
        fx.node.map_arg((args, kwargs), nodes.append)
        if not nodes:
            return function(*args, **kwargs)
        return self.graph.call_function(function, *fx.node.map_aggregate((args, kwargs), self.node))

    def node(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        name = f"constant_{len(self.graph.nodes)}"
        self.root.register_parameter(name, nn.Parameter(value.contiguous(), requires_grad=False))
        return self.graph.get_attr(name)

    def write(self, index: int, value: Any) -> None:
        self.values[index] = value
        declared = self.plan.values[index].val
        if isinstance(declared, schema.Tensor):
            if declared.shape_dynamism != schema.TensorShapeDynamism.STATIC:
                raise UnsupportedError("a dynamic shape")
            if place := declared.allocation_info:
                self.memory[place.memory_id, place.memory_offset] = value

    def read(self, index: int) -> Any:
        if index in self.values:
            return self.values[index]
        match declared := self.plan.values[index].val:
            case schema.Tensor():
                return self.unwritten(index, declared)
            case schema.IntList() | schema.TensorList() | schema.OptionalTensorList():
                return [None if item < 0 else self.read(item) for item in declared.items]
            case schema.Null():
                return None
            case schema.Double():
                return float(declared.double_val)
            case _:
                (literal,) = vars(declared).values()
                return literal

    def unwritten(self, index: int, declared: Any) -> Any:
        """A constant, a static view or state."""
        if not (place := declared.allocation_info):
            if not declared.data_buffer_idx and all(declared.sizes):
                raise UnsupportedError("external weights")
            return tensor(declared, self.constants[declared.data_buffer_idx].storage)
        if (base := self.memory.get((place.memory_id, place.memory_offset))) is not None:
            return self.apply(torch.reshape, base, declared.sizes)
        zeros = torch.zeros(declared.sizes, dtype=get_scalar_type(declared.scalar_type))
        self.root.register_buffer(f"state_{index}", zeros)
        self.write(index, self.graph.get_attr(f"state_{index}"))
        return self.values[index]


def _convert(source: Tensor, dtype: torch.dtype) -> Tensor:
    return source.to(dtype)
