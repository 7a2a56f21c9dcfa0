"""Finishes a converted graph: attaches its matrices, one at a time, and rounds those that are multiplied to int8."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from captionzoo.progress import ProgressBar

Op = schema.BuiltinOperator

MIN_ROUNDED = 128 * 128  # a smaller product gains nothing
MIN_ROTATED = 384  # inputs; outliers come with size, and a narrow product would take twice as long
BLOCK = 64
ALIGNMENT = 64
TOP = 127
ROWS_AT_ONCE = 256  # which stay in the CPU's cache


def write_program(
    graph: bytes, names: Mapping[str, str], matrices: Mapping[str, Any], rounded: bool, path: Path
) -> None:
    """`names` gives the true name of each of the graph's inputs. Those in `matrices` become constants."""
    model = schema.ModelT.InitFromPackedBuf(graph)
    [signature] = model.signatureDefs
    for each in signature.inputs:
        each.name = names[each.name.decode()]
    attached = {each.tensorIndex: matrices[each.name] for each in signature.inputs if each.name in matrices}
    signature.inputs = [each for each in signature.inputs if each.name not in matrices]

    with path.open("wb") as file:
        # Matrices lie after the flatbuffer, which could hold only 2 GB. It is written last, since it has their scales.
        shapes = [tensor.shape for subgraph in model.subgraphs for tensor in subgraph.tensors]
        room = 2 * len(graph) + 2**16 + sum(2048 + 12 * int(max(shape)) for shape in shapes if np.size(shape) == 2)
        file.truncate(file.seek(room))
        for index, subgraph in enumerate(model.subgraphs):
            editor = _Editor(model, subgraph, file, attached if index == signature.subgraphIndex else {})
            editor.settle_reshapes()
            editor.attach_kernels(rounded)
            editor.fuse_biases()
            editor.drop_unused()
            editor.attach_the_rest()
        builder = flatbuffers.Builder(len(graph))
        builder.Finish(model.Pack(builder), b"TFL3")
        packed = builder.Output()
        assert len(packed) <= room
        file.seek(0)
        file.write(packed)


