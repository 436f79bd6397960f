"""Writes small language models, with the tokens and logits that their own libraries give.

It needs transformers and onnxruntime. `llama_onnx` is PyTorch's export of a Llama with the inputs
and outputs of an Optimum model; it is not made here.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).parent
VOCABULARY, WIDTH, HEADS, GROUPS, HEAD = 53, 32, 4, 2, 16
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": HEADS,
    "num_key_value_heads": GROUPS,
    "max_position_embeddings": 512,
    "bos_token_id": None,
    "eos_token_id": None,
}
Run = tuple[int, int, int]  # The batch, the prompt's tokens and the new ones.


def record(folder: Path, last_logits: Callable[[Any], Any], run: Run) -> None:
    text = np.random.default_rng(1).integers(VOCABULARY, size=run[:2])
    np.save(folder / "prompt.npy", text)
    steps = []
    for _ in range(run[2]):
        steps.append(last_logits(text))
        text = np.column_stack([text, steps[-1].argmax(-1)])
    np.save(folder / "output_0.npy", text[:, run[1] :])
    np.save(folder / "output_1.npy", np.stack(steps, 1).astype(np.float32))


def pretrained(family: str, run: Run, **settings: Any) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **{**SIZES, **settings})
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    model.requires_grad_(False).eval()
    for name, weight in model.named_parameters():
        weight.normal_(float("norm" in name), 0.25)
    model.bfloat16().save_pretrained(
        HERE / family, max_shard_size="20KB" if family == "llama" else "1MB"
    )
    (HERE / family / "generation_config.json").unlink()
    exact = transformers.AutoModelForCausalLM.from_pretrained(
        HERE / family, dtype=torch.float64, experts_implementation="eager"
    ).requires_grad_(False)
    record(HERE / family, lambda text: exact(torch.tensor(text)).logits[:, -1].numpy(), run)


def fused_decoder(cap: float = 0.0) -> onnx.ModelProto:
    """Of onnxruntime's operators, with int4 weights and a window, in Optimum's merged form."""
    random = np.random.default_rng(0)
    angles = np.outer(np.arange(64), 100.0 ** -np.linspace(0, 1, HEAD // 2, endpoint=False))
    weights: dict[str, Any] = {
        "cos": np.cos(angles),
        "sin": np.sin(angles),
        "table": random.normal(size=(VOCABULARY, WIDTH)),
        "places": random.normal(size=(64, WIDTH)),
        "zero": np.array([0]),
        "one": np.array([1]),
    }
    nodes = []

    def node(kind: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        domain = "com.microsoft" if kind in ("GroupQueryAttention", "MatMulNBits") else ""
        nodes.append(
            helper.make_node(kind, inputs, outputs, outputs[0], None, domain, **attributes)
        )
        return outputs[0]

    def product(x: str, name: str, depth: int, width: int) -> str:
        weights[f"{name}.codes"] = random.integers(256, size=(width, depth // 32, 16), dtype="u1")
        weights[f"{name}.scales"] = random.uniform(0.02, 0.05, width * depth // 32)
        inputs = [x, f"{name}.codes", f"{name}.scales"]
        return node("MatMulNBits", inputs, name, K=depth, N=width, bits=4, block_size=32)

    last = node("Sub", [node("ReduceSum", ["attention_mask", "one"], "count"), "one"], "last")
    total = node("Gather", [node("Shape", ["attention_mask"], "shape"), "one"], "total")
    lengths = [node("Cast", [name], f"{name}32", to=TensorProto.INT32) for name in (last, total)]
    reached = node("Slice", ["places", "zero", total], "reached")
    place = node("Gather", [reached, "position_ids"], "place")
    x = node("Add", [node("Gather", ["table", "input_ids"], "embedded"), place], "placed")
    caches = [f"{layer}.{kind}" for layer in range(2) for kind in ("key", "value")]
    for layer, window in enumerate((-1, 7)):
        own = caches[2 * layer : 2 * layer + 2]
        packed = product(x, f"qkv{layer}", WIDTH, (HEADS + 2 * GROUPS) * HEAD)
        attended = node(
            "GroupQueryAttention",
            [packed, "", "", *(f"past_key_values.{name}" for name in own), *lengths, "cos", "sin"],
            f"attended{layer}",
            *(f"present.{name}" for name in own),
            num_heads=HEADS,
            kv_num_heads=GROUPS,
            do_rotary=1,
            softcap=cap,
            local_window_size=window,
        )
        x = node("Add", [x, product(attended, f"out{layer}", HEADS * HEAD, WIDTH)], f"x{layer}")
    product(x, "logits", WIDTH, VOCABULARY)

    declare, real = helper.make_tensor_value_info, TensorProto.FLOAT
    inputs = [
        declare("input_ids", TensorProto.INT64, ["batch", "new"]),
        declare("attention_mask", TensorProto.INT64, ["batch", "all"]),
        declare("position_ids", TensorProto.INT64, ["batch", "new"]),
        declare("use_cache_branch", TensorProto.BOOL, [1]),
        *(declare(f"past_key_values.{n}", real, ["batch", GROUPS, "past", HEAD]) for n in caches),
    ]
    results = ["logits", *(f"present.{name}" for name in caches)]
    outputs = [declare(name, real, None) for name in results]
    branch = helper.make_graph(nodes, "branch", [], outputs)
    choice = helper.make_node(
        "If", ["use_cache_branch"], results, then_branch=branch, else_branch=branch
    )
    stored = [
        numpy_helper.from_array(w.astype(np.float32) if w.dtype == float else w, name)
        for name, w in weights.items()
    ]
    return helper.make_model(
        helper.make_graph([choice], "decoder", inputs, outputs, stored),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=8,
    )


def fused(run: Run) -> None:
    folder = HERE / "fused_onnx"
    folder.mkdir(exist_ok=True)
    onnx.save(fused_decoder(), folder / "model.onnx")
    onnx.save(fused_decoder(cap=50.0), folder / "capped.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    empty = np.zeros((run[0], GROUPS, 0, HEAD), np.float32)

    def last_logits(text: Any) -> Any:
        feed = {each.name: empty for each in session.get_inputs()}
        feed.update(input_ids=text, attention_mask=np.ones_like(text))
        feed["position_ids"] = np.indices(text.shape)[1]
        return session.run(["logits"], {**feed, "use_cache_branch": [False]})[0][:, -1]

    record(folder, last_logits, run)


if __name__ == "__main__":
    scaled = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 128}
    llama3 = {**scaled, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    biased = {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}
    pretrained("llama", (1, 101, 70), rope_parameters=llama3, **biased)
    linear = {"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0}
    pretrained("mistral", (2, 45, 6), sliding_window=19, rope_parameters=linear)
    windows = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}
    pretrained("qwen2", (3, 5, 9), rope_parameters={**scaled, "rope_type": "yarn"}, **windows)
    pretrained("qwen3", (2, 1, 4), head_dim=HEAD)
    pretrained("mixtral", (2, 7, 4), num_local_experts=4, num_experts_per_tok=2)
    experts = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    pretrained("qwen3_moe", (2, 40, 4), num_hidden_layers=3, mlp_only_layers=[0], **experts)
    fused((2, 21, 6))
