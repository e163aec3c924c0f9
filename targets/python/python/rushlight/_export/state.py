"""Takes a model's state out for quantization, and puts it back afterwards.

The Cortex-M quantizer gives each use of a buffer its own copy, so a model that writes to a
buffer would for ever read its first value. As an input and an output, state is safe from that.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Stateless(nn.Module):
    """Maps `(state, *inputs)` to `(next state, outputs)`."""

    def __init__(self, model: nn.Module, inputs: tuple[Any, ...]) -> None:
        super().__init__()
        self.model = model
        self.names: list[str] = []
        if any(True for _ in model.buffers()):
            signature = torch.export.export(model, inputs).run_decompositions({}).graph_signature
            self.names = list(signature.buffers_to_mutate.values())

    def initial_state(self) -> list[Tensor]:
        return [self.model.get_buffer(name).clone() for name in self.names]

    def threaded(self, samples: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
        """Each sample, preceded by the state that the samples before it leave."""
        state = self.initial_state()
        for sample in samples:
            yield (state, *sample)
            state, _ = self(state, *sample)

    def forward(self, state: Sequence[Tensor], *inputs: Any) -> tuple[list[Tensor], Any]:
        buffers = {name: value.clone() for name, value in zip(self.names, state, strict=True)}
        outputs = torch.func.functional_call(self.model, buffers, inputs)
        return [buffers[name] for name in self.names], outputs


class Stateful(nn.Module):
    """The inverse of `Stateless`: keeps the state of such a model in buffers."""

    def __init__(self, stateless: torch.fx.GraphModule, state: Sequence[Tensor]) -> None:
        super().__init__()
        self.stateless = stateless
        for index, value in enumerate(state):
            self.register_buffer(f"state_{index}", value.clone())

    def forward(self, *inputs: Any) -> Any:
        buffers = list(self.buffers(recurse=False))
        # Lowering reads the quantizer's marks on the nodes, which a plain call would lose.
        with torch.fx.traceback.preserve_node_meta():
            state, outputs = torch.fx.Interpreter(self.stateless).run(buffers, *inputs)
        for buffer, value in zip(buffers, state, strict=True):
            buffer.copy_(value)
        return outputs
