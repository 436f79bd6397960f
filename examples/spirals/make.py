"""Writes the untrained network and the points of three spiral arms that lie beside this file."""

import itertools
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).parent
WIDTHS = (2, 32, 32, 3)
POINTS = 512


def network(random: np.random.Generator) -> onnx.ModelProto:
    nodes, weights, x = [], [], "points"
    for layer, (fan_in, fan_out) in enumerate(itertools.pairwise(WIDTHS), start=1):
        if layer > 1:
            nodes.append(helper.make_node("Relu", [x], [f"{x}.relu"], f"{x}.relu"))
            x += ".relu"
        name = f"fc{layer}"
        weight = random.normal(0, fan_in**-0.5, (fan_in, fan_out)).astype(np.float32)
        weights.append(numpy_helper.from_array(weight, f"{name}.weight"))
        weights.append(numpy_helper.from_array(np.zeros(fan_out, np.float32), f"{name}.bias"))
        nodes.append(helper.make_node("Gemm", [x, f"{name}.weight", f"{name}.bias"], [name], name))
        x = name
    points = helper.make_tensor_value_info("points", TensorProto.FLOAT, ["batch", WIDTHS[0]])
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", WIDTHS[-1]])
    graph = helper.make_graph(nodes, "spirals", [points], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    random = np.random.default_rng(1)
    arms = random.integers(WIDTHS[-1], size=POINTS)
    radii = random.uniform(0.2, 2, POINTS)
    angles = 2 * np.pi * arms / WIDTHS[-1] + 2.5 * radii + random.normal(0, 0.15, POINTS)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)
    np.save(HERE / "points.npy", points.astype(np.float32))
    np.save(HERE / "labels.npy", arms)
    onnx.save(network(random), str(HERE / "model.onnx"))


if __name__ == "__main__":
    main()
