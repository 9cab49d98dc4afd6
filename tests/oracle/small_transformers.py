"""Small transformers with planted outliers, in the layouts and spellings that exporters write."""

from dataclasses import dataclass

import numpy as np
from flatbuffers import flexbuffers

from builder import Spec
from net import Net, integers, normal

VOCABULARY = 200
# This token becomes massive in the first feed-forward block.
MASSIVE_TOKEN = 1
HEADS = 2


@dataclass(frozen=True)
class Layout:
    norm: str = "torch"  # torch, keras, onnx, moments, rms, composite
    pre_norm: bool = True
    activation: str = "gelu"  # gelu, tanh_gelu, relu, gated
    mask: str = "select"  # select, arithmetic, tokens, causal, none
    head: str = "pool"  # pool, first, tokens, tied
    products: str = "dense"  # dense, matmul, flattened
    width: int = 48
    tokens: int = 12
    blocks: int = 2
    batch: int = 1
    outlying_channels: float = 12
    massive: float = 40
    key_offset: float = 0
    sharpness: float = 1


def texts(random, shape):
    tokens = integers(2, VOCABULARY)(random, shape)
    tokens[..., 0] = MASSIVE_TOKEN
    return tokens


def lengths(random, shape):
    return np.arange(shape[-1]) < random.integers(shape[-1] // 3, shape[-1] + 1, (*shape[:-1], 1))


class Transformer(Net):
    def __init__(self, layout: Layout, seed: int = 0) -> None:
        super().__init__(seed)
        self.layout = layout
        shape = (layout.batch, layout.tokens)
        draw = texts
        if layout.mask == "tokens":
            draw = lambda random, shape: texts(random, shape) * lengths(random, shape)
        self.ids = self.feed("tokens", shape, draw, "int32")
        self.bits = None
        if layout.mask in ("select", "arithmetic"):
            self.bits = self.feed("mask", shape, lengths, "int32")
        if layout.mask == "tokens":
            self.bits = self.zip("NOT_EQUAL", self.ids, np.int32(0))

        rows = self.random.normal(0, 1, (VOCABULARY, layout.width))
        # Two channels are large in all tokens, and the third marks the massive one.
        rows[:, :2] += layout.outlying_channels * np.array([1, -0.6]) * layout.pre_norm
        rows[:, 2] = 0
        rows[MASSIVE_TOKEN, 2] = 10
        self.table = self.floats(rows)
        x = self.zip("ADD", self.gather(self.table, self.ids), self.plant_positions())
        terms = self.mask_terms()
        if not layout.pre_norm:
            x = self.norm(x)
        for block in range(layout.blocks):
            x = self.sublayer(x, lambda rows: self.attention(rows, terms))
            x = self.sublayer(x, lambda rows, first=block == 0: self.feed_forward(rows, first))
        self.out(y=self.finish(self.norm(x, last=True) if layout.pre_norm else x))

    def plant_positions(self):
        positions = self.random.normal(0, 0.3, (1, self.layout.tokens, self.layout.width))
        positions[..., 2] = 0
        return positions.astype("f")

    def sublayer(self, x, branch):
        if self.layout.pre_norm:
            return self.zip("ADD", x, branch(self.norm(x)))
        return self.norm(self.zip("ADD", branch(x), x))

    def layer(self, x, weights, bias=None):
        bias = self.random.normal(0, 0.1, len(weights)) if bias is None else bias
        if self.layout.products == "dense":
            return self.dense(x, len(weights), w=self.floats(weights), bias=self.floats(bias))
        if self.layout.products == "flattened":
            return self.zip("ADD", self.flattened_dense(x, weights), bias.astype("f"))
        return self.zip("ADD", self.matmul(x, self.floats(weights.T.copy())), bias.astype("f"))

    def flattened_dense(self, x, weights):
        """As Keras writes it for an open batch, with shapes that are computed."""
        units, depth = weights.shape
        extents = self.op("SHAPE", [x], Spec((3,), "int32"), out_type=2)
        kept = self.zip("MUL", extents, np.int32([1, 1, 0]))
        shape = self.zip("ADD", kept, np.int32([0, 0, units]))
        rows = self.dense(self.reshape(x, -1, depth), units, w=self.floats(weights), bias=None)
        return self.op("RESHAPE", [rows, shape], Spec((*self.shape(x)[:2], units)))

    def matrix(self, units, depth, gain=1.0):
        return self.random.normal(0, gain / depth**0.5, (units, depth))

    def reader(self, units, gain=1.0):
        """Trained layers make little use of the outlying channels."""
        weights = self.matrix(units, self.layout.width, gain)
        weights[:, :3] *= 0.02
        return weights

    def writer(self, depth):
        weights = self.matrix(self.layout.width, depth, 0.7)
        weights[2] = 0
        return weights

    def affine(self, last):
        layout = self.layout
        gain, shift = self.random.uniform(0.8, 1.2, layout.width), np.zeros(layout.width)
        if layout.norm not in ("rms", "composite"):
            shift = self.random.normal(0, 0.1, layout.width)
        # The ordinary channels come out at about 1, whatever the outlying ones take of the length.
        outlying = layout.outlying_channels
        gain *= np.sqrt(1 + 1.36 * outlying**2 / layout.width)
        if outlying > 0:
            gain[:2] = 0.1 if last else 1
        if not layout.pre_norm:
            gain[:2] = 0
            shift[:2] = outlying * np.array([1, -0.6])
        return gain.astype("f"), shift.astype("f")

    def norm(self, x, last=False):
        gain, shift = self.affine(last)
        return getattr(self, f"{self.layout.norm}_norm")(x, gain, shift)

    def torch_norm(self, x, gain, shift):
        column = (*self.shape(x)[:2], 1)
        mean = self.reduce("MEAN", x, [2], keep=False)
        squares = self.zip("SQUARED_DIFFERENCE", x, self.reshape(mean, *column))
        variance = self.reduce("MEAN", squares, [2], keep=False)
        root = self.map("RSQRT", self.zip("ADD", variance, 1e-12))
        offset = self.reshape(self.zip("SUB", 0.0, self.zip("MUL", root, mean)), *column)
        unit = self.zip("ADD", self.zip("MUL", x, self.reshape(root, *column)), offset)
        return self.zip("ADD", self.zip("MUL", unit, gain), shift)

    def keras_norm(self, x, gain, shift):
        mean = self.reduce("MEAN", x, [2])
        variance = self.reduce("MEAN", self.zip("SQUARED_DIFFERENCE", x, mean), [2])
        factors = self.zip("MUL", self.map("RSQRT", self.zip("ADD", variance, 1e-3)), gain)
        terms = self.zip("SUB", shift, self.zip("MUL", mean, factors))
        return self.zip("ADD", self.zip("MUL", x, factors), terms)

    def onnx_norm(self, x, gain, shift):
        centred = self.zip("SUB", x, self.reduce("MEAN", x, [-1]))
        variance = self.reduce("MEAN", self.zip("POW", centred, 2.0), [-1])
        unit = self.zip("DIV", centred, self.map("SQRT", self.zip("ADD", variance, 1e-5)))
        return self.zip("ADD", self.zip("MUL", unit, gain), shift)

    def moments_norm(self, x, gain, shift):
        """As Flax has it, with the variance as E[x^2] - E[x]^2."""
        share = 1 / self.layout.width
        mean = self.zip("MUL", self.reduce("SUM", x, [2]), share)
        power = self.zip("MUL", self.reduce("SUM", self.zip("MUL", x, x), [2]), share)
        variance = self.zip("SUB", power, self.zip("MUL", mean, mean))
        factors = self.zip("MUL", self.map("RSQRT", self.zip("ADD", variance, 1e-6)), gain)
        return self.zip("ADD", self.zip("MUL", self.zip("SUB", x, mean), factors), shift)

    def rms_norm(self, x, gain, _):
        power = self.reduce("MEAN", self.zip("MUL", x, x), [2])
        unit = self.zip("MUL", x, self.map("RSQRT", self.zip("ADD", power, 0.05)))
        return self.zip("MUL", unit, gain)

    def composite_norm(self, x, gain, shift):
        operands = [x, self.floats(gain)]
        body, outputs = self.region(operands, lambda x, gain: [self.rms_norm(x, gain, shift)])
        options = {"name": "odml.rms_norm", "decomposition_subgraph_index": body}
        return self.op(
            "STABLEHLO_COMPOSITE",
            operands,
            outputs[0],
            composite_attributes=list(flexbuffers.Dumps({})),
            **options,
        )

    def mask_terms(self):
        layout = self.layout
        keys = (layout.batch, 1, 1, layout.tokens)
        if layout.mask == "causal":
            return self.floats(np.triu(np.full((1, 1, layout.tokens, layout.tokens), -np.inf), 1))
        if layout.mask == "arithmetic":
            hidden = self.zip("SUB", 1.0, self.cast(self.reshape(self.bits, *keys)))
            return self.zip("MUL", hidden, -1e9)
        if self.bits is None:
            return None
        flags = self.cast(self.bits, "bool") if layout.mask == "select" else self.bits
        return self.select(self.reshape(flags, *keys), 0.0, -np.inf)

    def attention(self, x, terms):
        layout = self.layout
        depth = layout.width // HEADS

        def heads(rows):
            split = self.reshape(rows, layout.batch, layout.tokens, HEADS, depth)
            return self.transpose(split, 0, 2, 1, 3)

        offsets = self.random.normal(0, layout.key_offset + 0.1, layout.width)
        queries = heads(self.layer(x, self.reader(layout.width, layout.sharpness)))
        keys = heads(self.layer(x, self.reader(layout.width), offsets))
        values = heads(self.layer(x, self.reader(layout.width)))
        scores = self.zip("MUL", self.matmul(queries, keys, adj_y=True), depth**-0.5)
        shares = self.softmax(scores if terms is None else self.zip("ADD", scores, terms))
        mixed = self.transpose(self.matmul(shares, values), 0, 2, 1, 3)
        return self.layer(self.reshape(mixed, *self.shape(x)), self.writer(layout.width))

    def feed_forward(self, x, first):
        layout = self.layout
        neurons = 4 * layout.width
        up, down = self.reader(neurons), self.writer(neurons)
        bias = self.random.normal(0, 0.1, neurons)
        plants = first and layout.massive > 0
        if plants:
            # Neuron 0 fires on the massive token alone, and writes a long row.
            up[0], bias[0] = 0, -4 * layout.massive
            up[0, 2] = 1.2 * layout.massive
            down[:, 0] = 0
            down[5:9, 0] = 0.1 * np.sqrt(layout.width + layout.outlying_channels**2)
        hidden = self.activate(self.layer(x, up, bias))
        if layout.activation == "gated":
            gate, bias = self.reader(neurons), np.zeros(neurons)
            if plants:
                gate[0], bias[0] = 0, 1
            hidden = self.zip("MUL", hidden, self.layer(x, gate, bias))
        return self.layer(hidden, down)

    def activate(self, x):
        if self.layout.activation == "gated":
            return self.zip("MUL", x, self.map("LOGISTIC", x))
        if self.layout.activation != "tanh_gelu":
            return self.map(self.layout.activation.upper(), x)
        inner = self.zip("ADD", x, self.zip("MUL", self.zip("POW", x, 3.0), 0.044715))
        gate = self.zip("ADD", self.map("TANH", self.zip("MUL", inner, 0.7978846)), 1.0)
        return self.zip("MUL", self.zip("MUL", x, 0.5), gate)

    def finish(self, x):
        layout = self.layout
        if layout.head == "tied":
            return self.dense(x, VOCABULARY, w=self.table, bias=None)
        if layout.head == "tokens":
            return self.layer(x, self.reader(16))
        if layout.head == "first":
            return self.layer(self.slice(x, 1, 1, 2), self.reader(16))
        weights = self.cast(self.reshape(self.bits, layout.batch, layout.tokens, 1))
        total = self.reduce("SUM", self.zip("MUL", x, weights), [1], keep=False)
        mean = self.zip("DIV", total, self.reduce("SUM", weights, [1], keep=False))
        return self.dense(mean, 16, w=self.floats(self.reader(16)))


def lone_attention(keys: int) -> Net:
    """Over so many keys that most shares are below half a step of an int8 softmax."""
    n = Net()
    x = n.feed("x", (1, keys, 16), normal())
    queries, keys_, values = (n.dense(x, 16, gain=gain) for gain in (0.3, 1, 1))
    mixed = n.matmul(n.softmax(n.matmul(queries, keys_, adj_y=True)), values)
    return n.out(y=n.dense(mixed, 16, bias=None))
