"""A stack of networks as an ONNX graph."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor

from ..core.arrays import Array
from .scaling import Scaling
from .stacked import BEND_MEAN, BEND_SLOPE, BEND_WAIST, StackedNetworks

_UNITS_AT_ONCE = 320  # members go through all their layers in groups that stay in the processor's cache


class Graph:
    """Collects nodes. An operand is the name of an earlier result, or a constant."""

    def __init__(self, name: str, features: int) -> None:
        self.input = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", features])
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: str | Array | Tensor, **attributes: object) -> str:
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], name=None, **attributes))  # type: ignore[arg-type]
        return result

    def finished(self, name: str, columns: int) -> onnx.ModelProto:
        """The model whose output, of shape (n, columns), is the last result."""
        self.nodes[-1].output[0] = name
        output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", columns])
        graph = helper.make_graph(self.nodes, "stack", [self.input], [output], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)

    def _constant(self, value: Array | Tensor) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def add_stack(graph: Graph, stack: StackedNetworks, scaling: Scaling) -> str:
    """Adds the nodes from the graph's raw input to each member's output, (members, n)."""
    x = graph.add("Transpose", graph.input.name)
    ramps = graph.add("Min", graph.add("Max", x, scaling.low[..., None]), scaling.high[..., None])
    ramps = graph.add("Mul", graph.add("Sub", ramps, scaling.origin[..., None]), scaling.slope[..., None])
    x = graph.add("Add", graph.add("ReduceSum", ramps, np.array([0]), keepdims=0), scaling.offset[:, None])

    batch = graph.add("Unsqueeze", x, np.array([0]))
    together = max(1, _UNITS_AT_ONCE // max(weight.shape[1] for weight in stack.weights))
    parts = [_add_members(graph, stack, slice(k, k + together), batch) for k in range(0, stack.members, together)]
    output = graph.add("Squeeze", graph.add("Concat", *parts, axis=1), np.array([0]))
    if stack.linear is None:
        return output
    slope, waist, mean = (np.array(value, np.float32) for value in (BEND_SLOPE**2, BEND_WAIST**2, BEND_MEAN))
    bend = graph.add("Sqrt", graph.add("Add", graph.add("Mul", graph.add("Mul", x, x), slope), waist))
    return graph.add("Gemm", stack.linear[:, 0], graph.add("Concat", x, graph.add("Sub", bend, mean), axis=0), output)


def _add_members(graph: Graph, stack: StackedNetworks, members: slice, state: str) -> str:
    """A grouped pointwise convolution is one matrix product a member, with its bias and ReLU done in place."""
    for layer, (weights, biases) in enumerate(zip(stack.weights, stack.biases, strict=True)):
        if layer and stack.activation == "relu":
            state = graph.add("Relu", state)
        elif layer:
            state = graph.add("Mul", state, graph.add("Sigmoid", state))
        weight, bias = weights[members], biases[members]
        state = graph.add(
            "Conv", state, weight.flatten(0, 1)[..., None], bias.flatten(), group=len(weight) if layer else 1
        )
    return state
