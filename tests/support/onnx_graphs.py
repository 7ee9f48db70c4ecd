"""Small ONNX graphs whose outputs are known."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, outputs, constants=None, **options):
    """`inputs` and `outputs` have the shapes of float tensors by name, or their whole descriptions."""

    def described(ends):
        return [
            shape
            if isinstance(shape, onnx.ValueInfoProto)
            else helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in ends.items()
        ]

    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", described(inputs), described(outputs), tensors)
    sets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=9), path, **options)
    return path.name


def linear(path, weights, bias=0.0, *, batch="n", last="Identity", **options):
    """`last`(x @ weights + bias)"""
    weights = np.float32(weights).reshape(len(weights), -1)
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["sum"]),
        helper.make_node(last, ["sum"], ["y"]),
    ]
    shapes = {"x": [batch, len(weights)]}, {"y": [batch, weights.shape[1]]}
    return save(path, nodes, *shapes, {"w": weights, "b": np.float32([bias])}, **options)
