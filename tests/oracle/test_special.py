"""The custom operators and the rarer builtin ones."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

from builder import Builder, Spec, const, one_op, op_names
from oracle import assert_close, assert_exact, assert_refused, quantize, random_values, run_ours

SAME, VALID = 0, 1


def floats(*shape):
    return random_values(shape, np.float32, 7)


def unit_values(*shape):
    return np.random.default_rng(3).random(shape, np.float32)


def conv_3d_options(padding, strides, dilations):
    options = {"padding": padding, "fused_activation_function": 3}
    for axis, stride, dilation in zip("dhw", strides, dilations, strict=True):
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    return options


@pytest.mark.parametrize(
    ("padding", "strides", "dilations", "narrow"),
    [
        (SAME, (2, 1, 3), (1, 1, 1), (3, 6, 3)),
        (VALID, (1, 2, 2), (1, 1, 1), (4, 2, 3)),
        (SAME, (1, 1, 1), (2, 1, 3), (5, 6, 7)),
        (VALID, (1, 1, 1), (3, 2, 1), (2, 2, 6)),
    ],
)
def test_conv_3d_and_its_transpose(padding, strides, dilations, narrow):
    options = conv_3d_options(padding, strides, dilations)
    wide, narrow, weights = Spec((2, 5, 6, 7, 3)), Spec((2, *narrow, 11)), floats(2, 3, 2, 3, 11)
    assert_close(one_op("CONV_3D", [wide, weights, floats(11)], narrow, **options))
    inputs = [list(wide.shape), weights, narrow, floats(3)]
    assert_close(one_op("CONV_3D_TRANSPOSE", inputs, wide, **options))


@pytest.mark.parametrize(
    ("padding", "window", "size"), [(SAME, 2, (8, 10)), (SAME, 3, (7, 10)), (VALID, 3, (9, 11))]
)
def test_mediapipe_transposed_convolution(padding, window, size):
    inputs = [Spec((1, 4, 5, 3)), floats(2, window, window, 3), floats(2)]
    options = struct.pack("<3i", padding + 1, 2, 2)
    model = one_op(
        "Convolution2DTransposeBias", inputs, Spec((1, *size, 2)), custom_options=options
    )
    assert_close(model, backend="xnnpack")


def spectrogram(b, wave, window, stride, squared):
    options = {"window_size": window, "stride": stride, "magnitude_squared": squared}
    return b.op(
        "AudioSpectrogram", [wave], Spec(()), custom_options=bytes(flexbuffers.Dumps(options))
    )


@pytest.mark.parametrize(
    ("window", "stride", "squared"),
    [(320, 160, True), (64, 100, False), (2, 1, True), (999, 7, False)],
)
def test_audio_spectrogram(window, stride, squared):
    b = Builder()
    model = b.output(spectrogram(b, Spec((1000, 2)), window, stride, squared)).build()
    assert_close(model, rtol=1e-4, atol=1e-4)


def mfcc(lowest=20.0, highest=4000.0, bands=40, coefficients=13):
    options = {"lower_frequency_limit": lowest, "upper_frequency_limit": highest}
    options |= {"filterbank_channel_count": bands, "dct_coefficient_count": coefficients}
    b = Builder()
    inputs = [spectrogram(b, Spec((1000, 2)), 320, 160, True), Spec((1,), "int32")]
    return b.output(
        b.op("Mfcc", inputs, Spec(()), custom_options=bytes(flexbuffers.Dumps(options)))
    ).build()


@pytest.mark.parametrize(
    "changes",
    [{}, {"lowest": 0.0, "bands": 120}, {"lowest": 300.9, "highest": 3400.9, "bands": 13}],
)
def test_mfcc_at_several_rates_and_in_silence(changes):
    waves = floats(4, 1000, 2) * np.float32([1, 0.01, 100, 0])[:, None, None]
    rates = [[16000], [8000], [44100], [16000]]
    assert_close(mfcc(**changes), [waves, rates], rtol=1e-4, atol=1e-4)


def test_mfcc_refuses_what_its_rate_cannot_hold():
    assert_refused(mfcc(), "above half of the sample rate 4000", [None, [[4000]]])
    assert_refused(mfcc(), "not positive", [None, [[0]]])


def pool_options(padding, window, strides):
    return struct.pack("<6i", padding + 1, *strides[::-1], *window[::-1], 0) + bytes(16)


@pytest.mark.parametrize("window", [(2, 2), (3, 2), (4, 3)])
def test_unpooling_puts_maxima_back_as_xnnpack_does_even_with_ties(window):
    b = Builder()
    wide, narrow = Spec((1, 12, 6, 5)), Spec((1, 12 // window[0], 6 // window[1], 5))
    options = pool_options(VALID, window, window)
    pooled = b.op("MaxPoolingWithArgmax2D", [wide], [narrow, narrow], custom_options=options)
    model = b.output(b.op("MaxUnpooling2D", pooled, wide, custom_options=options)).build()
    assert_exact(model, [np.rint(floats(3, *wide.shape))], backend="xnnpack")


def test_pooling_with_argmax_over_padded_windows_that_overlap():
    narrow, options = Spec((2, 3, 4, 3)), pool_options(SAME, (3, 3), (2, 2))
    model = one_op(
        "MaxPoolingWithArgmax2D", [Spec((2, 5, 8, 3))], [narrow, narrow], custom_options=options
    )
    x = floats(2, 5, 8, 3)
    padded = np.pad(x, [(0, 0), (1, 1), (0, 1), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    maxima, places = run_ours(model, [x[None]]).values()
    np.testing.assert_array_equal(maxima[0], windows.max((-2, -1)))
    np.testing.assert_array_equal(places[0], windows.reshape(2, 3, 4, 3, 9).argmax(-1))


def test_unpooling_refuses_a_place_outside_its_window():
    narrow, options = Spec((1, 1, 1, 1)), pool_options(VALID, (2, 2), (2, 2))
    model = one_op("MaxUnpooling2D", [narrow, narrow], Spec((1, 2, 2, 1)), custom_options=options)
    assert_refused(model, "outside its window", [None, np.full((1, 1, 1, 1, 1), 4)])


def detection(boxes=40, columns=4, **changes):
    options = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.2, "detections_per_class": 3}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0} | changes
    places = options["max_detections"] * options["max_classes_per_detection"]
    return one_op(
        "TFLite_Detection_PostProcess",
        [Spec((1, boxes, 6)), Spec((1, boxes, columns)), unit_values(boxes, 4)],
        [Spec((1, places, 4)), Spec((1, places)), Spec((1, places)), Spec((1,))],
        custom_options=bytes(flexbuffers.Dumps(options)),
    )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"max_classes_per_detection": 2, "columns": 3},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "nms_score_threshold": 2.0},
    ],
)
def test_detection_post_process(changes):
    assert_exact(detection(**changes), backend="optimized")


@pytest.mark.parametrize("backend", ["optimized", "micro"])
@pytest.mark.parametrize("regular", [False, True])
def test_detection_breaks_the_ties_of_quantized_scores_as_the_runtimes_do(regular, backend):
    scores = np.round(unit_values(3, 1, 40, 4) * 8) / 8
    assert_close(detection(use_regular_nms=regular), [None, scores], backend)


def test_detection_with_too_few_score_columns_is_refused():
    assert_refused(detection(columns=2), "do not fit")


@pytest.mark.parametrize("sigma", [None, 0.0, 0.4])
@pytest.mark.parametrize("most", [5, 40])
def test_non_max_suppression(sigma, most):
    inputs = [Spec((30, 4)), Spec((30,)), const(most), const(0.3), const(0.1)]
    outputs = [Spec((most,), "int32"), Spec((), "int32")]
    if sigma is not None:
        inputs.append(const(sigma))
        outputs.insert(1, Spec((most,)))
    assert_close(one_op(f"NON_MAX_SUPPRESSION_V{len(inputs) - 1}", inputs, outputs))


def test_local_response_normalization():
    # The reference kernel's window is one element short.
    x = Spec((2, 3, 2, 13))
    options = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
    assert_close(one_op("LOCAL_RESPONSE_NORMALIZATION", [x], x, **options), backend="optimized")


@pytest.mark.parametrize("lengths", [(4, 16), (8, 8), (1, 32), (2, 2)])
@pytest.mark.parametrize("part", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_spectrum(lengths, part):
    builder, shape = Builder(), (2, lengths[0], lengths[1] // 2 + 1)
    spectrum = builder.op("RFFT2D", [Spec((2, 5, 12)), list(lengths)], Spec(shape, "complex64"))
    assert_close(builder.output(builder.op(part, [spectrum], Spec(shape))).build())


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_segments(dtype):
    model = one_op("SEGMENT_SUM", [Spec((5, 3), dtype), [0, 0, 1, 2, 2]], Spec((3, 3), dtype))
    assert_exact(model, backend="optimized")
    for kind in ("SUM", "PROD", "MIN", "MAX"):
        inputs = [Spec((2, 3, 4), dtype), [[3, 0, -1], [3, 1, 0]], const(5)]
        assert_exact(one_op(f"UNSORTED_SEGMENT_{kind}", inputs, Spec((5, 4), dtype)))


def test_segment_id_past_the_count_is_refused():
    model = one_op("UNSORTED_SEGMENT_SUM", [Spec((2,)), [0, 2], const(2)], Spec((2,)))
    assert_refused(model, "got the id 2")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_bucketize(dtype):
    model = one_op("BUCKETIZE", [Spec((5,), dtype)], Spec((5,), "int32"), boundaries=[-1, 0.5, 3])
    assert_exact(model, [[[-2, -1, 0, 3, 4]]])


def test_hashtable_lookup():
    inputs = [Spec((4,), "int32"), [-5, 2, 9], floats(3, 2)]
    model = one_op("HASHTABLE_LOOKUP", inputs, [Spec((4, 2)), Spec((4,), "uint8")])
    assert_exact(model, [[[9, 3, -5, 10]]])


@pytest.mark.parametrize("combiner", [0, 1, 2])
def test_embedding_lookup_sparse(combiner):
    indices = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [2, 0, 3]]
    inputs = [[1, 3, 0, 1], indices, [3, 2, 4], Spec((4,)), floats(4, 2, 3)]
    assert_close(one_op("EMBEDDING_LOOKUP_SPARSE", inputs, Spec((3, 2, 2, 3)), combiner=combiner))


@pytest.mark.parametrize(("kind", "size", "weights"), [(1, 3, []), (2, 12, [Spec((5,))])])
def test_lsh_projection(kind, size, weights):
    inputs = [floats(3, 4), Spec((5, 2), "int32"), *weights]
    model = one_op("LSH_PROJECTION", inputs, Spec((size,), "int32"), type=kind)
    try:
        assert_exact(model)
        # Seeds in float16 would give other hashes.
        assert op_names(quantize(model, flags=["--mode", "float16"])) == ["LSH_PROJECTION"]
    except AssertionError as error:
        if "lacks FarmHash" in str(error):
            pytest.skip("built without FarmHash")
        raise


@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def test_seeded_random_floats(name):
    model = one_op(name, [Spec((2,), "int32")], Spec((3, 6)), table="Random", seed=-4, seed2=9)
    assert_close(model, [[[3, 6]] * 3])


def test_unseeded_nodes_differ_from_each_other_but_not_between_runs():
    builder = Builder()
    shape = builder.input(Spec((1,), "int32"))
    builder.output(*(builder.op("RANDOM_UNIFORM", [shape], Spec((8,))) for _ in range(2)))
    first, second = run_ours(builder.build(), [[[8]]]).values()
    assert (first != second).all()
    np.testing.assert_array_equal(first, next(iter(run_ours(builder.build(), [[[8]]]).values())))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_multinomial(dtype):
    inputs, y = [Spec((3, 6)), const(7)], Spec((3, 7), dtype)
    assert_exact(one_op("MULTINOMIAL", inputs, y, table="Random", seed=11, seed2=2**40 + 3))


@pytest.mark.parametrize(("algorithm", "words"), [(0, 2), (1, 3), (2, 2)])
@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_rng_bit_generator(algorithm, words, dtype):
    state = Spec((words,), "uint64")
    outputs = [state, Spec((3, 3), dtype)]
    model = one_op("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=algorithm)
    assert_exact(model, [np.array([[2**63 + 5, 2**32 - 2, 2**40 + 1][:words]], np.uint64)])


def test_stablehlo_pad():
    options = {"edge_padding_low": [1, -1, 0], "edge_padding_high": [2, 1, -2]}
    inputs = [Spec((2, 3, 4)), const(0.5)]
    model = one_op("STABLEHLO_PAD", inputs, Spec((6, 7, 2)), interior_padding=[1, 2, 0], **options)
    assert_exact(model)


def with_body(name, inputs, output, body, **options):
    """The operator's body is subgraph 1: one binary operator, or its second argument."""
    builder, scalar = Builder(), output.like(())
    builder.output(builder.op(name, inputs, output, **options)).subgraph()
    arguments = [builder.input(scalar), builder.input(scalar)]
    return builder.output(builder.op(body, arguments, scalar) if body else arguments[1]).build()


