"""The operators that move or choose elements, against the real runtimes.

All cases of an operator share one model for each type, since a process costs more than an operator.
"""

from dataclasses import dataclass, field

import numpy as np
import pytest

from builder import Builder, Spec, const, one_op
from oracle import assert_exact, assert_refused, feed, run_ours, run_real


@dataclass
class Case:
    """A tuple stands for a data tensor of that shape."""

    inputs: list
    outputs: object
    options: dict = field(default_factory=dict)
    micro: bool = True


def case(inputs, outputs, micro=True, **options):
    return Case(inputs, outputs, options, micro)


def flags(*shape):
    return Spec(shape, "bool")


def int32(*shape):
    return Spec(shape, "int32")


def int64(values):
    return const(values, "int64")


def transpose(shape, order, micro=True):
    return case([shape, order], tuple(shape[axis] for axis in order), micro)


def pad(shape, paddings, *value, micro=True, **options):
    padded = tuple(np.add(shape, np.sum(paddings, axis=1)))
    return case([shape, paddings, *value], padded, micro, **options)


def strided(shape, *key, micro=True):
    """shape[key] as numpy has it."""
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    rows = []
    for i, entry in enumerate(key):
        if isinstance(entry, slice):
            masks["begin"] |= (entry.start is None) << i
            masks["end"] |= (entry.stop is None) << i
            rows.append([entry.start or 0, entry.stop or 0, entry.step or 1])
        else:
            kind = {None: "new_axis", ...: "ellipsis"}.get(entry, "shrink_axis")
            masks[kind] |= 1 << i
            rows.append([entry, entry + 1, 1] if kind == "shrink_axis" else [0, 0, 1])
    options = {f"{name}_mask": mask for name, mask in masks.items()}
    return case([shape, *np.transpose(rows).tolist()], np.empty(shape)[key].shape, micro, **options)


def nearest(size, micro=True, **options):
    return case([(2, 5, 7, 3), list(size)], (2, *size, 3), micro, **options)


