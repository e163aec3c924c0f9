"""What ExecuTorch's own export gets wrong or leaves out, and what `export` records instead."""

import numpy as np
import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from torch import Tensor, nn


class Patches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(2, 4, 1).to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolution(x).flatten(2) * 2


class Total(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x: Tensor) -> Tensor:
        return self.total.add_(x) * 1


class Rows(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, 3).sum(1)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_view_of_a_channels_last_tensor_is_repaired(dynamic: bool) -> None:
    model, x = Patches(), torch.randn(2, 2, 3, 5).to(memory_format=torch.channels_last)
    shapes = ({0: torch.export.Dim("batch", max=4)},) if dynamic else None
    stock = to_edge(torch.export.export(model, (x,), dynamic_shapes=shapes)).to_executorch()
    (output,) = rushlight.Program(bytes(stock.buffer)).run(x.numpy())
    np.testing.assert_allclose(output, model(x).detach().numpy(), atol=1e-5)


def test_the_caller_says_whether_unnamed_state_is_shared() -> None:
    methods = {name: torch.export.export(Total(), (torch.ones(2),)) for name in ("a", "b")}
    planning = MemoryPlanningPass(share_mutable_buffers=True)
    stock = to_edge(methods).to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning))
    with pytest.raises(rushlight.Error, match="share_state"):
        rushlight.Program(bytes(stock.buffer))
    for shared, total in [(True, 2), (False, 1)]:
        program = rushlight.Program(bytes(stock.buffer), share_state=shared)
        program.run(np.ones(2, np.float32), method="a")
        assert program.run(np.ones(2, np.float32), method="b")[0].tolist() == [total, total]


def test_fixed_dimensions_and_least_sizes_are_recorded() -> None:
    from executorch.runtime import Runtime

    shapes = ({0: torch.export.Dim("rows", min=3, max=8)},)
    exported = rushlight.export(Rows(), torch.ones(4, 6), dynamic_shapes=shapes, portable=True)
    program = rushlight.Program(exported.program)
    assert program.run(np.ones((3, 6), np.float32))[0].tolist() == [3] * 6
    for shape in [(2, 12), (4, 3), (2, 6)]:
        with pytest.raises((ValueError, rushlight.Error), match="shape"):
            program.run(np.ones(shape, np.float32))

    method = Runtime.get().load_program(exported.program).load_method("forward")
    assert method.execute([torch.ones(3, 6)])[0].tolist() == [3] * 6