@pytest.mark.parametrize(
    ("body", "dtype", "start"),
    [
        ("ADD", "float32", 0.25),
        ("STABLEHLO_MAXIMUM", "int32", -50),
        ("MUL", "float32", 1),
        ("MINIMUM", "int8", 100),
        ("LOGICAL_OR", "bool", False),
    ],
)
def test_stablehlo_reduce_window(body, dtype, start):
    options = {"window_dimensions": [2, 3], "window_strides": [2, 1], "padding": [1, 2, -1, 1]}
    options |= {"base_dilations": [2, 1], "window_dilations": [1, 2], "body_subgraph_index": 1}
    inputs, y = [Spec((4, 7), dtype), const(start, dtype)], Spec((5, 3), dtype)
    assert_close(with_body("STABLEHLO_REDUCE_WINDOW", inputs, y, body, **options))


@pytest.mark.parametrize("function", [1, 2, 3, 4])
def test_reduce_window(function):
    lists = [const(values, "int64") for values in ([2, 3], [2, 1], [1, 2])]
    inputs = [Spec((5, 7)), const(0.5), *lists]
    assert_close(one_op("REDUCE_WINDOW", inputs, Spec((2, 3)), reduce_function=function))


@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_stablehlo_gather(index_type):
    starts = const([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [0, 9]]], index_type)
    options = {"offset_dims": [2, 3], "collapsed_slice_dims": [0], "start_index_map": [1, 0]}
    options |= {"index_vector_dim": 2, "slice_sizes": [1, 2, 2]}
    assert_exact(
        one_op("STABLEHLO_GATHER", [Spec((3, 4, 2)), starts], Spec((2, 3, 2, 2)), **options)
    )


def test_stablehlo_gather_with_wrong_axes_is_refused():
    options = {"offset_dims": [5], "collapsed_slice_dims": [0], "start_index_map": [0]}
    options |= {"index_vector_dim": 1, "slice_sizes": [1, 2]}
    model = one_op("STABLEHLO_GATHER", [Spec((3, 2)), [[1]]], Spec((1, 2)), **options)
    assert_refused(model, "dimension numbers")


@pytest.mark.parametrize("body", [None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MINIMUM"])
def test_stablehlo_scatter(body):
    starts = const([[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [0, 9]]], "int64")
    options = {"update_window_dims": [2, 3], "inserted_window_dims": [0], "index_vector_dim": 2}
    options |= {"scatter_dims_to_operand_dims": [1, 0], "update_computation_subgraph_index": 1}
    x = Spec((3, 4, 2))
    assert_close(
        with_body("STABLEHLO_SCATTER", [x, starts, Spec((2, 3, 2, 2))], x, body, **options)
    )