S = np.s_
CASES = {
    "RESHAPE": [
        case([(2, 3, 4), [4, -1]], (4, 6)),
        case([(2, 6)], (3, 4), new_shape=[-1, 4]),
        case([(1, 1)], (), new_shape=[0]),
    ],
    "SQUEEZE": [case([(1, 3, 1)], (3,)), case([(1, 3, 1)], (1, 3), squeeze_dims=[-1])],
    "EXPAND_DIMS": [case([(2, 3), [1]], (2, 1, 3)), case([(2, 3), const(-1)], (2, 3, 1))],
    "CONCATENATION": [
        case([(2, 3, 1), (2, 3, 37), (2, 3, 4)], (2, 3, 42), axis=-1),
        case([(2, 1, 5), (2, 3, 5)], (2, 4, 5), axis=1),
        case([(3,)], (3,)),
        case([(1, 2, 1, 2, 1, 2)] * 2, (1, 2, 1, 2, 2, 2), axis=4),
        case([(2, 1)] * 11, (2, 11), False, axis=1),
    ],
    "PACK": [
        case([(2, 3)] * 3, (2, 3, 3), values_count=3, axis=-1),
        case([(2, 3)] * 2, (2, 2, 3), values_count=2, axis=1),
        case([()] * 2, (2,), values_count=2),
    ],
    "UNPACK": [case([(2, 3, 4)], [(2, 4)] * 3, num=3, axis=-2), case([(2,)], [()] * 2, num=2)],
    "SPLIT": [case([const(-1), (2, 3, 6)], [(2, 3, 2)] * 3, num_splits=3)],
    "SPLIT_V": [
        case([(2, 7, 2), [1, -1, 2], const(1)], [(2, n, 2) for n in (1, 4, 2)], num_splits=3)
    ],
    "TRANSPOSE": [
        transpose((37, 150), [1, 0]),
        transpose((2, 5, 7, 19), [0, 3, 1, 2]),
        transpose((1, 3, 9, 11), [0, 2, 3, 1]),
        transpose((1, 9, 11, 3), [0, 3, 1, 2]),
        transpose((2, 17, 3, 18), [3, 2, 0, 1]),
        transpose((9, 10, 2), [1, 0, 2]),
        transpose((2, 3, 4), [0, 1, 2]),
        transpose((2, 3, 2, 3, 2), [4, 2, 0, 3, 1]),
        transpose((2, 3, 2, 3, 2, 2), [5, 4, 2, 0, 3, 1], micro=False),
    ],
    "SLICE": [
        case([(4, 5, 6), [1, 0, 2], [2, -1, 3]], (2, 5, 3)),
        case([(2, 2, 3, 2, 3), int64([0, 1, 1, 0, 1]), int64([2, 1, -1, 2, 2])], (2, 1, 2, 2, 2)),
    ],
    "STRIDED_SLICE": [
        strided((5, 6, 7), *S[1:4, ::2, -5:-1:3]),
        strided((5, 6, 7), *S[::-1, 4:0:-2, 100:-100:-3]),
        strided((5, 6, 7), *S[-1, 2:, 3]),
        strided((4,), 2),
        strided((5, 6, 7), *S[1:3, :4], micro=False),
        strided((3, 4, 5, 2), *S[1:, ..., 1], micro=False),
        strided((3, 4), *S[None, ..., None, 1:3], micro=False),
        strided((2, 3, 2, 3, 2), *S[:, 1:, :, ::2, :], micro=False),
        case([(5, 6), [1, 2], [3, 4], [1, 2]], (3, 2), False, offset=True),
    ],
    "PAD": [
        pad((1, 5, 6, 3), [[0, 0], [1, 2], [2, 1], [0, 0]]),
        pad((2, 3, 3, 5), [[1, 0], [0, 0], [0, 0], [2, 19]]),
        pad((2, 90), [[3, 4], [0, 1]]),
        pad((1, 2, 1, 2, 1), [[1, 1]] * 5),
        case([(2,), int64([[1, 2]])], (5,), False),
    ],
    "PADV2": [pad((1, 4, 40, 3), [[0, 1], [3, 2], [2, 1], [1, 0]], (1,))],
    "MIRROR_PAD": [
        pad((3, 4, 5), [[2, 1], [0, 3], [4, 2]], mode=0),
        pad((1, 3, 4, 2), [[0, 0], [3, 1], [2, 4], [0, 0]], mode=1),
    ],
    "GATHER": [
        case([(5, 3), [[4, 0], [4, 2]]], (2, 2, 3)),
        case([(2, 5, 3), const(3)], (2, 3), axis=1),
        case([(2, 3, 5), [[1, 4], [0, 2]]], (2, 3, 2), axis=-1, batch_dims=1),
        case([(5,), int64([3, 1])], (2,), False),
    ],
    "GATHER_ND": [
        case([(3, 4, 2), [[2, 3], [0, 1]]], (2, 2)),
        case([(3, 4), int64([[[2]], [[0]]])], (2, 1, 4), False),
    ],
    "SCATTER_ND": [case([[[1, 2], [0, 0], [1, 2]], (3, 2), [2, 3, 2]], (2, 3, 2))],
    "SPACE_TO_BATCH_ND": [
        case([(2, 5, 4, 3), [2, 3], [[1, 0], [4, 1]]], (12, 3, 3, 3), False),
        case([(1, 7, 2), [3], [[0, 2]]], (3, 3, 2), False),
        case([(2, 4, 6, 3), [2, 3], [[0, 0], [0, 0]]], (12, 2, 2, 3)),
    ],
    "BATCH_TO_SPACE_ND": [
        case([(12, 3, 3, 3), [2, 3], [[1, 0], [4, 1]]], (2, 5, 4, 3)),
        case([(3, 3, 2), [3], [[0, 2]]], (1, 7, 2)),
    ],
    "SPACE_TO_DEPTH": [case([(2, 6, 9, 2)], (2, 2, 3, 18), block_size=3)],
    "DEPTH_TO_SPACE": [case([(2, 2, 3, 12)], (2, 4, 6, 3), block_size=2)],
    "RESIZE_NEAREST_NEIGHBOR": [
        nearest((10, 14)),
        nearest((3, 20)),
        nearest((9, 4), align_corners=True),
        nearest((1, 13), align_corners=True),
        nearest((10, 21), half_pixel_centers=True),
        nearest((8, 3), half_pixel_centers=True),
    ],
    "TILE": [case([(2, 1, 3), [2, 20, 3]], (4, 20, 9)), case([(3, 1), int64([1, 33])], (3, 33))],
    "REVERSE_V2": [case([(2, 3, 4), [-1]], (2, 3, 4)), case([(2, 3, 4), [0, 1]], (2, 3, 4))],
    "REVERSE_SEQUENCE": [
        case([(3, 4, 2), [4, 1, 3]], (3, 4, 2), seq_dim=1),
        case([(4, 2, 3), int64([2, 4, 3])], (4, 2, 3), batch_dim=2),
    ],
    "BROADCAST_TO": [case([(3, 1), [2, 3, 21]], (2, 3, 21)), case([(1, 5), [4, 5]], (4, 5))],
    "FILL": [case([[3, 101], ()], (3, 101))],
    "ZEROS_LIKE": [case([(2, 9)], (2, 9))],
    "SELECT": [case([flags(*c), (3, 3), (3, 3)], (3, 3)) for c in [(3, 3), (3,), ()]],
    "SELECT_V2": [
        case([flags(3), (3, 3), (3, 3)], (3, 3)),
        case([flags(2, 1, 4), (), (3, 1)], (2, 3, 4)),
    ],
    "TOPK_V2": [case([(2, 300), const(k)], [(2, k), int32(2, k)]) for k in (1, 40, 300)],
    "DYNAMIC_UPDATE_SLICE": [
        case([(4, 5), (2, 3), [1, 2]], (4, 5)),
        case([(4, 5, 2), (2, 3, 2), int32(3)], (4, 5, 2)),
    ],
    "SHAPE": [case([(2, 3)], int32(2), out_type=2)],
    "RANK": [case([(2, 3)], int32())],
    "ONE_HOT": [
        case([[[0, 3], [-1, 4]], const(4), (), ()], (2, 2, 4), axis=-1),
        case([int64([[0, 2], [1, 1]]), const(3), (), ()], (2, 3, 2), axis=1),
    ],
    "SPARSE_TO_DENSE": [
        case([[[0, 1], [2, 0]], [3, 2], (2,), ()], (3, 2)),
        case([[1, 3], [5], (), ()], (5,)),
    ],
    "MATRIX_DIAG": [case([(2, 3)], (2, 3, 3))],
    "MATRIX_SET_DIAG": [case([(2, 3, 4), (2, 3)], (2, 3, 4)), case([(4, 2), (2,)], (4, 2))],
    "DILATE": [case([(2, 3, 2), [3, 1, 2], ()], (4, 3, 3))],
}

