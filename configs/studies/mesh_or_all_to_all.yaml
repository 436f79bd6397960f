# With many tiles a mesh takes less area than an all-to-all exchange, but its links are shared. Can
# wider links make up for that?
machine: mk2
precision: fp16
models:
  - {name: ResNet-50 inference, path: ../../examples/models/resnet50/model.onnx, dims: {batch: 1}}
vary:
  exchange.bytes_per_cycle: {from: 4, to: 32, factor: 2}
  exchange.topology: [all-to-all, mesh]
  tiles: [368, 736, 1472]
