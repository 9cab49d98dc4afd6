"""Float models of any depth and any size, with seeded random weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import models
import numpy as np
from ai_edge_litert import schema_py_generated as schema

INPUT_NAME = "input"
DEEP_INPUT_SHAPE = (1, 8, 8, 16)


class _Graph:
    """Operators go to the latest subgraph, whose last operator gives its output."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = shape
        self.model = schema.ModelT(
            version=3, subgraphs=[], operatorCodes=[], buffers=[schema.BufferT()]
        )
        self.codes: list[int] = []
        self.start_subgraph()

    def start_subgraph(self) -> None:
        first = schema.TensorT(shape=list(self.shape), name=INPUT_NAME)
        self.graph = schema.SubGraphT(tensors=[first], operators=[], inputs=[0])
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape: Sequence[int], buffer: Any = None) -> int:
        index = len(self.graph.tensors)
        self.graph.tensors.append(schema.TensorT(shape=list(shape), name=f"t{index}"))
        if buffer is not None:
            self.graph.tensors[index].buffer = len(self.model.buffers)
            self.model.buffers.append(buffer)
        return index

    def op(self, name: str, inputs: Sequence[int], options: Any) -> int:
        """Adds an operator whose output has the input's shape."""
        code = getattr(schema.BuiltinOperator, name)
        if code not in self.codes:
            self.codes.append(code)
            self.model.operatorCodes.append(
                schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)
            )
        output = self.tensor(self.shape)
        self.graph.outputs = [output]
        self.graph.operators.append(
            schema.OperatorT(
                opcodeIndex=self.codes.index(code),
                inputs=list(inputs),
                outputs=[output],
                builtinOptionsType=getattr(schema.BuiltinOptions, type(options).__name__[:-1]),
                builtinOptions=options,
            )
        )
        return output


def write_deep_model(file: Path, operators: int) -> None:
    graph = _Graph(DEEP_INPUT_SHAPE)
    _add_blocks(graph, operators // 5, np.random.default_rng(0))
    file.write_bytes(models.pack(graph.model))


def write_model_with_signatures(file: Path, keys: Sequence[str]) -> None:
    """Each signature has a subgraph of two blocks, with weights of its own."""
    graph, random = _Graph(DEEP_INPUT_SHAPE), np.random.default_rng(0)
    graph.model.signatureDefs = []
    for index, key in enumerate(keys):
        if index > 0:
            graph.start_subgraph()
        _add_blocks(graph, 2, random)
        graph.model.signatureDefs.append(
            schema.SignatureDefT(
                inputs=[schema.TensorMapT(INPUT_NAME, 0)],
                outputs=[schema.TensorMapT("output", graph.graph.outputs[0])],
                signatureKey=key,
                subgraphIndex=index,
            )
        )
    file.write_bytes(models.pack(graph.model))


def write_classifier(file: Path, classes: int) -> None:
    """Each input value is the score of one class."""
    graph = _Graph((1, classes))
    graph.op("SOFTMAX", [0], schema.SoftmaxOptionsT(beta=1.0))
    file.write_bytes(models.pack(graph.model))


def _add_blocks(graph: _Graph, blocks: int, random: np.random.Generator) -> None:
    """Blocks of five operators. Each damps its input and adds the model's, so that neither the
    signal nor the quantization noise grows with depth."""
    channels = DEEP_INPUT_SHAPE[-1]
    relu = {"fusedActivationFunction": schema.ActivationFunctionType.RELU}
    dense = {"strideW": 1, "strideH": 1}

    def constant(shape: Sequence[int], deviation: float) -> int:
        values = random.normal(0, deviation, shape).astype(np.float32)
        return graph.tensor(shape, schema.BufferT(data=values.ravel().view(np.uint8)))

    def layer(name: str, source: int, shape: Sequence[int], options: Any) -> int:
        return graph.op(name, [source, constant(shape, 0.2), constant([channels], 0.1)], options)

    x, pointwise, depthwise = 0, (channels, 1, 1, channels), (1, 3, 3, channels)
    for _ in range(blocks):
        x = layer("CONV_2D", x, pointwise, schema.Conv2DOptionsT(**dense, **relu))
        options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **dense, **relu)
        x = layer("DEPTHWISE_CONV_2D", x, depthwise, options)
        x = graph.op(
            "MAX_POOL_2D", [x], schema.Pool2DOptionsT(filterWidth=2, filterHeight=2, **dense)
        )
        x = layer("CONV_2D", x, pointwise, schema.Conv2DOptionsT(**dense))
        x = graph.op("ADD", [x, 0], schema.AddOptionsT())


def write_large_model(file: Path, size: float) -> None:
    """Dense layers of at least `size` bytes, stored behind the FlatBuffer as in any file of over
    2 GiB. Only one layer is in memory at a time."""
    width = 4096
    layer_bytes, header_bytes = 4 * width * width, 1 << 20
    graph, x = _Graph((1, width)), 0
    offsets = range(header_bytes, header_bytes + int(size), layer_bytes)
    for offset in offsets:
        weights = graph.tensor((width, width), schema.BufferT(offset=offset, size=layer_bytes))
        x = graph.op("FULLY_CONNECTED", [x, weights, -1], schema.FullyConnectedOptionsT())
    values = np.random.default_rng(0).standard_normal((width, width), np.float32) / width**0.5
    with file.open("wb") as stream:
        stream.write(models.pack(graph.model).ljust(header_bytes, b"\0"))
        for layer in range(len(offsets)):
            # Equal layers would be stored once in the result.
            stream.write(np.roll(values, layer, axis=0).data)
