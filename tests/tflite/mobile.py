"""A small mobile network that is all one chain, from its float input to its float output."""

from models import RELU6, VALID
from network import Network


def mobile(g: Network) -> None:
    x, is_quantized = g.input([1, 7, 6, 16], dtype="float32"), g.dtype != "float32"
    if is_quantized:
        x = g.step("QUANTIZE", [x], g.tensor(x.shape, g.spread()))
    x = g.depthwise(g.convolve(x, 6, (3, 3), activation=RELU6), (3, 3), activation=0)
    x = g.combine("Mul", x, g.drawn(x.shape[-1:], g.spread()))
    x = g.pool("MAX", x, x.shape[1:3], (1, 1), VALID)
    if is_quantized:
        x = g.step("DEQUANTIZE", [x], g.tensor(x.shape, dtype="float32"))
    g.output(x)
