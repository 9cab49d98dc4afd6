"""Seeded graphs over texts and series, with attention, masks, norms and pooling."""

import numpy as np

from builder import Spec
from net import integers, normal
from random_graphs import RandomSteps


class RandomSequenceGraph(RandomSteps):
    """Every step takes a tensor of [batch, tokens, width] and gives another."""

    def __init__(self, seed, steps=4):
        super().__init__(seed)
        self.texts, self.width = (1, self.pick(5, 12, 20)), self.pick(8, 16)
        if self.pick(True, False):
            ids = self.feed("ids", self.texts, integers(0, 50), "int32")
            x = self.gather(self.weights(50, self.width, deviation=1), ids)
        else:
            x = self.dense(self.feed("x", (*self.texts, 3), normal()), self.width)
        self.bits = self.terms = None
        self.made = [x]
        self.take_steps(steps)
        self.out(y=self.dense(self.pick(*self.kinds("end_"))(self.made[-1]), 4))

    def mask_bits(self):
        def lengths(random, shape):
            return np.arange(shape[-1]) < random.integers(1, shape[-1] + 1, (*shape[:-1], 1))

        if self.bits is None:
            self.bits = self.feed("mask", self.texts, lengths, self.pick("int32", "float32"))
        return self.bits

    def mask(self, axis):
        bits = self.mask_bits()
        real = bits if self.like(bits).dtype == "float32" else self.cast(bits)
        return self.op("EXPAND_DIMS", [real, np.int32(axis)], Spec(np.insert(self.texts, axis, 1)))

    def masked(self, scores):
        if self.pick(True, True, False):
            if self.terms is None:
                hidden = self.zip("SUB", 1.0, self.mask(1))
                self.terms = self.zip("MUL", hidden, self.pick(-1e4, -1e9))
            return self.zip("ADD", scores, self.terms)
        return self.select(self.zip("GREATER", self.mask(1), 0.5), scores, -1e9)

    def step_attention(self, x):
        keys = self.pick(x, self.pick(*self.made))
        scores = self.matmul(self.dense(x, self.width), self.dense(keys, self.width), adj_y=True)
        scores = self.zip("MUL", scores, self.pick(1, 1, 1, 0.05, 30) / self.width**0.5)
        causal = np.triu(np.full((self.texts[1],) * 2, -1e9, "f"), 1)
        scores = self.pick(
            self.masked, self.masked, lambda s: s, lambda s: self.zip("ADD", s, causal)
        )(scores)
        mixed = self.matmul(self.softmax(scores), self.dense(keys, self.width, self.pick(0, 0, 1)))
        return self.zip("ADD", x, self.dense(mixed, self.width, gain=0.3))

    def step_norm(self, x):
        rows = self.pick(x, self.zip("SUB", x, self.reduce("MEAN", x, [2])))
        squares = self.reduce("MEAN", self.zip("MUL", rows, rows), [2])
        unit = self.zip("MUL", rows, self.map("RSQRT", self.zip("ADD", squares, 1e-5)))
        return self.zip("MUL", unit, self.random.uniform(0.5, 1.5, self.width).astype("f"))

    def step_feed_forward(self, x):
        hidden = self.map(self.pick("RELU", "GELU", "HARD_SWISH"), self.dense(x, 2 * self.width))
        return self.zip("ADD", x, self.dense(hidden, self.width))

    def step_positions(self, x):
        return self.zip("ADD", x, self.weights(*self.shape(x)[1:]))

    def step_convolution(self, x):
        image = self.op("EXPAND_DIMS", [x, np.int32(1)], Spec(np.insert(self.shape(x), 1, 1)))
        rows = self.conv(image, self.width, 3)
        return self.op("SQUEEZE", [rows], self.like(x), squeeze_dims=[1])

    def step_linear_attention(self, x):
        keys = self.map("LOGISTIC", self.dense(x, self.width))
        summary = self.matmul(keys, self.dense(x, self.width), adj_x=True)
        return self.zip("MUL", self.matmul(x, summary), 0.1)

    def end_tokens(self, x):
        return x

    def end_first_token(self, x):
        return self.op("GATHER", [x, np.int32(0)], Spec((1, self.width)), axis=1)

    def end_reduction(self, x):
        return self.reduce(self.pick("MEAN", "SUM", "REDUCE_MAX"), x, [1], keep=False)

    def end_masked_mean(self, x):
        weights = self.mask(2)
        total = self.reduce("SUM", self.zip("MUL", x, weights), [1], keep=False)
        return self.zip("DIV", total, self.reduce("SUM", weights, [1], keep=False))
