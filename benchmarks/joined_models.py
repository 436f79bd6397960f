"""Writes two models that are full of concatenations, with weights of zero, into a folder."""

import sys
from pathlib import Path

import onnx
from onnx import TensorProto, helper


class Model:
    """Collects nodes, and knows each tensor's channels."""

    def __init__(self, channels: int, side: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.channels = {"x": channels}
        self.shape = [1, channels, side, side]

    def add(self, kind: str, inputs: list[str], channels: int, **attributes: object) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels
        return name

    def weight(self, first: int, second: int, window: int) -> str:
        name = f"weight{len(self.weights)}"
        shape = [first, second, window, window]
        zeros = bytes(4 * first * second * window * window)
        self.weights.append(helper.make_tensor(name, TensorProto.FLOAT, shape, zeros, raw=True))
        return name

    def conv(self, x: str, channels: int, window: int) -> str:
        weight = self.weight(channels, self.channels[x], window)
        sums = self.add("Conv", [x, weight], channels, pads=[window // 2] * 4)
        return self.add("Relu", [sums], channels)

    def concat(self, parts: list[str]) -> str:
        return self.add("Concat", parts, sum(self.channels[part] for part in parts), axis=1)

    def save(self, result: str, path: Path) -> None:
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)]
        outputs = [helper.make_tensor_value_info(result, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, path.stem, inputs, outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), str(path))


def unet(path: Path) -> None:
    """Four levels, from 32 channels of 256 x 256 to 512 of 16 x 16."""
    model = Model(3, 256)
    x, skips = "x", []
    for channels in (32, 64, 128, 256):
        skips.append(model.conv(model.conv(x, channels, 3), channels, 3))
        x = model.add("MaxPool", skips[-1:], channels, kernel_shape=[2, 2], strides=[2, 2])
    x = model.conv(model.conv(x, 512, 3), 512, 3)
    for skip in reversed(skips):
        channels = model.channels[skip]
        weight = model.weight(2 * channels, channels, 2)
        x = model.add("ConvTranspose", [x, weight], channels, strides=[2, 2])
        x = model.conv(model.conv(model.concat([skip, x]), channels, 3), channels, 3)
    model.save(model.conv(x, 2, 1), path)


def dense_block(path: Path) -> None:
    """Twelve layers at 28 x 28 that each add 32 channels to 128, and read all before them."""
    model = Model(128, 28)
    features = [model.conv("x", 128, 1)]
    for _ in range(12):
        x = model.concat(features) if len(features) > 1 else features[0]
        features.append(model.conv(model.conv(x, 128, 1), 32, 3))
    model.save(model.conv(model.concat(features), 256, 1), path)


if __name__ == "__main__":
    unet(Path(sys.argv[1]) / "unet.onnx")
    dense_block(Path(sys.argv[1]) / "dense_block.onnx")
