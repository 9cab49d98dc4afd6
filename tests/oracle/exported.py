"""A model of Llama's shape in the forms that Google's exporter writes, and an engine for them."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from builder import Spec
from containers import EXECUTOR, MODEL, Section, message, unpack
from net import Net

# The types of states in the executor's settings. Values follow their keys.
GLOBAL_KEYS, LOCAL_KEYS, RECURRENT = 1, 3, 5


@dataclass(frozen=True)
class Form:
    vocabulary: int = 320
    width: int = 64
    hidden: int = 128
    layers: int = 2
    heads: int = 2
    cache_heads: int = 1
    # A decode, and each prefill, for each. The longest is as wide as the model, to mislead.
    capacities: tuple[int, ...] = (64,)
    prefills: tuple[int, ...] = (8,)
    # In a model of its own, with a signature for each call or one for single tokens.
    embedder: str = ""
    per_layer_embedder: bool = False
    # A param_tensor tells a composite operator where to write, and masks are boolean.
    gpu: bool = False
    # The first layer attends to a window, and its cache is a ring. It needs `gpu`.
    window: int = 0
    ring: int = 0
    # The model gives slices, and "aux" does the rest. It needs an embedder.
    split: bool = False
    # Each layer adds the input of the token before, from a state.
    recurrent: bool = False
    # Added to the names of states where they come back, so that only the settings pair them.
    suffix: str = ""

    @property
    def depth(self) -> int:
        return self.width // self.heads


def draw(name: str, rows: int, depth: int) -> Any:
    """Like a trained model's, these weights have outlying channels and a few strong directions."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    values = random.standard_normal((rows, depth), np.float32)
    values += random.standard_normal((rows, 6), "f4") @ random.standard_normal((6, depth), "f4") / 2
    gain = 0.2 if name.startswith(("o", "down")) else 0.3 if name == "table" else 0.5
    values *= np.where(random.random(depth) < 0.06, 4, 1).astype("f4") * np.float32(
        gain / depth**0.5
    )
    return values


