"""Narrow types, against onnxruntime, PyTorch and ml_dtypes."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import quiltsim

SMALL = {"tiles": 12}
INT8 = SMALL | {
    f"tile.matrix.int8.{k}": v for k, v in (("inputs", 32), ("outputs", 8), ("cycles", 4))
}


def model_of(nodes, x, stored, result=TensorProto.FLOAT):
    fed = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    weights = [numpy_helper.from_array(np.asarray(w), name) for name, w in stored.items()]
    steps = [
        helper.make_node(op, names.split()[1:], names.split()[:1], name=names.split()[0], **more)
        for op, names, more in nodes
    ]
    graph = helper.make_graph(
        steps, "g", [fed], [helper.make_tensor_value_info("y", result, None)], weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def expected(model, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


def run(model, x, keys=SMALL, **settings):
    machine = quiltsim.Machine("mk2", keys)
    return quiltsim.run(model, {"x": x}, machine=machine, check_memory=True, **settings)


def units(result):
    return {op["unit"] for op in result.ops} - {""}


@pytest.mark.parametrize(("keys", "mode"), [(SMALL, "fp16"), (INT8, "int8")])
def test_a_padded_qdq_convolution_runs_on_its_codes(keys, mode):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 32, 9, 9)).astype(np.float32)
    stored = {
        "sx": np.float32(0.03),
        "zx": np.uint8(101),
        "w": rng.integers(-100, 100, (24, 32, 3, 3), np.int8),
        "sw": rng.uniform(1e-6, 1e-5, 24).astype(np.float32),
        "zw": rng.integers(-9, 9, 24, np.int8),
    }
    nodes = [
        ("QuantizeLinear", "q x sx zx", {}),
        ("DequantizeLinear", "a q sx zx", {}),
        ("DequantizeLinear", "b w sw zw", {"axis": 0}),
        ("Conv", "y a b", {"pads": [1, 1, 1, 1]}),
    ]
    model = model_of(nodes, x, stored)
    result = run(model, x, keys)
    np.testing.assert_allclose(result.outputs["y"], expected(model, x), atol=1e-6)
    assert units(result) == {f"uint8 x int8 in matrix mode {mode}"}
    assert sum(op["flops"] for op in result.ops) == 2 * 24 * 32 * 25 * 25
    assert result.data["activity"]["host_bytes"] < 2 * x.size + 4 * 24 * 12 * 9
    half = run(model, x, keys, precision="fp16").outputs["y"]
    assert np.std(half - expected(model, x)) < 3e-3 * np.std(half)


def test_zero_points_survive_slabs_with_padding():
    rng = np.random.default_rng(3)
    x = rng.integers(0, 255, (3, 21, 37, 37), np.uint8)
    stored = {
        "w": rng.integers(0, 255, (19, 21, 3, 3), np.uint8),
        "zx": np.uint8(99),
        "zw": np.uint8(7),
    }
    model = model_of(
        [("ConvInteger", "y x w zx zw", {"pads": [1, 1, 1, 1]})], x, stored, TensorProto.INT32
    )
    keys = INT8 | {"tiles": 4, "tile.sram_bytes": "128 KiB"}
    result = run(model, x, keys, place={"*": "remote"})
    np.testing.assert_array_equal(result.outputs["y"], expected(model, x))


@pytest.mark.parametrize("weights", ["int8", "int4", "bfp8"])
def test_a_remote_lookup_fetches_only_its_narrow_rows(weights):
    table = np.random.default_rng(4).standard_normal((999, 70)).astype(np.float32)
    x = np.array([5, 998, -3])
    model = model_of([("Gather", "y w x", {})], x, {"w": table})
    remote = run(model, x, weights=weights, phases="auto")
    np.testing.assert_array_equal(remote.outputs["y"], run(model, x, weights=weights).outputs["y"])
    assert np.std(remote.outputs["y"] - table[x]) < 0.15
    assert remote.data["activity"]["remote_bytes"] < 3 * 70 * 4


@pytest.mark.parametrize("rows", [1, 20])
def test_blocked_int4_weights_stay_packed(rows):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((rows, 75)).astype(np.float32)
    stored = {
        "w": rng.integers(0, 16, (75, 33)).astype(ml_dtypes.uint4),
        "s": rng.uniform(0.1, 1, (3, 33)).astype(np.float32),
        "z": rng.integers(0, 16, (3, 33)).astype(ml_dtypes.uint4),
    }
    nodes = [
        ("DequantizeLinear", "b w s z", {"axis": 0, "block_size": 32}),
        ("MatMul", "y x b", {}),
    ]
    model = model_of(nodes, x, stored)
    result = run(model, x)
    np.testing.assert_allclose(result.outputs["y"], expected(model, x), atol=1e-4)
    assert [unit.startswith("fp32 x uint4") for unit in units(result)] == [True]


@pytest.mark.parametrize(
    "name",
    ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "int4"],
)
def test_every_fp16_number_casts_as_in_ml_dtypes(name):
    narrow = np.dtype(getattr(ml_dtypes, name))
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = x[abs(x) < 7.5] if name == "int4" else x
    code = helper.np_dtype_to_tensor_dtype(narrow)
    y = run(model_of([("Cast", "y x", {"to": code, "saturate": 0})], x, {}, code), x).outputs["y"]
    assert y.dtype == narrow
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(y.astype(np.float32), x.astype(narrow).astype(np.float32))
    back = run(model_of([("Cast", "y x", {"to": TensorProto.FLOAT})], y, {}), y).outputs["y"]
    np.testing.assert_array_equal(back, y.astype(np.float32))


@pytest.mark.parametrize("op", ["Relu", "Softmax"])
def test_arithmetic_in_a_storage_type_names_the_node(op):
    x = np.zeros(4, ml_dtypes.float8_e4m3fn)
    with pytest.raises(quiltsim.InputError, match=rf"node 'y' \({op}\).*in fp8, only in fp16"):
        run(model_of([(op, "y x", {})], x, {}, TensorProto.FLOAT8E4M3FN), x)


def test_errors_point_at_the_node_to_keep():
    rng = np.random.default_rng(2)
    x = rng.standard_normal((16, 32)).astype(np.float32)
    exact = np.eye(32, dtype=np.float32)
    stored = {"u": exact, "v": rng.standard_normal((32, 32)).astype(np.float32), "w": exact}
    nodes = [("MatMul", "a x u", {}), ("MatMul", "b a v", {}), ("MatMul", "y b w", {})]
    model = model_of(nodes, x, stored)
    result = run(model, x, weights="bfp4", errors=True)
    errors = result.data["errors"]
    assert [node["name"] for node in errors if node["growth"] > 1e-5] == ["b"]
    wanted = expected(model, x)
    error = np.linalg.norm(result.outputs["y"] - wanted) / np.linalg.norm(wanted)
    assert errors[-1]["error"] == pytest.approx(error, 1e-3)
    assert result.cycles == run(model, x, weights="bfp4").cycles
    assert run(model, x, weights="bfp4", errors=True, keep="b").data["errors"][-1]["error"] < 1e-6


@pytest.mark.parametrize(("precision", "slack"), [("bf16", 0.02), ("fp8", 0.1)])
def test_training_follows_fp32(precision, slack):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Tanh(), torch.nn.Linear(32, 16))
    x, y = torch.randn(32, 32), torch.randn(32, 16)
    job = {
        "labels": y,
        "loss": "mse",
        "lr": 0.5,
        "steps": 6,
        "machine": quiltsim.Machine("c600", SMALL),
    }
    exact = quiltsim.train(module, (x,), **job)
    narrow = quiltsim.train(module, (x,), precision=precision, **job)
    first = module[0].weight.detach().numpy()
    moved = exact.weights["0.weight"] - first
    assert 0 < np.std(narrow.weights["0.weight"] - first - moved) < slack * np.std(moved)
    assert all(unit.startswith(precision) for unit in units(narrow))
    assert {op["pass"] for op in narrow.ops if op["unit"]} == {"forward", "backward"}


def test_trained_weights_cannot_be_stored_narrow():
    x = np.zeros((4, 32), np.float32)
    model = model_of([("MatMul", "y x w", {})], x, {"w": np.ones((32, 4), np.float32)})
    with pytest.raises(quiltsim.InputError, match="node 'y' trains 'w'.*--freeze"):
        quiltsim.train(model, weights="int4")
