# For Mk2's die area, is it better to buy more tiles, more SRAM or a wider exchange?
# Each point takes as much SRAM as the area allows. docs/studies.md reads the result.
machine: mk2
precision: fp16
models:
  - {name: ResNet-50 inference, path: ../../examples/models/resnet50/model.onnx, dims: {batch: 8}}
vary:
  tiles: [512, 768, 1024, 1280, 1472, 1792, 2048, 2304, 2560]
  exchange.bytes_per_cycle: [2, 4, 8]
  tile.sram_bytes: {from: 64 KiB, to: 4 MiB, step: 4 KiB}
limits: {area_mm2: 824}
fill: tile.sram_bytes
