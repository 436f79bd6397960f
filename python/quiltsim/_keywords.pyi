# packaging/describe_settings.py writes this file.
# ruff: noqa: E501

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from numpy.typing import ArrayLike

from ._machine import Machine
from ._text import PathLike

class Run(TypedDict, total=False):
    labels: PathLike | ArrayLike | None
    json: PathLike | None
    report: PathLike | None
    trace: PathLike | None
    outputs: PathLike | None
    expect: PathLike | None
    tolerance: float | None
    save_plans: PathLike | None
    csv: PathLike | None
    compare: PathLike | None
    trace_tiles: float | str | None
    errors: bool | None
    machine: Machine | PathLike | None
    set: Mapping[str, float | str | None] | None
    threads: int | None
    dims: Mapping[str, int] | None
    batch_axis: Mapping[str, float | str | None] | None
    until: str | Sequence[str] | None
    precision: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4"] | None
    weights: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4", "int4", "fp4"] | None
    keep: str | Sequence[str] | None
    partials: Literal["fp32", "fp16"] | None
    inplace: bool | Literal["on", "off"] | None
    fuse: bool | Literal["on", "off"] | None
    merge_exchanges: bool | Literal["on", "off"] | None
    whole_graph: bool | Literal["on", "off"] | None
    pool_planner: Literal["graph", "baseline"] | None
    costs: PathLike | None
    plans: PathLike | None
    memory_budget: float | str | None
    place: Mapping[str, str] | None
    phases: float | str | None
    micro_batches: int | None
    pipeline_stages: int | None
    replicas: int | None
    overlap: bool | Literal["on", "off"] | None
    update_schedule: Literal["overlap", "memory"] | None
    fidelity: Literal["fast", "cycle"] | None
    check_memory: bool | None
    plan_only: bool | None
    dump_after: str | Sequence[str] | None

class Train(TypedDict, total=False):
    loss: str | None
    labels: PathLike | ArrayLike | None
    loss_scale: float | str | None
    train: str | Sequence[str] | None
    freeze: str | Sequence[str] | None
    gradients: bool | None
    input_gradients: bool | None
    pool_ties: Literal["first", "share"] | None
    optimizer: Literal["sgd", "adam", "adamw"] | None
    steps: int | None
    lr: float | None
    momentum: float | None
    weight_decay: float | None
    beta1: float | None
    beta2: float | None
    eps: float | None
    master_weights: bool | Literal["on", "off"] | None
    recompute: Literal["none", "norm-only", "standard", "all", "pipeline", "auto"] | None
    checkpoint: str | Sequence[str] | None
    json: PathLike | None
    report: PathLike | None
    trace: PathLike | None
    outputs: PathLike | None
    expect: PathLike | None
    tolerance: float | None
    save_plans: PathLike | None
    csv: PathLike | None
    compare: PathLike | None
    trace_tiles: float | str | None
    save_model: PathLike | None
    output: PathLike | None
    machine: Machine | PathLike | None
    set: Mapping[str, float | str | None] | None
    threads: int | None
    dims: Mapping[str, int] | None
    batch_axis: Mapping[str, float | str | None] | None
    until: str | Sequence[str] | None
    precision: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4"] | None
    weights: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4", "int4", "fp4"] | None
    keep: str | Sequence[str] | None
    partials: Literal["fp32", "fp16"] | None
    inplace: bool | Literal["on", "off"] | None
    fuse: bool | Literal["on", "off"] | None
    merge_exchanges: bool | Literal["on", "off"] | None
    whole_graph: bool | Literal["on", "off"] | None
    pool_planner: Literal["graph", "baseline"] | None
    costs: PathLike | None
    plans: PathLike | None
    memory_budget: float | str | None
    place: Mapping[str, str] | None
    phases: float | str | None
    micro_batches: int | None
    pipeline_stages: int | None
    replicas: int | None
    overlap: bool | Literal["on", "off"] | None
    update_schedule: Literal["overlap", "memory"] | None
    fidelity: Literal["fast", "cycle"] | None
    check_memory: bool | None
    plan_only: bool | None
    dump_after: str | Sequence[str] | None

