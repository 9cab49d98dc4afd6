"""Builds small .tflite models with the real runtime's own schema.

    model = one_op("ADD", [Spec((2, 3), "int8", 0.1, -3), const([1, 2, 3], "int8", 0.2)],
                   Spec((2, 3), "int8", 0.3), version=2, fused_activation_function=1)

    b = Builder()
    x = b.input(Spec((1, 8)), "x")
    y = b.op("FULLY_CONNECTED", [x, weights, None], Spec((1, 4)))
    model = b.output(y).build()

An operand is a tensor's index, None (left out), a Spec (a new input or constant), a numpy array or
a list (a constant; integers become int32 and floats float32). Options have the schema's names.
"""

import io
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

# Option tables that are not named after their operator.
_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "MaximumMinimum": "MAXIMUM MINIMUM",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
}
_OPTION_UNIONS = {
    "builtinOptions": schema.BuiltinOptions,
    "builtinOptions2": schema.BuiltinOptions2,
}


@dataclass(frozen=True)
class Spec:
    """A tensor. `dtype` is a numpy type or the schema's name for one; -1 is a dynamic extent."""

    shape: Any = ()
    dtype: Any = "float32"
    scale: Any = None
    zero_point: Any = 0
    axis: int = 0
    data: Any = None
    variable: bool = False
    name: str | None = None

    @property
    def type_name(self) -> str:
        return self.dtype if isinstance(self.dtype, str) else np.dtype(self.dtype).name

    def like(self, shape: Any) -> "Spec":
        """A computed tensor with the same type and quantization."""
        return replace(self, shape=shape, data=None, name=None)


def const(
    values: Any, dtype: Any = None, scale: Any = None, zero_point: Any = 0, axis: int = 0
) -> Spec:
    """A constant of stored values; those of "int4" are packed."""
    array = np.asarray(values)
    if dtype is None:
        narrow = {} if isinstance(values, np.ndarray | np.generic) else {"i": "i4", "f": "f4"}
        dtype = np.dtype(narrow.get(array.dtype.kind, array.dtype))
    if isinstance(dtype, str) and dtype == "int4":
        nibbles = np.append(array.ravel(), [0] * (array.size % 2)).astype(np.int64) & 15
        data = (nibbles[0::2] | nibbles[1::2] << 4).astype(np.uint8)
    else:
        data = array.astype(dtype)
    return Spec(array.shape, dtype, scale, zero_point, axis, data)


def _set_options(op: Any, name: str, table: str | None, values: dict[str, Any]) -> None:
    table = table or next((t for t, ops in _TABLES.items() if name in ops.split()), name)
    wanted = table.replace("_", "").lower().removesuffix("options") + "options"
    for field, union in _OPTION_UNIONS.items():
        for member, tag in vars(union).items():
            if member.lower() == wanted:
                options = getattr(schema, member + "T")()
                names = {key.lower(): key for key in vars(options)}
                for key, value in values.items():
                    setattr(options, names[key.replace("_", "").lower()], value)
                setattr(op, field, options)
                setattr(op, field + "Type", tag)
                return
    assert not values, f"no option table is known for {name}; name one with table="


