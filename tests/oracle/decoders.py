"""A tiny language model, in the form without a cache and in the one that LiteRT ships."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from builder import Spec
from net import Net, integers
from oracle import RESOLVERS, isolated

VOCABULARY, WIDTH, HIDDEN, LAYERS, CAPACITY = 192, 64, 128, 2, 32
CACHES = [f"kv_cache_{part}_{layer}" for layer in range(LAYERS) for part in "kv"]


def draw_weights():
    """Like a trained model's, they have outlying channels, and give correlated activations."""
    random = np.random.default_rng(3)

    def matrix(rows, depth, gain=1.0):
        low_rank = random.normal(size=(rows, 6)) @ random.normal(size=(6, depth)) / 2
        columns = np.where(random.random(depth) < 0.06, 4, 1)
        return (gain * (low_rank + random.normal(size=(rows, depth))) * columns / depth**0.5) / 2

    weights = {"table": matrix(VOCABULARY, WIDTH, 2), "places": matrix(CAPACITY, WIDTH)}
    for i in range(LAYERS):
        weights |= {f"{name}{i}": matrix(WIDTH, WIDTH) for name in "qkvo"}
        weights |= {f"up{i}": matrix(HIDDEN, WIDTH), f"down{i}": matrix(WIDTH, HIDDEN)}
    return weights | {f"gain{i}": random.uniform(0.5, 1.5, WIDTH) for i in range(2 * LAYERS + 1)}


WEIGHTS = draw_weights()
CAUSAL = np.where(np.tri(CAPACITY), 0, -np.inf)


class Decoder(Net):
    def __init__(self, composites=False, gathers=False):
        super().__init__()
        self.composites, self.gathers = composites, gathers

    def constant(self, name):
        return self.named(self.floats(WEIGHTS[name]), name)

    def layer(self, x, name):
        y = self.dense(x, len(WEIGHTS[name]), w=self.constant(name), bias=None)
        return self.named(y, f"{name}_out")

    def composite(self, name, arguments, body):
        return super().composite(name, arguments, body) if self.composites else body(*arguments)

    def norm(self, x, index):
        def body(x, gain):
            power = self.reduce("MEAN", self.zip("MUL", x, x), [2])
            unit = self.zip("MUL", x, self.map("RSQRT", self.zip("ADD", power, 1e-5)))
            return self.zip("MUL", unit, gain)

        return self.composite("test.norm", [x, self.constant(f"gain{index}")], body)

    def attend(self, *operands):
        def body(q, k, v, mask):
            scores = self.zip("MUL", self.matmul(q, k, adj_y=True), WIDTH**-0.5)
            return self.matmul(self.softmax(self.zip("ADD", scores, mask)), v)

        return self.composite("test.attention", list(operands), body)

    def embed(self, tokens, places):
        length, table = self.shape(tokens)[1], self.constant("table")
        if self.gathers:
            return self.zip("ADD", self.gather(table, tokens), places)
        rows = self.op(
            "EMBEDDING_LOOKUP", [self.reshape(tokens, length), table], Spec((length, WIDTH))
        )
        return self.zip("ADD", self.reshape(rows, 1, length, WIDTH), places)

    def blocks(self, x, mask, remember=lambda name, rows: rows, logits=True):
        """Like a real prefill, a model without logits ends at its last cache."""
        for i in range(LAYERS):
            normed = self.norm(x, 2 * i)
            k, v = (remember(f"kv_cache_{p}_{i}", self.layer(normed, f"{p}{i}")) for p in "kv")
            if i == LAYERS - 1 and not logits:
                return self
            mixed = self.attend(self.layer(normed, f"q{i}"), k, v, mask)
            x = self.zip("ADD", x, self.layer(mixed, f"o{i}"))
            hidden = self.map("GELU", self.layer(self.norm(x, 2 * i + 1), f"up{i}"))
            x = self.zip("ADD", x, self.layer(hidden, f"down{i}"))
        return self.out(logits=self.layer(self.norm(x, 2 * LAYERS), "table"))

    def step(self, key, length, takes_mask):
        tokens = self.feed("tokens", (1, length), dtype="int32")
        positions = self.feed("input_pos", (length,), dtype="int32")
        caches = {name: self.feed(name, (1, CAPACITY, WIDTH)) for name in CACHES}
        if takes_mask:
            mask = self.feed("mask", (1, length, CAPACITY))
        else:
            mask = self.gather(self.floats(CAUSAL), positions)
        zero = self.operand([0])
        start = self.concat([zero, self.slice(positions, 0, 0, 1), zero])

        def remember(name, rows):
            cache = self.op(
                "DYNAMIC_UPDATE_SLICE", [caches[name], rows, start], self.like(caches[name])
            )
            self.out(**{f"{name}:new": cache})
            return cache

        x = self.embed(tokens, self.gather(self.constant("places"), positions))
        self.blocks(x, mask, remember, logits=key == "decode").signature(key)
        for output in self.model.signatureDefs[-1].outputs:
            output.name = output.name.removesuffix(":new")


def without_cache(length=16, **form):
    n = Decoder(**form)
    tokens = n.feed("tokens", (1, length), integers(0, VOCABULARY), "int32")
    x = n.embed(tokens, n.floats(WEIGHTS["places"][:length]))
    return n.blocks(x, n.floats(CAUSAL[:length, :length])).signature().share_buffers()


def with_cache(prefills=(16,), takes_mask=False, **form):
    n = Decoder(**form)
    for length in prefills:
        n.step(f"prefill_{length}", length, takes_mask)
        n.subgraph()
    n.step("decode", 1, takes_mask)
    return n.share_buffers()


def sequences(count, length=16, seed=1):
    return np.random.default_rng(seed).integers(0, VOCABULARY, (count, 1, length), np.int32)


def decode(model, tokens, backend="xnnpack", prompt=0):
    """The logits of each token after the prompt, as an application gets them from LiteRT."""

    def run():
        interpreter = Interpreter(
            model_content=model, experimental_op_resolver_type=RESOLVERS[backend]
        )

        def call(key, sequence, start, end, caches):
            runner = interpreter.get_signature_runner(key)
            inputs = {
                "tokens": sequence[:, start:end],
                "input_pos": np.arange(start, end, dtype="i4"),
            }
            if "mask" in runner.get_input_details():
                inputs["mask"] = np.float32(CAUSAL[None, start:end])
            return runner(**inputs, **caches)

        logits = []
        for sequence in tokens:
            state = {name: np.zeros((1, CAPACITY, WIDTH), np.float32) for name in CACHES}
            if prompt:
                state = call(f"prefill_{prompt}", sequence, 0, prompt, state)
            for position in range(prompt, sequence.shape[1]):
                state = call("decode", sequence, position, position + 1, state)
                logits.append(state.pop("logits").ravel())
        return np.stack(logits)

    return isolated(run)


def divergence(want, got):
    """The mean KL divergence between rows of logits."""
    p, q = (np.reshape(z, (-1, VOCABULARY)).astype(np.float64) for z in (want, got))
    p, q = (z - np.log(np.exp(z).sum(1, keepdims=True)) for z in (p, q))
    return float((np.exp(p) * (p - q)).sum(1).mean())
