# Within Mk2's die area, which design has the least energy times delay for a mix of two workloads?
# The grid has 40,460 designs, and the search runs 60. docs/studies.md reads the result.
machine: mk2
precision: fp16
models:
  - {name: batch 1, path: ../../examples/models/resnet50/model.onnx, dims: {batch: 1}}
  - {name: batch 8, path: ../../examples/models/resnet50/model.onnx, dims: {batch: 8}, weight: 3}
vary:
  tiles: {from: 512, to: 2560, step: 128}
  exchange.bytes_per_cycle: [2, 4, 8, 16]
  tile.sram_bytes: {from: 128 KiB, to: 640 KiB, step: 32 KiB}
  tile.workers: [2, 3, 4, 6, 8]
  clock_hz: {from: 0.8 GHz, to: 2 GHz, step: 0.2 GHz}
limits: {area_mm2: 824}
objective: energy_delay
search: {budget: 60, seed: 0}
sensitivity: true