TYPES = {
    "float32": Spec(),
    "int8": Spec((), "int8", 0.1, -7),
    "int16": Spec((), "int16", 0.001),
    "int64": Spec((), "int64"),
}
NOT_IN_LITERT = {
    "int8": "REVERSE_SEQUENCE ZEROS_LIKE",
    "int16": "SCATTER_ND SPACE_TO_DEPTH DEPTH_TO_SPACE ZEROS_LIKE ONE_HOT SPARSE_TO_DENSE "
    "MATRIX_DIAG MATRIX_SET_DIAG",
    "int64": "UNPACK RESIZE_NEAREST_NEIGHBOR",
}
NOT_IN_MICRO = (
    "SCATTER_ND TILE REVERSE_SEQUENCE SELECT TOPK_V2 RANK ONE_HOT SPARSE_TO_DENSE MATRIX_DIAG "
    "MATRIX_SET_DIAG DILATE"
)
NO_INT16_IN_MICRO = "MIRROR_PAD GATHER GATHER_ND SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND FILL"


def build(name, cases, kind):
    def typed(operands):
        return [kind.like(x) if isinstance(x, tuple) else x for x in operands]

    builder = Builder()
    for c in cases:
        outputs = typed(c.outputs if isinstance(c.outputs, list) else [c.outputs])
        version = 2 if name == "BROADCAST_TO" else 1
        builder.output(*builder.op(name, typed(c.inputs), outputs, version, **c.options))
    return builder.build()


def forms(types, micro=False):
    for dtype in types:
        missing = NOT_IN_LITERT.get(dtype, "").split()
        if micro:
            missing += NOT_IN_MICRO.split() + NO_INT16_IN_MICRO.split() * (dtype == "int16")
        yield from ((name, dtype) for name in CASES if name not in missing)


@pytest.mark.parametrize(("name", "dtype"), list(forms(TYPES)))
def test_equals_the_reference_kernels(name, dtype):
    assert_exact(build(name, CASES[name], TYPES[dtype]))


@pytest.mark.parametrize(("name", "dtype"), list(forms(["int8", "int16"])))
def test_equals_the_default_kernels(name, dtype):
    assert_exact(build(name, CASES[name], TYPES[dtype]), backend="xnnpack")


@pytest.mark.parametrize(("name", "dtype"), list(forms(["int8", "int16"], micro=True)))
def test_equals_micro(name, dtype):
    assert_exact(build(name, [c for c in CASES[name] if c.micro], TYPES[dtype]), backend="micro")


def test_uint8_concatenation_rescales():
    parts = [
        Spec((3, 200), "uint8", scale, zero) for scale, zero in [(0.1, 7), (0.03, 128), (0.5, 9)]
    ]
    assert_exact(one_op("CONCATENATION", parts, parts[0].like((3, 600)), axis=1))


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [
        ("int32", (2, 11, 3)),
        ("int64", (5, -6, -2)),
        ("float32", (0.1, 3, 0.07)),
        ("int32", (4, 4, 1)),
    ],
)
def test_range(dtype, bounds):
    model = one_op("RANGE", [Spec((), dtype)] * 3, Spec((-1,), dtype))
    assert_exact(model, [[value] for value in bounds])