class Builder:
    """Tensors and operators go to the current subgraph."""

    def __init__(self) -> None:
        self.model = schema.ModelT(version=3, buffers=[schema.BufferT()])
        self.model.operatorCodes, self.model.subgraphs, self.model.signatureDefs = [], [], []
        self.subgraph()

    def subgraph(self, index: int | None = None) -> int:
        """Starts another subgraph, or returns to an earlier one."""
        if index is None:
            index = len(self.model.subgraphs)
            self.model.subgraphs.append(
                schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name=f"g{index}")
            )
        self.index, self.graph = index, self.model.subgraphs[index]
        return index

    def tensor(self, spec: Spec, name: str | None = None) -> int:
        shape = [int(extent) for extent in spec.shape]
        tensor = schema.TensorT(
            shape=[abs(extent) for extent in shape],
            shapeSignature=shape if -1 in shape else None,
            type=getattr(schema.TensorType, spec.type_name.upper()),
            name=name or spec.name or f"t{self.index}_{len(self.graph.tensors)}",
            isVariable=spec.variable,
            hasRank=True,
        )
        if spec.scale is not None:
            scale = np.atleast_1d(spec.scale)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale.tolist(),
                zeroPoint=np.broadcast_to(spec.zero_point, scale.shape).tolist(),
                quantizedDimension=spec.axis,
            )
        if spec.data is not None:
            tensor.buffer = len(self.model.buffers)
            data = np.frombuffer(np.ascontiguousarray(spec.data).tobytes(), np.uint8)
            self.model.buffers.append(schema.BufferT(data=data))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, spec: Spec, name: str | None = None) -> int:
        """Unnamed inputs are x0, x1 and so on."""
        index = self.tensor(spec, name or spec.name or f"x{len(self.graph.inputs)}")
        self.graph.inputs.append(index)
        return index

    def output(self, *tensors: int) -> "Builder":
        self.graph.outputs.extend(tensors)
        return self

    def operand(self, value: Any) -> int:
        if value is None or isinstance(value, int):
            return -1 if value is None else value
        spec = value if isinstance(value, Spec) else const(value)
        return self.input(spec) if spec.data is None and not spec.variable else self.tensor(spec)

    def op(
        self,
        name: str,
        inputs: Any,
        outputs: Any,
        /,
        version: int = 1,
        table: str | None = None,
        intermediates: Any = (),
        custom_options: bytes | None = None,
        **options: Any,
    ) -> Any:
        """Returns the output's index, or a list for a list. An unknown name is a custom operator."""

        def result(value: Any) -> int:
            return value if isinstance(value, int) else self.tensor(value)

        several = isinstance(outputs, list | tuple)
        op = schema.OperatorT(
            opcodeIndex=self._code(name, version),
            inputs=[self.operand(value) for value in inputs],
            outputs=[result(value) for value in (outputs if several else [outputs])],
            intermediates=[result(value) for value in intermediates] or None,
            customOptions=None if custom_options is None else list(custom_options),
        )
        # An empty ReshapeOptions would ask for a scalar.
        if options or name != "RESHAPE":
            _set_options(op, name, table, options)
        self.graph.operators.append(op)
        return op.outputs if several else op.outputs[0]

    def signature(self, key: str = "serving_default") -> "Builder":
        """Over the current subgraph's inputs and outputs, by their tensors' names."""

        def maps(indices: list[int]) -> list[Any]:
            return [schema.TensorMapT(self.graph.tensors[i].name, i) for i in indices]

        self.model.signatureDefs.append(
            schema.SignatureDefT(
                inputs=maps(self.graph.inputs),
                outputs=maps(self.graph.outputs),
                signatureKey=key,
                subgraphIndex=self.index,
            )
        )
        return self

    def build(self) -> bytes:
        return serialize(self.model)

    def _code(self, name: str, version: int) -> int:
        builtin = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if builtin == schema.BuiltinOperator.CUSTOM else None
        codes = self.model.operatorCodes
        for index, code in enumerate(codes):
            if (code.builtinCode, code.customCode, code.version) == (builtin, custom, version):
                return index
        codes.append(schema.OperatorCodeT(min(builtin, 127), custom, version, builtin))
        return len(codes) - 1


def one_op(name: str, inputs: Any, outputs: Any, /, **arguments: Any) -> bytes:
    """A model of one operator; see Builder.op."""
    builder = Builder()
    made = builder.op(name, inputs, outputs, **arguments)
    return builder.output(*(made if isinstance(made, list) else [made])).build()


def serialize(model: Any) -> bytes:
    writer = flatbuffers.Builder(1024)
    writer.Finish(model.Pack(writer), b"TFL3")
    return bytes(writer.Output())


def parse(content: bytes) -> Any:
    return schema.ModelT.InitFromObj(schema.Model.GetRootAs(bytearray(content), 0))


def op_names(content: bytes) -> list[str]:
    """The operators of all subgraphs, in order."""
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    model = parse(content)
    codes = [
        c.customCode.decode()
        if c.customCode
        else names[max(c.builtinCode, c.deprecatedBuiltinCode)]
        for c in model.operatorCodes or []
    ]
    return [codes[op.opcodeIndex] for graph in model.subgraphs for op in graph.operators or []]


def metadata(
    mean: Any = None, std: Any = None, sample_rate: int = 0, class_file: str = ""
) -> bytes:
    """A TFLITE_METADATA buffer about the first input, and the first output's list of classes."""
    b = flatbuffers.Builder()

    def table(offsets: dict[int, Any], numbers: dict[int, int] | None = None) -> Any:
        b.StartObject(7)
        for field, offset in offsets.items():
            b.PrependUOffsetTRelativeSlot(field, offset, 0)
        # In a little-endian file, a field of one byte reads the same from four.
        for field, number in (numbers or {}).items():
            b.PrependUint32Slot(field, number, 0)
        return b.EndObject()

    def one(offset: Any) -> Any:
        b.StartVector(4, 1, 4)
        b.PrependUOffsetTRelative(offset)
        return b.EndVector()

    fields = {}
    if mean is not None:
        values = table({i: b.CreateNumpyVector(np.float32(v)) for i, v in enumerate([mean, std])})
        fields[4] = one(table({1: values}, {0: 1}))
    if sample_rate:
        fields[3] = table({1: table({}, {0: sample_rate})}, {0: 4})
    graph = {2: one(table(fields))}
    if class_file:
        graph[3] = one(table({6: one(table({0: b.CreateString(class_file)}, {2: 2}))}))
    b.Finish(table({3: one(table(graph))}), b"M001")
    return bytes(b.Output())


def described(model: bytes, notes: bytes = b"", files: dict[str, str] | None = None) -> bytes:
    """The model with a TFLITE_METADATA buffer, and with a zip archive of these files after it."""
    parsed = parse(model)
    if notes:
        parsed.metadata = [schema.MetadataT("TFLITE_METADATA", len(parsed.buffers))]
        parsed.buffers.append(schema.BufferT(data=np.frombuffer(notes, np.uint8)))
    file = io.BytesIO(serialize(parsed))
    if files:
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    return file.getvalue()
