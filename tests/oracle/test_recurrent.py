"""LSTM, RNN and SVDF in every form. State carries over from sample to sample."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from builder import Spec, const, one_op
from oracle import assert_close, assert_exact, assert_refused

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
RELU, TANH = 1, 4
BATCH, STEPS, DEPTH, CELLS = 2, 5, 19, 18


@dataclass
class Operands:
    """Makes seeded operands of one form: float, dynamic, int8 or int16."""

    form: str = "float"
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    @property
    def integer(self):
        return self.form.startswith("int")

    def floats(self, *shape):
        return const(self.random.normal(0, 0.3, shape).astype(np.float32))

    def weights(self, *shape, dtype="int8"):
        values = self.floats(*shape)
        if self.form == "float":
            return values
        scale = np.abs(values.data).max() / np.iinfo(dtype).max
        return const(np.round(values.data / scale), dtype, scale)

    def bias(self, size, scale):
        values = self.floats(size)
        if not self.integer:
            return values
        dtype = "int64" if self.form == "int16" else "int32"
        return const(np.round(values.data / scale), dtype, scale)

    def data(self, shape, scale=0.02, zero_point=-7, variable=False):
        if self.form == "int16":
            return Spec(shape, "int16", scale / 256, variable=variable)
        if self.form == "int8":
            return Spec(shape, "int8", scale, zero_point, variable=variable)
        return Spec(shape, variable=variable)


def sequence_shape(depth, time_major):
    return (STEPS, BATCH, depth) if time_major else (BATCH, STEPS, depth)


def lstm_weights(make, features, outputs, input_scale=None):
    """Inputs 1 to 17 and the four normalization weights."""
    gates = ["coupled" not in features, True, True, True]
    vector = {"dtype": "int16" if make.integer else "int8"}
    feed = [make.weights(CELLS, DEPTH) if g else None for g in gates]
    recur = [
        (make.floats(CELLS) if "diagonal" in features else make.weights(CELLS, outputs))
        if g
        else None
        for g in gates
    ]
    peep = [
        make.weights(CELLS, **vector) if g and "peephole" in features else None for g in gates[:3]
    ]
    norm = [
        (make.weights(CELLS, **vector) if make.integer else make.floats(CELLS))
        if g and "norm" in features
        else None
        for g in gates
    ]
    bias = [
        make.bias(CELLS, make.integer and (n.scale / 1024 if n else w.scale * input_scale))
        if w
        else None
        for w, n in zip(feed, norm, strict=True)
    ]
    projection = [None, None]
    if "projection" in features:
        matrix = make.weights(outputs, CELLS)
        projection = [matrix, make.bias(outputs, make.integer and matrix.scale * 0.007)]
    return feed + recur + peep + bias + projection, norm


def lstm(form, features="", name=SEQUENCE_LSTM, cell_exponent=-12, **options):
    make = Operands(form)
    outputs = 7 if "narrow" in features else CELLS

    def shape(depth):
        single = name == "LSTM"
        return (BATCH, depth) if single else sequence_shape(depth, options.get("time_major"))

    x = make.data(shape(DEPTH))
    weights, norm = lstm_weights(make, features, outputs, x.scale)
    state = make.data((BATCH, outputs), 0.0075, 5, variable=True)
    cell, intermediates = Spec((BATCH, CELLS), variable=True), []
    if make.integer:
        cell = Spec((BATCH, CELLS), "int16", 2.0**cell_exponent, variable=True)
        hidden = make.data((0,), 0.007, 9) if weights[15] else make.data((0,), 0.0075, 5)
        intermediates = [Spec((0,), "int16", 0.0004 + gate * 1e-5) for gate in range(4)] + [hidden]
    options.setdefault("fused_activation_function", TANH)
    inputs = [x, *weights, state, cell, *norm]
    y = make.data(shape(outputs), 0.0075, 5)
    return one_op(name, inputs, y, intermediates=intermediates, **options)


VARIANTS = [
    ("", {}),
    ("coupled", {"cell_clip": 0.7}),
    ("peephole", {}),
    ("norm", {}),
    ("projection narrow", {"proj_clip": 0.4}),
    ("coupled peephole norm projection", {"cell_clip": 1.5}),
]


@pytest.mark.parametrize("name", [SEQUENCE_LSTM, "LSTM"])
@pytest.mark.parametrize(("features", "options"), VARIANTS)
def test_lstm_variants(name, features, options):
    assert_close(lstm("float", features, name, **options))
    assert_exact(lstm("int8", features, name, **options))
    for asymmetric in (False, True):
        model = lstm("dynamic", features, name, asymmetric_quantize_inputs=asymmetric, **options)
        # A sum in another order can move one value by one step.
        assert_close(model, atol=1e-3)


@pytest.mark.parametrize("form", ["float", "dynamic"])
def test_lstm_with_diagonal_recurrence_or_relu(form):
    assert_close(lstm(form, "diagonal", diagonal_recurrent_tensors=True), atol=1e-4)
    assert_close(lstm(form, time_major=True, fused_activation_function=RELU), atol=1e-4)


@pytest.mark.parametrize("cell_exponent", [-15, -13, -11, -9])
@pytest.mark.parametrize(
    ("form", "backend"), [("int8", "reference"), ("int8", "micro"), ("int16", "micro")]
)
def test_integer_lstm_at_each_cell_scale(form, backend, cell_exponent):
    options = {"time_major": cell_exponent < -12, "cell_clip": 0.9 * (cell_exponent == -11)}
    assert_exact(lstm(form, cell_exponent=cell_exponent, **options), backend=backend)


def test_float_lstm_on_micro():
    assert_close(lstm("float", cell_clip=0.9), backend="micro")


def test_integer_lstm_that_would_compute_nonsense_is_refused():
    assert_refused(lstm("int8", cell_exponent=-8), "power of two")
    assert_refused(lstm("int8", "peephole projection narrow"), "peepholes")


def test_basic_lstm():
    make = Operands()
    state = Spec((BATCH, CELLS))
    inputs = [Spec((BATCH, DEPTH)), state, make.floats(4 * CELLS, DEPTH + CELLS)]
    inputs += [make.floats(4 * CELLS), state]
    outputs = [state, state, Spec((BATCH, DEPTH + CELLS)), Spec((BATCH, 4 * CELLS))]
    assert_close(one_op("LSTM", inputs, outputs, kernel_type=1, fused_activation_function=TANH))


def both_outputs(depth, options):
    if options["merge_outputs"]:
        return [Spec(sequence_shape(2 * depth, options["time_major"]))]
    return [Spec(sequence_shape(depth, options["time_major"]))] * 2


# LiteRT's LSTM reads past its state with merged outputs of a batch that is not time-major.
BIDIRECTIONAL = pytest.mark.parametrize(
    ("aux", "options"),
    [
        (None, {"time_major": False, "merge_outputs": False}),
        ("weighted", {"time_major": True, "merge_outputs": False}),
        ("weighted", {"time_major": False, "merge_outputs": False}),
        ("backward", {"time_major": True, "merge_outputs": True}),
    ],
)
REAL_FORMS = pytest.mark.parametrize(
    ("form", "asymmetric"), [("float", False), ("dynamic", False), ("dynamic", True)]
)


def bidirectional_lstm(form, aux, options):
    make = Operands(form)
    x = Spec(sequence_shape(DEPTH, options["time_major"]))
    inputs = [x, *lstm_weights(make, "peephole", CELLS)[0], *lstm_weights(make, "", CELLS)[0]]
    inputs += [Spec((BATCH, CELLS), variable=True)] * 4 + [x if aux else None]
    inputs += [make.weights(CELLS, DEPTH) if aux == "weighted" else None for _ in range(8)]
    outputs = both_outputs(CELLS, options)
    return one_op(
        "BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, fused_activation_function=TANH, **options
    )


@REAL_FORMS
@BIDIRECTIONAL
def test_bidirectional_lstm(form, asymmetric, aux, options):
    model = bidirectional_lstm(form, aux, options | {"asymmetric_quantize_inputs": asymmetric})
    assert_close(model, atol=1e-5 if form == "float" else 1e-3)


def rnn_operands(make):
    state = Spec((BATCH, CELLS), variable=True)
    return [make.weights(CELLS, DEPTH), make.weights(CELLS, CELLS), make.floats(CELLS), state]


@REAL_FORMS
@pytest.mark.parametrize("time_major", [None, False, True])
def test_rnn(form, asymmetric, time_major):
    options = {"fused_activation_function": TANH, "asymmetric_quantize_inputs": asymmetric}
    name, x, y = "RNN", Spec((BATCH, DEPTH)), Spec((BATCH, CELLS))
    if time_major is not None:
        name, options["time_major"] = "UNIDIRECTIONAL_SEQUENCE_RNN", time_major
        x, y = (Spec(sequence_shape(depth, time_major)) for depth in (DEPTH, CELLS))
    assert_close(one_op(name, [x, *rnn_operands(Operands(form))], y, **options), atol=1e-4)


def bidirectional_rnn(form, aux, options):
    make = Operands(form)
    x = Spec(sequence_shape(DEPTH, options["time_major"]))
    inputs = [x, *rnn_operands(make), *rnn_operands(make), x if aux else None]
    inputs += [make.weights(CELLS, DEPTH) if aux == "weighted" else None for _ in range(2)]
    outputs = both_outputs(CELLS, options)
    return one_op(
        "BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, fused_activation_function=TANH, **options
    )


@REAL_FORMS
@BIDIRECTIONAL
def test_bidirectional_rnn(form, asymmetric, aux, options):
    if form == "dynamic":
        # These are all that LiteRT's dynamic-range kernel gets right.
        aux, options = aux and "weighted", options | {"time_major": False}
    model = bidirectional_rnn(form, aux, options | {"asymmetric_quantize_inputs": asymmetric})
    assert_close(model, atol=1e-4)


def svdf(form, state_type="int16", **options):
    make, units, rank, memory = Operands(form), 27, 2, 3
    time = make.weights(units * rank, memory, dtype=state_type if make.integer else "int8")
    state = Spec((BATCH, units * rank * memory), variable=True)
    if make.integer:
        scale, zero_point = (0.002, 0) if state_type == "int16" else (0.08, 3)
        state = Spec(state.shape, state_type, scale, zero_point, variable=True)
    inputs = [make.data((BATCH, DEPTH)), make.weights(units * rank, DEPTH), time]
    inputs += [make.bias(units, make.integer and state.scale * time.scale), state]
    y = make.data((BATCH, units), 0.02, -128)
    return one_op("SVDF", inputs, y, rank=rank, fused_activation_function=RELU, **options)


@REAL_FORMS
def test_real_svdf(form, asymmetric):
    assert_close(svdf(form, asymmetric_quantize_inputs=asymmetric), atol=1e-4)


def test_integer_svdf():
    assert_exact(svdf("int8"))
    assert_exact(svdf("int8"), backend="micro")
    assert_exact(svdf("int8", "int8"), backend="micro")
    assert_close(svdf("float"), backend="micro")