class Exporter(Net):
    """`weigh` may give the tensor of a matrix, in place of a constant that is drawn."""

    def __init__(self, form: Form, weigh: Callable[..., int] | None = None) -> None:
        super().__init__()
        self.form, self.weigh = form, weigh
        self.states: dict[str, tuple[int, int]] = {}

    def matrix(self, name: str, rows: int, depth: int) -> int:
        if self.weigh:
            return self.weigh(self, name, rows, depth)
        return self.floats(draw(name, rows, depth))

    def layer(self, x: int, name: str, rows: int) -> Any:
        *leading, depth = self.shape(x)
        operands = [x, self.matrix(name, rows, depth), None]
        return self.op("FULLY_CONNECTED", operands, Spec((*leading, rows)), keep_num_dims=True)

    def norm(self, x: int) -> Any:
        power = self.reduce("MEAN", self.zip("MUL", x, x), [2])
        return self.zip("MUL", x, self.map("RSQRT", self.zip("ADD", power, 1e-5)))

    def look_up(self, tokens: int, name: str = "table") -> Any:
        length, width = self.shape(tokens)[1], self.form.width
        operands = [self.reshape(tokens, length), self.matrix(name, self.form.vocabulary, width)]
        rows = self.op("EMBEDDING_LOOKUP", operands, Spec((length, width)))
        return self.reshape(rows, 1, length, width)

    def rotations(self, positions: int) -> list[int]:
        rates = np.tile(100.0 ** -np.linspace(0, 1, self.form.depth // 2), 2).astype("f4")
        angles = self.zip(
            "MUL", self.cast(self.reshape(positions, *self.shape(positions), 1)), rates
        )
        return [self.map("COS", angles), self.map("SIN", angles)]

    def heads(self, x: int, name: str, count: int, rotations: Any = None) -> Any:
        length, depth = self.shape(x)[1], self.form.depth
        y = self.reshape(self.layer(x, name, count * depth), 1, length, count, depth)
        y = self.transpose(y, 0, 2, 1, 3)
        if rotations is None:
            return y
        low, high = self.slice(y, 3, 0, depth // 2), self.slice(y, 3, depth // 2, depth)
        turned = self.concat([self.zip("MUL", high, -1.0), low])
        cos, sin = rotations
        return self.zip("ADD", self.zip("MUL", y, cos), self.zip("MUL", turned, sin))

    def attend(self, q: int, k: int, v: int, mask: int | None) -> Any:
        _, heads, length, depth = self.shape(q)
        group = heads // self.shape(k)[1]
        q = self.reshape(
            self.zip("MUL", q, 2 * depth**-0.5), 1, heads // group, group * length, depth
        )
        scores = self.matmul(q, k, adj_y=True)
        if mask is not None:
            mask = self.concat([mask] * group, 2)
            scores = (
                self.select(mask, scores, -1e4) if self.form.gpu else self.zip("ADD", scores, mask)
            )
        mixed = self.reshape(
            self.matmul(self.softmax(scores), v, adj_y=True), 1, heads, length, depth
        )
        return self.reshape(self.transpose(mixed, 0, 2, 1, 3), 1, length, heads * depth)

    def write(self, cache: int, rows: int, axis: int, start: int) -> Any:
        def body(cache: int, rows: int, start: int) -> Any:
            place = self.concat([start if i == axis else self.operand([0]) for i in range(4)])
            return self.op("DYNAMIC_UPDATE_SLICE", [cache, rows, place], self.like(cache))

        operands = [cache, rows, start]
        return (
            self.composite("test.cache_update", operands, body)
            if self.form.gpu
            else body(*operands)
        )

    def cache(self, layer: int, axis: int, slots: int, kind: int = GLOBAL_KEYS) -> tuple[str, int]:
        """Keys have their positions along axis 2, and values along axis 3."""
        name, shape = (
            f"kv_cache_{'kv'[axis - 2]}_{layer}",
            [1, self.form.cache_heads, self.form.depth],
        )
        self.states[name] = kind + axis - 2, axis
        return name, self.feed(name, (*shape[:axis], slots, *shape[axis:]))

    def give(self, name: str, tensor: int) -> None:
        self.out(**{f"{name}:new": tensor})

    def close(self, key: str) -> None:
        self.signature(key)
        for output in self.model.signatureDefs[-1].outputs:
            output.name = output.name.removesuffix(":new")
        self.subgraph()

    def finish(self) -> bytes:
        self.model.subgraphs.pop()
        return (self if self.weigh else self.share_buffers()).build()

    def feed_forward(self, x: int, i: int) -> Any:
        normed, hidden = self.norm(x), self.form.hidden
        gate = self.layer(normed, f"gate{i}", hidden)
        gate = self.zip("MUL", gate, self.map("LOGISTIC", gate))
        mixed = self.zip("MUL", gate, self.layer(normed, f"up{i}", hidden))
        return self.zip("ADD", x, self.layer(mixed, f"down{i}", self.form.width))

    def call(self, key: str, length: int, capacity: int, crosses: int = 0) -> None:
        f, mask_type = self.form, "bool" if self.form.gpu else "float32"
        if f.embedder:
            x = self.feed("embeddings", (1, length, f.width))
        else:
            x = self.look_up(self.feed("tokens", (1, length), dtype="int32"))
        extra = self.feed("per_layer_embeddings", self.shape(x)) if f.per_layer_embedder else None
        if f.split:
            rotations = [self.feed(f"pos_emb_{part}", (length, f.depth)) for part in ("cos", "sin")]
            mask = self.feed("mask_global", (1, 1, length, capacity + length))
        else:
            positions = self.feed("input_pos", (length,), dtype="int32")
            rotations, start = self.rotations(positions), self.slice(positions, 0, 0, 1)
            mask = self.feed("mask", (1, 1, length, capacity), dtype=mask_type)
        if f.gpu:
            bounds = self.reshape(self.feed("param_tensor", (1, 1, 1, 7), dtype="int32"), 7)
            first, end, again = (self.slice(bounds, 0, i, i + 1) for i in range(3))
            start = self.zip(
                "ADD", first, self.zip("SUB", self.zip("SUB", end, first), np.int32(length))
            )
            start = self.zip("ADD", start, self.zip("SUB", again, end))
        for i in range(f.layers):
            x = x if extra is None else self.zip("ADD", x, extra)
            if f.recurrent:
                self.states[name := f"kv_cache_c_{i}"] = RECURRENT, 0
                both = self.concat([self.feed(name, (1, 1, f.width)), x], 1)
                self.give(name + f.suffix, self.slice(both, 1, length, length + 1))
                x = self.zip("ADD", x, self.slice(both, 1, 0, length))
            normed, local = self.norm(x), f.ring and i == 0
            k = self.heads(normed, f"k{i}", f.cache_heads, rotations)
            v = self.transpose(self.heads(normed, f"v{i}", f.cache_heads), 0, 1, 3, 2)
            seen, own_mask, appends = [], mask, f.split or (local and length > 1)
            if local:
                shape = (1, 1, length, f.ring + length * appends)
                own_mask = self.feed("local_mask", shape, dtype=mask_type)
            for axis, rows in [(2, k), (3, v)]:
                name, cache = self.cache(i, axis, *((f.ring, LOCAL_KEYS) if local else (capacity,)))
                if f.split:
                    self.give(name.replace("cache", "slice"), rows)
                else:
                    slot = self.zip("FLOOR_MOD", start, np.int32(f.ring)) if local else start
                    self.give(name + f.suffix, written := self.write(cache, rows, axis, slot))
                seen.append(self.concat([cache, rows], axis) if appends else written)
            if i == f.layers - 1 and length > 1:
                return self.close(key)
            mixed = self.attend(self.heads(normed, f"q{i}", f.heads, rotations), *seen, own_mask)
            x = self.zip("ADD", x, self.layer(mixed, f"o{i}", f.width))
            if crosses:
                x = self.cross(x, self.feed(f"encoded_{i}", (1, crosses, f.width)), i)
            x = self.feed_forward(x, i)
        self.give("logits", self.layer(self.norm(x), "table", f.vocabulary))
        return self.close(key)

    def cross(self, x: int, encoded: int, i: int) -> Any:
        k, v = (self.heads(encoded, f"cross_{part}{i}", self.form.heads) for part in "kv")
        q = self.heads(self.norm(x), f"cross_q{i}", self.form.heads)
        mixed = self.attend(q, k, self.transpose(v, 0, 1, 3, 2), None)
        return self.zip("ADD", x, self.layer(mixed, f"cross_o{i}", self.form.width))

    def helpers(self, start: str, end: str, length: int, capacity: int) -> None:
        rotations = self.rotations(self.feed("input_pos", (length,), dtype="int32"))
        for part, tensor in zip(("cos", "sin"), rotations, strict=True):
            self.give(f"pos_emb_{part}", tensor)
        self.close(f"{start}_rope{end}")
        past = self.zip(
            "LESS", np.arange(capacity, dtype="i4"), self.feed("time_step", (), dtype="int32")
        )
        past = self.select(past, np.zeros((1, 1, length, capacity), "f4"), -100.0)
        own = np.where(np.tri(length), 0, -100).astype("f4")[None, None]
        own = self.select(self.feed("valid_mask", (1, length), dtype="bool"), own, -100.0)
        self.give("mask_global", self.concat([past, own]))
        self.close(f"{start}_mask{end}")
        first = self.slice(self.feed("input_pos", (length,), dtype="int32"), 0, 0, 1)
        for layer, axis in np.ndindex(self.form.layers, 2):
            name, cache = self.cache(layer, axis + 2, capacity)
            shape = [length if i == axis + 2 else n for i, n in enumerate(self.shape(cache))]
            rows = self.feed(name.replace("cache", "slice"), shape)
            self.give(name, self.write(cache, rows, axis + 2, first))
        self.close(f"{start}_cache_update{end}")


def export(form: Form, weigh: Callable[..., int] | None = None) -> list[Section]:
    main, aux = Exporter(form, weigh), Exporter(form)
    calls = [*(("prefill", f"_{n}", n) for n in form.prefills), ("decode", "", 1)]
    for capacity in form.capacities:
        for start, end, length in calls:
            end += f"_cache_{capacity}" * (len(form.capacities) > 1)
            main.call(start + end, length, capacity)
            if form.split:
                aux.helpers(start, end, length, capacity)
    states = [
        (2, message(*enumerate([name, name + form.suffix] * 2, 1), (6, kind), (7, axis)))
        for name, (kind, axis) in main.states.items()
    ]
    settings = message((1, message(*states, (3, message((3, form.window))))))
    sections = [(EXECUTOR, "", settings), (MODEL, "prefill_decode", main.finish())]
    for role in ["embedder"] * bool(form.embedder) + [
        "per_layer_embedder"
    ] * form.per_layer_embedder:
        embedder = Exporter(form)
        for start, end, length in calls[-1:] if form.embedder == "single" else calls:
            tokens = embedder.feed("token_ids", (1, length), dtype="int32")
            embedder.give(
                "embeddings", embedder.look_up(tokens, "table" if role == "embedder" else role)
            )
            embedder.close(f"{start}_{role}{end}")
        sections.append((MODEL, role, embedder.finish()))
    return [*sections, (MODEL, "aux", aux.finish())] if form.split else sections


def decode(file: bytes, form: Form, sequences: Any, **given: Any) -> Any:
    """The logits of each token from LiteRT, with states that are copied byte by byte."""
    models = {role: content for kind, role, content in unpack(file) if kind == MODEL}
    interpreters = {role: Interpreter(model_content=content) for role, content in models.items()}

    def run(role: str, start: str, values: dict[str, Any]) -> Any:
        keys = [key for key in interpreters[role].get_signature_list() if key.startswith(start)]
        runner = interpreters[role].get_signature_runner(max(keys))
        return runner(
            **{
                name: values.setdefault(name, np.zeros(wanted["shape"], wanted["dtype"]))
                for name, wanted in runner.get_input_details().items()
            }
        )

    def mask(visible: Any) -> Any:
        return (visible if form.gpu else np.where(visible, 0, -1e30).astype("f4"))[None, None, None]

    logits = []
    for sequence in sequences:
        values, in_ring = dict(given), np.full(form.ring or 1, -1000)
        for at, token in enumerate(sequence):
            in_ring[at % len(in_ring)] = at
            values |= dict.fromkeys(["tokens", "token_ids"], np.int32([[token]])) | {
                "input_pos": np.int32([at]),
                "time_step": np.array(at, "i4"),
                "valid_mask": np.array([[True]]),
                "param_tensor": np.int32([[[[at, at + 1, at + 1, 0, 0, 0, 0]]]]),
                "mask": mask(np.arange(max(form.capacities)) <= at),
                "local_mask": mask(in_ring > at - form.window),
            }
            for role in {"embedder", "per_layer_embedder"} & set(models):
                values[role.replace("embedder", "embeddings")] = run(role, "decode", values)[
                    "embeddings"
                ]
            steps = [("aux", "decode_rope"), ("aux", "decode_mask"), ("prefill_decode", "decode")]
            for role, start in [*steps, ("aux", "decode_cache_update")]:
                results = run(role, start, values) if role in models else {}
                values |= {name.removesuffix(form.suffix): value for name, value in results.items()}
            logits.append(values["logits"].ravel())
    return np.reshape(logits, (len(sequences), -1, form.vocabulary))
