"""The sweep's layers and calls. Each function adds one of random sizes to a `.tflite` model."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from models import LOGISTIC_GRID, RELU, RELU6, SAME, TANH_GRID, VALID
from network import Network
from writer import Model, Tensor

T = TypeVar("T")


class Draft(Network):
    """A network that draws its sizes. No layer takes much over `work` multiplications."""

    def __init__(self, model: Model, dtype: str, work: int) -> None:
        super().__init__(model, dtype)
        self.work = work
        self.start: Network | None = None
        """The subgraph that gives the state its first value."""

    def pick(self, *choices: T) -> T:
        return choices[self.random.integers(len(choices))]

    def size(self, least: int, most: int) -> int:
        """Each octave is as likely as the next."""
        return int(math.exp(self.random.uniform(math.log(least), math.log(max(most, least) + 1))))

    def channels(self, most: int = 256) -> int:
        """Most networks have them in eights."""
        return self.size(1, most) if self.random.random() < 0.4 else 8 * self.size(1, most // 8)

    def sizes(self, cost: int, *draws: Callable[[], int]) -> list[int]:
        """Sizes whose product, at `cost` multiplications each, is within the work."""
        tries = ([draw() for draw in draws] for _ in range(30))
        fitting = (it for it in tries if math.prod(it) * cost <= self.work)
        return next(fitting, [1] * len(draws))

    def side(self) -> int:
        return self.size(1, 32)

    def image(self, cost: int) -> Tensor:
        return self.signal([1, *self.sizes(cost, self.side, self.side, self.channels)])

    def anything(self, cost: int) -> Tensor:
        """A tensor of two to four dimensions."""
        if self.pick(True, False):
            return self.image(cost)
        draws = self.pick([self.side], [], [])
        return self.signal([1, *self.sizes(cost, *draws, lambda: self.channels(1024))])

    def vary(self) -> int:
        """Draws the next layer's scales, and returns its activation."""
        self.gain = self.pick(1, 1, 1, 1, 1, 1, 1, 0.25, 0.25, 0.05, 0.05, 300)
        return self.pick(RELU, RELU, RELU6, 0, 0)

    def spread(self, activation: int = 0) -> tuple[Any, int]:
        """Some activations cut off a part of their grid."""
        return super().spread(0 if self.random.random() < 0.15 else activation)


def weighted(g: Draft, kernel: Sequence[int], kind: str) -> None:
    stride = g.pick((1, 1), (1, 1), (1, 1), (2, 2), (2, 2), (2, 1), (1, 2))
    stride = (1, 1) if max(kernel) == 1 and g.random.random() < 0.85 else stride
    dilation = (2, 2) if stride == (1, 1) and g.random.random() < 0.08 else (1, 1)
    groups = g.pick(2, 4) if kind == "dense" and g.random.random() < 0.06 else 1
    padding, taps = g.pick(SAME, SAME, VALID), math.prod(kernel)
    width = (lambda: 1) if kernel[1] == 1 < kernel[0] and g.pick(True, False) else g.side
    if kind == "depthwise":
        multiplier = g.pick(*[1] * 12, 2, 3, 4, 8)
        *image, inputs = g.sizes(3 * taps * multiplier, g.side, width, g.channels)
        filters = inputs * multiplier
    else:
        draw = (lambda: g.pick(1, 1, 2, 3, 3)) if kind == "first" else g.channels
        *image, inputs, filters = g.sizes(taps * groups, g.side, width, draw, g.channels)
        inputs, filters = inputs * groups, filters * groups
    axes = zip(image, kernel, stride, dilation, strict=True)
    image = [n * s if padding == SAME else (n - 1) * s + (k - 1) * d + 1 for n, k, s, d in axes]
    options: dict[str, Any] = {"dilation": dilation, "padding": padding, "activation": g.vary()}
    x, options["is_depthwise"] = g.signal([1, *image, inputs]), kind == "depthwise"
    g.output(g.convolve(x, filters, kernel, stride, groups=groups, **options))


def any_kernel(g: Draft) -> Sequence[int]:
    line = g.size(2, 16)
    return g.pick((line, 1), (line, 1), (1, line), (5, 5), (g.size(2, 10), g.size(2, 8)))


def pointwise(g: Draft) -> None:
    weighted(g, (1, 1), "dense")