class Generate(TypedDict, total=False):
    prompt: PathLike | ArrayLike | None
    batch: int | None
    prompt_tokens: int | None
    new_tokens: int | None
    cache: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4"] | None
    json: PathLike | None
    report: PathLike | None
    trace: PathLike | None
    outputs: PathLike | None
    expect: PathLike | None
    tolerance: float | None
    save_plans: PathLike | None
    csv: PathLike | None
    compare: PathLike | None
    trace_tiles: float | str | None
    machine: Machine | PathLike | None
    set: Mapping[str, float | str | None] | None
    threads: int | None
    dims: Mapping[str, int] | None
    precision: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4"] | None
    weights: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4", "int4", "fp4"] | None
    keep: str | Sequence[str] | None
    partials: Literal["fp32", "fp16"] | None
    inplace: bool | Literal["on", "off"] | None
    fuse: bool | Literal["on", "off"] | None
    merge_exchanges: bool | Literal["on", "off"] | None
    whole_graph: bool | Literal["on", "off"] | None
    costs: PathLike | None
    plans: PathLike | None
    memory_budget: float | str | None
    place: Mapping[str, str] | None
    phases: float | str | None
    fidelity: Literal["fast", "cycle"] | None
    check_memory: bool | None
    plan_only: bool | None
    dump_after: str | Sequence[str] | None

class Compile(TypedDict, total=False):
    output: PathLike | None
    machine: Machine | PathLike | None
    set: Mapping[str, float | str | None] | None
    threads: int | None
    dims: Mapping[str, int] | None
    batch_axis: Mapping[str, float | str | None] | None
    until: str | Sequence[str] | None
    precision: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4"] | None
    weights: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4", "int4", "fp4"] | None
    keep: str | Sequence[str] | None
    partials: Literal["fp32", "fp16"] | None
    inplace: bool | Literal["on", "off"] | None
    fuse: bool | Literal["on", "off"] | None
    merge_exchanges: bool | Literal["on", "off"] | None
    whole_graph: bool | Literal["on", "off"] | None
    pool_planner: Literal["graph", "baseline"] | None
    costs: PathLike | None
    plans: PathLike | None
    memory_budget: float | str | None
    place: Mapping[str, str] | None
    phases: float | str | None
    micro_batches: int | None
    pipeline_stages: int | None
    replicas: int | None
    overlap: bool | Literal["on", "off"] | None
    update_schedule: Literal["overlap", "memory"] | None
    dump_after: str | Sequence[str] | None

class Sweep(TypedDict, total=False):
    jobs: int | None
    slurm: bool | None
    sbatch: str | Sequence[str] | None
    part: str | None
    one_stage: bool | None

class Calibrate(TypedDict, total=False):
    decimal: Literal["point", "comma"] | None
    report: PathLike | None
    output: PathLike | None
    programs: int | None
    measured: PathLike | None
    fit: str | Sequence[str] | None
    machine: Machine | PathLike | None
    set: Mapping[str, float | str | None] | None
    threads: int | None

class Traffic(TypedDict, total=False):
    decimal: Literal["point", "comma"] | None
    json: PathLike | None
    report: PathLike | None
    trace: PathLike | None
    machine: Machine | PathLike | None
    set: Mapping[str, float | str | None] | None
    threads: int | None
    fidelity: Literal["fast", "cycle"] | None

class Validate(TypedDict, total=False):
    json: PathLike | None
    costliest: int | None
    resnet50: PathLike | None
    machine: Machine | PathLike | None
    set: Mapping[str, float | str | None] | None
    threads: int | None
    dims: Mapping[str, int] | None
    batch_axis: Mapping[str, float | str | None] | None
    until: str | Sequence[str] | None
    precision: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4"] | None
    weights: Literal["fp32", "fp16", "bf16", "fp8", "fp8e5m2", "int8", "bfp8", "bfp4", "int4", "fp4"] | None
    keep: str | Sequence[str] | None
    partials: Literal["fp32", "fp16"] | None
    inplace: bool | Literal["on", "off"] | None
    fuse: bool | Literal["on", "off"] | None
    merge_exchanges: bool | Literal["on", "off"] | None
    whole_graph: bool | Literal["on", "off"] | None
    pool_planner: Literal["graph", "baseline"] | None
    costs: PathLike | None
    plans: PathLike | None
    memory_budget: float | str | None