@pytest.mark.parametrize("dtype", ["float32", "int32", "int8"])
def test_results_whose_shape_depends_on_values(dtype):
    values = np.array([[3, 0, -2, 3, -0.0, 7]])
    assert_exact(one_op("UNIQUE", [Spec((6,), dtype)], [Spec((-1,), dtype), int32(6)]), [values])
    where = one_op("WHERE", [Spec((2, 3), dtype)], Spec((-1, 2), "int64"))
    assert_exact(where, [values.reshape(1, 2, 3)])


def test_bitcast():
    assert_exact(one_op("BITCAST", [Spec((3,))], Spec((3, 4), "uint8")))
    assert_exact(one_op("BITCAST", [Spec((3, 2), "int16")], int32(3)))


@pytest.mark.parametrize("rows", [1, 5])
def test_shapes_computed_while_running(rows):
    b = Builder()
    x = b.input(Spec((-1, 6)))
    shape = b.op("SHAPE", [x], int32(2), out_type=2)
    count = b.op("STRIDED_SLICE", [shape, [0], [1], [1]], int32(1))
    target = b.op("CONCATENATION", [count, [2, 3]], int32(3))
    cube = b.op("RESHAPE", [x, target], Spec((-1, 2, 3)))
    ones = b.op("FILL", [target, const(1.0)], Spec((-1, 2, 3)))
    joined = b.op("CONCATENATION", [cube, ones], Spec((-1, 2, 6)), axis=2)
    common = b.op("BROADCAST_ARGS", [shape, [2, 1, 1]], int32(3))
    wide = b.op("BROADCAST_TO", [x, common], Spec((2, -1, 6)), version=2)
    assert_exact(b.output(joined, wide).build(), [np.random.default_rng(0).random((2, rows, 6))])


def test_empty_tensors():
    b = Builder()
    x = b.input(Spec((2, 3)))
    none = b.op("SLICE", [x, [0, 3], [2, 0]], Spec((2, 0)))
    turned = b.op("TRANSPOSE", [none, [1, 0]], Spec((0, 2)))
    tiled = b.op("TILE", [b.op("RESHAPE", [turned, [2, -1]], Spec((2, 0))), [1, 3]], Spec((2, 0)))
    joined = b.op("CONCATENATION", [tiled, x, none], Spec((2, 3)), axis=1)
    padded = b.op("PADV2", [none, [[0, 0], [1, 1]], [5.0]], Spec((2, 2)))
    model = b.output(joined, padded).build()
    data = feed(model)
    same, fives = run_ours(model, data).values()
    np.testing.assert_array_equal(same, data["x0"])
    np.testing.assert_array_equal(same, next(iter(run_real(model, data).values())))
    np.testing.assert_array_equal(fives, np.full((3, 2, 2), 5))


@pytest.mark.parametrize(
    ("name", "bad", "words"),
    [
        ("RESHAPE", case([(2, 3), [4, -1]], (4, 1)), "cannot reshape [2, 3]"),
        ("CONCATENATION", case([(2, 3), (3, 3)], (2, 6), axis=1), "cannot join"),
        ("TRANSPOSE", case([(2, 2), [1, 1]], (2, 2)), "not a permutation"),
        ("SLICE", case([(4,), [2], [3]], (3,)), "does not fit"),
        ("STRIDED_SLICE", case([(4,), [0], [4], [0]], (4,)), "stride is zero"),
        ("STRIDED_SLICE", case([(4,), [4], [5], [1]], (), shrink_axis_mask=1), "index 4"),
        ("PAD", case([(4,), [[2**31 - 1, 2**31 - 1]]], (4,)), "out of range"),
        ("MIRROR_PAD", pad((3,), [[3, 0]]), "can mirror"),
        ("GATHER", case([(4,), [4]], (1,)), "index 4"),
        ("SCATTER_ND", case([[[-1]], (1,), [4]], (4,)), "index -1"),
        ("SPLIT_V", case([(4,), [-1, -1], const(0)], [(2,), (2,)], num_splits=2), "do not add up"),
        ("TILE", case([(4, 4), [2**20, 2**20]], (4, 4)), "tensor-bytes"),
        ("RANGE", case([(), const(1.0), const(0.0)], (1,)), "do not lead"),
    ],
)
def test_bad_operands_are_refused(name, bad, words):
    assert_refused(build(name, [bad], Spec()), words)
