"""Writes `.bpte` bundles whose tensors lie in the dim order that the program declares.

ExecuTorch's own `BundledProgram` stores every tensor contiguous, whatever the program
expects, and takes no scalar outputs.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from executorch.devtools.bundled_program import schema, serialize
from executorch.devtools.bundled_program.version import BUNDLED_PROGRAM_SCHEMA_VERSION
from executorch.exir import ExecutorchProgramManager
from executorch.exir.schema import TensorShapeDynamism
from executorch.exir.tensor import get_scalar_type, scalar_type_enum
from torch.utils._pytree import tree_leaves


class Case(NamedTuple):
    """One execution of a method. Both sides may be nested, as the model's are."""

    inputs: Any
    outputs: Any


def record(
    program: ExecutorchProgramManager, method: str, eager: Callable[..., Any], inputs: Sequence[Any]
) -> Case:
    """Runs `eager`, the source of `method`. A program first returns the inputs that it writes."""
    given, written = copy.deepcopy(inputs), copy.deepcopy(inputs)
    # The result may be a buffer that a later call changes.
    outputs = copy.deepcopy(eager(*written))
    signature = program.exported_program(method).graph_signature
    named = dict(zip(signature.user_inputs, tree_leaves(written), strict=True))
    return Case(
        given, ([named[name] for name in signature.user_inputs_to_mutate.values()], outputs)
    )


def bundle(
    program: ExecutorchProgramManager,
    suites: Mapping[str, Sequence[Case]],
    compiled: bytes | None = None,
) -> bytes:
    """The program with the cases of each method, which run in the order given.

    `compiled` is stored in place of the program, whose inputs and outputs it has.
    """
    plans = {plan.name: plan for plan in program.executorch_program.execution_plan}
    stored = [
        schema.BundledMethodTestSuite(name, [_case(plans[name], *x) for x in enumerate(cases)])
        for name, cases in suites.items()
    ]
    whole = schema.BundledProgram(
        BUNDLED_PROGRAM_SCHEMA_VERSION, stored, compiled or program.buffer
    )
    return bytes(serialize._bundled_program_schema_to_flatbuffer(whole))


def _case(plan: Any, number: int, case: Case) -> schema.BundledMethodTestCase:
    def values(slots: Sequence[int], given: Any) -> list[schema.Value]:
        pairs = zip(tree_leaves(given), slots, strict=True)
        try:
            return [schema.Value(_value(value, plan.values[slot].val)) for value, slot in pairs]
        except ValueError as error:
            raise ValueError(f"case {number} does not fit the program: {error}") from None

    return schema.BundledMethodTestCase(
        values(plan.inputs, case.inputs), values(plan.outputs, case.outputs)
    )


def _value(value: Any, declared: Any) -> Any:
    match value:
        case bool():
            return schema.Bool(value)
        case int():
            return schema.Int(value)
        case float():
            return schema.Double(value)
        case torch.Tensor():
            static = declared.shape_dynamism == TensorShapeDynamism.STATIC
            dtype, shape = get_scalar_type(declared.scalar_type), list(declared.sizes)
            if value.dtype != dtype or (static and list(value.shape) != shape):
                raise ValueError(f"{value.dtype} {list(value.shape)} is not {dtype} {shape}")
            order = list(declared.dim_order)
            stored = value.detach().permute(order).clone(memory_format=torch.contiguous_format)
            data = stored.view(-1).view(torch.uint8).numpy().tobytes() if value.numel() else b""
            return schema.Tensor(scalar_type_enum(value.dtype), list(value.shape), data, order)
    raise TypeError(f"a bundle holds tensors, ints, floats and bools, not {type(value).__name__}")