class _Editor:
    """Changes one subgraph in place. Tensors go by their indices."""

    def __init__(self, model: Any, subgraph: Any, file: BinaryIO, matrices: dict[int, Any]) -> None:
        self.model = model
        self.graph = subgraph
        self.file = file
        self.matrices = matrices
        subgraph.inputs = [index for index in subgraph.inputs if index not in matrices]
        subgraph.operators = subgraph.operators or []
        for operator in subgraph.operators:
            operator.inputs = list(operator.inputs)

    def settle_reshapes(self) -> None:
        """A shape with one free axis needs no computing, and the fast kernels take only constant shapes."""
        for operator in self.graph.operators:
            if self._kind(operator) == Op.RESHAPE:
                shape = self._shape(operator.outputs[0])
                if shape.count(-1) == 1:
                    operator.inputs[1] = self._constant(np.array(shape, "int32"))

    def attach_kernels(self, rounded: bool) -> None:
        producers = {output: operator for operator in self.graph.operators for output in operator.outputs}
        kernels = cache(self._kernel)
        operators: list[Any] = []
        rotated = cache(partial(self._rotated, operators))
        for operator in ProgressBar(self.graph.operators, "Attaching weights"):
            if product := self._product(operator, producers):
                source, is_transposed = product
                outputs, inputs = self._shape(source)[:: -1 if is_transposed else 1]
                rounds = rounded and inputs * outputs >= MIN_ROUNDED
                can_reshape = inputs % BLOCK == 0 and self._shape(operator.inputs[0]).count(-1) < 2
                rotates = rounds and inputs >= MIN_ROTATED and can_reshape
                if self._kind(operator) == Op.BATCH_MATMUL:
                    operator = self._fully_connected(operator.inputs[0], source, operator.outputs[0])
                operator.inputs[1] = kernels(source, is_transposed, rounds, rotates)
                if rotates:
                    operator.inputs[0] = rotated(operator.inputs[0])
            operators.append(operator)
        self.graph.operators = operators

    def fuse_biases(self) -> None:
        """A product adds its bias for nothing, even if a reshape stood between the two."""
        producers = {output: operator for operator in self.graph.operators for output in operator.outputs}
        uses = Counter([*self.graph.outputs, *(index for each in self.graph.operators for index in each.inputs)])
        for addition in [each for each in self.graph.operators if self._kind(each) == Op.ADD]:
            summed, bias = addition.inputs
            last = product = producers.get(summed)
            if last and self._kind(last) == Op.RESHAPE:
                product = producers.get(last.inputs[0])
            if (
                last
                and product
                and self._kind(product) == Op.FULLY_CONNECTED
                and product.inputs[2] == -1
                and uses[summed] == uses[product.outputs[0]] == 1
                and not (
                    product.builtinOptions.fusedActivationFunction or addition.builtinOptions.fusedActivationFunction
                )
                and self._shape(bias) == self._shape(product.outputs[0])[-1:] == self._shape(summed)[-1:]
                and self._stored(bias) is not None
            ):
                product.inputs[2] = bias
                last.outputs = addition.outputs
                self.graph.operators.remove(addition)

    def drop_unused(self) -> None:
        used = set(self.graph.outputs)
        kept = []
        for operator in reversed(self.graph.operators):
            if used.intersection(operator.outputs):
                kept.append(operator)
                used.update(operator.inputs)
        self.graph.operators = kept[::-1]
        self.matrices = {index: matrix for index, matrix in self.matrices.items() if index in used}
        for index, tensor in enumerate(self.graph.tensors):
            if index not in used:
                tensor.buffer = 0
        in_use = {tensor.buffer for subgraph in self.model.subgraphs for tensor in subgraph.tensors}
        in_use |= {each.buffer for each in self.model.metadata or ()}
        for index, buffer in enumerate(self.model.buffers):
            if index not in in_use:
                buffer.data = None

    def attach_the_rest(self) -> None:
        for index, matrix in self.matrices.items():
            self.graph.tensors[index].buffer = self._appended(np.asarray(matrix, "float32"))

    def _product(self, operator: Any, producers: Mapping[int, Any]) -> tuple[int, bool] | None:
        """The constant matrix that an operator multiplies by, if any, and whether it lies as [inputs, outputs]."""
        kind = self._kind(operator)
        if kind != Op.FULLY_CONNECTED and (kind != Op.BATCH_MATMUL or operator.builtinOptions.adjX):
            return None
        source = operator.inputs[1]
        is_transposed = kind == Op.BATCH_MATMUL and not operator.builtinOptions.adjY
        if source in producers and self._kind(producers[source]) == Op.TRANSPOSE:
            source = producers[source].inputs[0]
            is_transposed = not is_transposed
        is_matrix = len(self._shape(source)) == 2 and self.graph.tensors[source].type == schema.TensorType.FLOAT32
        is_constant = is_matrix and (source in self.matrices or self._stored(source) is not None)
        return (source, is_transposed) if is_constant else None

    def _kernel(self, source: int, is_transposed: bool, rounds: bool, rotates: bool) -> int:
        """A new tensor [outputs, inputs]. Given an int8 one, LiteRT rounds each row of the inputs as it comes."""
        kernel = np.asarray(self.matrices[source] if source in self.matrices else self._stored(source))
        kernel = kernel.T if is_transposed else kernel
        index = self._tensor(kernel.shape)
        tensor = self.graph.tensors[index]
        if rounds:
            kernel, scales = _rounded(kernel, rotates)
            tensor.type = schema.TensorType.INT8
            tensor.quantization = schema.QuantizationParametersT(scale=scales, zeroPoint=np.zeros(len(scales), "int64"))
        tensor.buffer = self._appended(kernel if rounds else kernel.astype("float32"))
        return index

    def _rotated(self, operators: list[Any], inputs: int) -> int:
        """Shares an outlier among its block, without which it would ruin int8 (Ashkboos et al., 2024, QuaRot)."""
        shape = self._shape(inputs)
        blocks, rotated = (self._tensor([-1 if -1 in shape else math.prod(shape) // BLOCK, BLOCK]) for _ in range(2))
        restored = self._tensor(shape)
        operators += [
            self._operator(Op.RESHAPE, [inputs, self._constant(np.array([-1, BLOCK], "int32"))], blocks),
            self._fully_connected(blocks, self._constant(_rotation()), rotated),
            self._operator(Op.RESHAPE, [rotated, self._constant(np.array(shape, "int32"))], restored),
        ]
        return restored

    def _kind(self, operator: Any) -> int:
        return self.model.operatorCodes[operator.opcodeIndex].builtinCode

    def _shape(self, index: int) -> list[int]:
        """With -1 for a free axis."""
        tensor = self.graph.tensors[index]
        shape = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
        return [] if shape is None else list(map(int, shape))

    def _stored(self, index: int) -> np.ndarray | None:
        data = self.model.buffers[self.graph.tensors[index].buffer].data
        return None if data is None else data.view("float32").reshape(self._shape(index))

    def _tensor(self, shape: Any) -> int:
        self.graph.tensors.append(schema.TensorT(shape=[abs(size) for size in shape], shapeSignature=list(shape)))
        return len(self.graph.tensors) - 1

    def _constant(self, array: np.ndarray) -> int:
        index = self._tensor(array.shape)
        self.graph.tensors[index].type = getattr(schema.TensorType, array.dtype.name.upper())
        self.graph.tensors[index].buffer = self._appended(array)
        return index

    def _appended(self, array: np.ndarray) -> int:
        """Writes it to the file, and returns its buffer."""
        self.file.write(bytes(-self.file.tell() % ALIGNMENT))
        self.model.buffers.append(schema.BufferT(offset=self.file.tell(), size=array.nbytes))
        self.file.write(np.ascontiguousarray(array).data)
        return len(self.model.buffers) - 1

    def _fully_connected(self, inputs: int, kernel: int, output: int) -> Any:
        operator = self._operator(Op.FULLY_CONNECTED, [inputs, kernel, -1], output)
        operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
        operator.builtinOptions = schema.FullyConnectedOptionsT(keepNumDims=True)
        return operator

    def _operator(self, kind: int, inputs: list[int], output: int) -> Any:
        codes = self.model.operatorCodes
        if not any(code.builtinCode == kind for code in codes):
            codes.append(schema.OperatorCodeT(builtinCode=kind, deprecatedBuiltinCode=kind))
        code = next(index for index, code in enumerate(codes) if code.builtinCode == kind)
        return schema.OperatorT(opcodeIndex=code, inputs=inputs, outputs=[output])


def _rounded(kernel: np.ndarray, rotates: bool) -> tuple[np.ndarray, np.ndarray]:
    """In int8, with a scale for each row."""
    whole = np.empty(kernel.shape, "int8")
    scales = np.empty(len(kernel), "float32")
    for start in range(0, len(kernel), ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        rows = kernel[span].astype("float32", order="C")
        if rotates:
            rows = (rows.reshape(-1, BLOCK) @ _rotation().T).reshape(rows.shape)
        scales[span] = np.maximum(np.abs(rows).max(axis=1), 1e-20) / TOP
        whole[span] = np.rint(rows / scales[span, None])
    return whole, scales


@cache
def _rotation() -> np.ndarray:
    """Hadamard's matrix. Mixed signs come first, or a block's mean would become an outlier."""
    places = np.arange(BLOCK)
    odd = (np.bitwise_count(places[:, None] & places) + places**3 % 67) % 2
    return (np.where(odd, -1, 1) / BLOCK**0.5).astype("float32")