def convolution(g: Draft) -> None:
    weighted(g, g.pick((3, 3), any_kernel(g)), g.pick("dense", "dense", "first"))


def deep(g: Draft) -> None:
    """Many weights for each output, which expanded forms suit."""
    side, stride = g.pick(1, 3, 3), g.pick(1, 1, 2)
    inputs, filters = g.size(16, 600 // side**2), g.size(8, 48)
    pixels = max(2 * g.work // (side * side * inputs * filters), 6)
    rows = g.size(2, pixels // 3)
    x = g.signal(
        [1, rows * stride, g.size(pixels // rows // 2 + 1, pixels // rows) * stride, inputs]
    )
    g.output(g.convolve(x, filters, (side, side), (stride, stride), activation=g.pick(0, 0, RELU)))


def depthwise(g: Draft) -> None:
    weighted(g, g.pick((3, 3), any_kernel(g)), "depthwise")


def streamed(g: Draft) -> None:
    """A depthwise layer over a signal, with a few outputs and no padding."""
    taps, outputs = g.size(2, 24), g.pick(1, g.size(2, 40))
    x = g.signal([1, taps + outputs - 1, 1, g.size(4, 128)])
    g.output(g.depthwise(x, (taps, 1), (1, 1), padding=VALID, activation=g.vary()))


def irregular(g: Draft) -> None:
    """A few of its channels have a scale of over a quarter."""
    g.gain, stride = g.pick(70, 75, 85), g.pick((1, 1), (2, 2))
    g.output(g.depthwise(g.image(27), (3, 3), stride))


def dense(g: Draft) -> None:
    rows = g.pick(1, 1, 1, 1, 1, g.size(2, 12))
    inputs, units = g.sizes(rows, lambda: g.channels(4096), g.channels)
    g.output(g.dense(g.signal([rows, inputs]), units, g.vary(), rows, g.pick(None, None, 0)))


def biased(g: Draft) -> None:
    """Its sums leave too few bits for crossed weights."""
    rows, g.biases = g.pick(1, 1, 1, 2, 3), 2**18
    inputs, units = g.size(16, 800), g.size(2, 60)
    g.output(g.dense(g.signal([rows, inputs]), units, g.pick(RELU, 0), rows))


def perceptron(g: Draft) -> None:
    """Its steps are so short that the start of an execution shows."""
    x = g.signal([1, g.size(1, 16)])
    for _ in range(g.size(1, 8)):
        x = g.dense(x, g.size(2, 24), g.pick(RELU, 0))
    g.output(x)


def transposed(g: Draft) -> None:
    stride = g.pick((2, 2), (2, 2), (1, 2), (1, 5), (3, 3))
    kernel = [each + g.size(1, 3) - 1 for each in stride]
    *image, inputs, filters = g.sizes(4 * math.prod(kernel), g.side, g.side, g.channels, g.channels)
    g.output(g.upsample(g.signal([1, *image, inputs]), filters, kernel, stride))


def pool(g: Draft) -> None:
    kernel = g.pick((2, 2), (2, 2), (3, 3), (g.size(1, 6), g.size(1, 6)), (g.size(2, 8), 1))
    stride = g.pick(kernel, kernel, (1, 1), (2, 2))
    *image, channels = g.sizes(6 * math.prod(kernel), g.side, g.side, g.channels)
    image = [(n - 1) * s + k for n, k, s in zip(image, kernel, stride, strict=True)]
    x, name = g.signal([1, *image, channels]), g.pick("MAX", "MAX", "AVERAGE")
    g.output(g.pool(name, x, kernel, stride, g.pick(SAME, VALID)))


def global_pool(g: Draft) -> None:
    x, name = g.image(6), g.pick("MAX", "AVERAGE", "AVERAGE", "", "")
    g.output(g.pool(name, x, x.shape[1:3], (1, 1), VALID) if name else g.mean(x))


def binary(g: Draft) -> None:
    x = g.anything(20)
    last, column = x.shape[-1:], [*x.shape[:-1], 1]
    shape = g.pick(x.shape, x.shape, x.shape, last, last, [1], column)
    y = g.signal(shape) if g.pick(True, True, False) else g.drawn(shape, g.spread())
    g.output(g.combine(g.pick("Add", "Add", "Mul", "Mul", "Sub"), x, y, g.pick(0, 0, RELU)))


def extreme(g: Draft) -> None:
    x = g.anything(20)
    y = (
        g.input(x.shape, x.grid)
        if g.pick(True, False)
        else g.drawn(g.pick([1], x.shape[-1:]), x.grid)
    )
    g.check(g.pick("MAXIMUM", "MINIMUM"), [x, y], g.like(x))


def by_channel(g: Draft) -> None:
    """A product and a sum with constants for each of a few channels, which become tables."""
    x = g.signal([1, g.size(8, 24), g.size(8, 24), g.size(2, 6)])
    for name in ("Mul", "Add"):
        x = g.combine(name, x, g.drawn(x.shape[-1:], g.spread()), 0)
    g.output(x)


def activation(g: Draft) -> None:
    g.output(g.squash(g.pick("LOGISTIC", "TANH"), g.anything(60)))


def softmax(g: Draft) -> None:
    shape = g.sizes(100, lambda: g.pick(1, g.size(2, 200)), lambda: g.size(2, 100))
    g.output(g.squash("SOFTMAX", g.signal(shape)))


def concatenation(g: Draft) -> None:
    x = g.anything(10)
    axis = g.pick(1, len(x.shape) - 1)
    pieces = [x]
    for _ in range(g.pick(1, 1, 1, 2, 3)):
        shape = list(x.shape)
        shape[axis] = g.pick(x.shape[axis], g.size(1, x.shape[axis]))
        pieces.append(g.input(shape, x.grid))
    g.output(g.join(pieces, axis))


def movement(g: Draft) -> None:
    x = g.anything(8)
    rank = len(x.shape)
    axis = g.size(1, rank - 1)
    match g.pick("slice", "slice", "pad", "transpose", "gather", "enlarge", "reverse", "index"):
        case "slice":
            count = g.size(1, x.shape[axis] - 1)
            g.output(g.narrow(x, axis, g.pick(0, x.shape[axis] - count), count))
        case "pad":
            inner = [g.pick((0, 0), (0, 1), (1, 1)) for _ in range(rank - 2)]
            g.output(g.pad(x, [(0, 0), *inner, g.pick((0, 0), (0, 0), (0, g.channels(32)))]))
        case "transpose":
            order = [0, *(1 + g.random.permutation(rank - 1))]
            g.check("TRANSPOSE", [x, g.constant(order)], g.like(x, [x.shape[it] for it in order]))
        case "enlarge" if rank == 4:
            g.output(g.enlarge("NearestNeighbor", x))
        case "reverse":
            g.check("REVERSE_V2", [x, g.constant([axis])], g.like(x))
        case "index":
            g.check("GATHER_ND", [x, g.constant([[0, 0]] * 3)], g.like(x, [3, *x.shape[2:]]))
        case _:
            shape, count = list(x.shape), g.size(1, min(2 * x.shape[axis], 64))
            indices, shape[axis] = g.constant(g.random.integers(0, shape[axis], count)), count
            g.check("GATHER", [x, indices], g.like(x, shape), "Gather", axis=axis)


def state(g: Draft) -> None:
    """A signal with its past, as a streaming network keeps it."""
    if g.start is None:
        g.start = Network(g.model, g.dtype)
        g.call("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=g.start.index)
    x = g.signal([1, g.pick(1, 1, 3), *g.pick([1], []), g.channels(128)])
    g.output(g.with_past(x, g.size(1, 24), g.start))


def conversion(g: Draft) -> None:
    shape = [1, *g.sizes(30, g.side, g.channels)]
    match g.pick("quantize", "dequantize", "requantize"):
        case "quantize":
            g.check("QUANTIZE", [g.input(shape, dtype="float32")], g.tensor(shape, g.spread()))
        case "dequantize":
            g.check("DEQUANTIZE", [g.signal(shape)], g.tensor(shape, dtype="float32"))
        case _:
            dtype = g.pick("int16", "int32") if g.dtype == "int8" else g.pick("int8", "int32")
            g.check("QUANTIZE", [g.signal(shape)], g.tensor(shape, (0.01, 0), dtype))


def fill(g: Draft) -> None:
    shape = [1, *g.sizes(4, g.side, g.channels)]
    g.check("ZEROS_LIKE", [x := g.signal(shape)], g.like(x))


def reduction(g: Draft) -> None:
    x = g.image(10)
    axes = g.pick([1, 2], [1, 2], [3], [1], [2])
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    match g.pick("mean", "mean", "max", "argmax"):
        case "mean":
            g.output(g.mean(x, axes))
        case "max":
            g.check("REDUCE_MAX", [x, g.constant(axes)], g.like(x, shape), "Reducer")
        case _:
            out = g.tensor(x.shape[:3], dtype="int32")
            g.check("ARG_MAX", [x, g.constant(3)], out, "ArgMax", outputType=2)


def matrices(g: Draft) -> None:
    batch, rows, depth, columns = g.sizes(4, lambda: g.size(1, 4), g.side, g.channels, g.side)
    inputs = [g.signal([batch, rows, depth]), g.signal([batch, depth, columns])]
    scale, zero_point = g.spread()
    out = g.tensor([batch, rows, columns], (16 * scale, zero_point))
    g.check("BATCH_MATMUL", inputs, out, "BatchMatMul")


def lstm(g: Draft) -> None:
    units = g.channels(math.isqrt(g.work // 8))
    inputs = g.channels(2 * units + 8)
    steps = g.size(1, min(g.work // (8 * units * (units + inputs + 50)), 12))
    g.output(g.lstm(g.signal([1, steps, inputs]), units))


def svdf(g: Draft) -> None:
    inputs, units = g.sizes(4, g.channels, lambda: g.channels(64))
    g.output(g.svdf(g.signal([1, inputs]), units, g.size(2, 32), g.pick("int8", "int16")))


def rare_integer(g: Draft) -> None:
    x = g.image(100)
    match g.pick("prelu", "divide", "resize", "norm", "log softmax", "wide softmax"):
        case "prelu":
            g.check("PRELU", [x, g.drawn(x.shape[-1:], g.grid(0.005))], g.tensor(x.shape))
        case "divide":
            divisor = g.constant(g.random.choice([-77, 3, 101], x.shape), (0.03, 0), g.dtype)
            g.check("DIV", [x, divisor], g.tensor(x.shape, g.grid(0.007)), "Div")
        case "resize":
            g.output(g.enlarge("Bilinear", x))
        case "norm":
            g.check("L2_NORMALIZATION", [x], g.tensor(x.shape, TANH_GRID), "L2Norm")
        case "log softmax":
            g.check("LOG_SOFTMAX", [x], g.tensor(x.shape, (1 / 16, 127)))
        case _:
            out = g.tensor(x.shape, (LOGISTIC_GRID[0] / 256, -32768), "int16")
            g.check("SOFTMAX", [x], out, "Softmax", beta=1.0)


def float_function(g: Draft) -> None:
    x = g.anything(60)
    match name := g.pick("RELU", "RELU6", "EXP", "LOG", "SIN", "SQRT", "DIV", "FLOOR", "LESS"):
        case "DIV":
            g.check(name, [x, g.signal(x.shape)], g.like(x), "Div")
        case "LESS":
            g.check(name, [x, g.signal(x.shape)], g.tensor(x.shape, dtype="bool"))
        case _:
            g.check(name, [x], g.like(x))


def banded(g: Draft) -> None:
    """Layers over an image that is tall enough to be run in bands."""
    side = max(math.isqrt(g.work) // 24, 4)
    x = g.signal([1, g.size(side, 3 * side), g.size(side // 3, side), g.pick(1, 3, 4)])
    for _ in range(g.size(2, 4)):
        pixels, activation = x.shape[1] * x.shape[2], g.pick(RELU, RELU, 0)
        stride = g.pick((1, 1), (1, 1), (2, 2))
        most = max(2 * g.work // (pixels * x.shape[3]), 8)
        match g.pick("convolution", "separable", "separable", "pool", "residual"):
            case "convolution":
                filters = g.channels(min(max(most // 9, 8), 64))
                x = g.convolve(x, filters, (3, 3), stride, activation=activation)
            case "separable":
                x = g.convolve(x, g.channels(min(most, g.work // pixels // 12 + 8, 96)))
                x = g.depthwise(x, g.pick((3, 3), (3, 3), (5, 5)), stride, activation=activation)
            case "pool":
                x = g.pool("MAX", g.convolve(x, g.channels(min(most, 32))), (2, 2), (2, 2))
            case _:
                x = g.combine("Add", x, g.depthwise(x, (3, 3), activation=0), activation)
    g.output(g.mean(x))
