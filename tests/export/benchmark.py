"""The benchmark's networks in int8, with seeded random weights and one case each."""

from collections.abc import Iterator

import torch

from fixture import Fixture
from networks import FLOAT_IO, GENERAL, MLPERF_TINY, Network, seeded
from quantized import calibrate, int8_fixtures


def fixtures() -> Iterator[Fixture]:
    for name, network in MLPERF_TINY.items():
        yield from _fixtures(f"mlperf_{name}_int8io", network)
    for name, network in GENERAL.items():
        yield from _fixtures(name, network)
    yield from _fixtures("float_io", FLOAT_IO, integer_io=False)


def _fixtures(name: str, network: Network, integer_io: bool = True) -> Iterator[Fixture]:
    # Adding a network leaves the weights of the others, and so their counts, as they are.
    torch.manual_seed(0)
    samples = [(torch.randn(network.input_shape),) for _ in range(4)]
    model = calibrate(seeded(network), samples[0], samples)
    return int8_fixtures(name, model, samples[:1], integer_io)
