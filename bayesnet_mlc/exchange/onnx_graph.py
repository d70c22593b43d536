"""ONNX graphs written as arithmetic, with nothing in them that is particular to networks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. Its operators add nodes, and take plain numbers as doubles."""

    graph: "Graph"
    name: str

    def then(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an operator to this value and any others."""
        return self.graph.add(operator, self, *others, **attributes)

    def where(self, condition: "Tensor", other: Any) -> "Tensor":
        """Keep this value where the condition holds, and take the other elsewhere."""
        return condition.then("Where", self, other)

    def column(self) -> "Tensor":
        """Give a vector a second axis."""
        return self.then("Unsqueeze", [1])

    def __add__(self, other: Any) -> "Tensor":
        return self._arithmetic("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self._arithmetic("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self._arithmetic("Mul", other)

    def __truediv__(self, other: float) -> "Tensor":
        return self._arithmetic("Div", other)

    def __floordiv__(self, other: float) -> "Tensor":
        return (self / other).then("Floor")

    def __mod__(self, other: float) -> "Tensor":
        return self - self // other * other

    def _arithmetic(self, operator: str, other: Any) -> "Tensor":
        return self.then(operator, other if isinstance(other, Tensor) else np.float64(other))


class Graph:
    """Collects nodes. A loop's body is a second graph that shares the first one's names."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self._nodes: list[NodeProto] = []
        self._inputs: list[Any] = []
        self._constants: list[TensorProto] = []

    def input(self, kind: int, shape: Sequence[Any], name: str | None = None) -> Tensor:
        """Declare the next input."""
        self._inputs.append(helper.make_tensor_value_info(name or next(self.names), kind, shape))
        return Tensor(self, self._inputs[-1].name)

    def constant(self, value: Any) -> Tensor:
        """Store an array. Python's whole numbers become 64-bit ones."""
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self.names)))
        return Tensor(self, self._constants[-1].name)

    def add(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> Tensor:
        """Add a node with one output."""
        names = [(own if isinstance(own, Tensor) else self.constant(own)).name for own in operands]
        name = name or next(self.names)
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return Tensor(self, name)

    def finished(self, *outputs: tuple[Tensor, int, Sequence[Any]]) -> GraphProto:
        """Give the graph, with outputs of these kinds and shapes."""
        declared = [
            helper.make_tensor_value_info(own.name, kind, shape) for own, kind, shape in outputs
        ]
        title = next(self.names)
        return helper.make_graph(self._nodes, title, self._inputs, declared, self._constants)
