"""long_graph.py NODES FILE writes a residual network of about that many nodes."""

import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 32
NODES_IN_BLOCK = 4


def network(blocks: int) -> onnx.ModelProto:
    nodes, weights = [], []
    for k in range(blocks):
        weights.append(numpy_helper.from_array(np.eye(WIDTH, dtype=np.float32), f"w{k}"))
        nodes += [
            helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"product{k}"]),
            helper.make_node("Relu", [f"product{k}"], [f"branch{k}"]),
            helper.make_node("Add", [f"branch{k}", f"x{k}"], [f"sum{k}"]),
            helper.make_node("Softmax", [f"sum{k}"], [f"x{k + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{k}", TensorProto.FLOAT, [8, WIDTH]) for k in (0, blocks)
    )
    graph = helper.make_graph(nodes, "long", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    onnx.save(network(int(sys.argv[1]) // NODES_IN_BLOCK), sys.argv[2])
