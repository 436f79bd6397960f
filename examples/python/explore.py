"""Takes a torchvision model, compares two machines, sweeps the tiles, and plots the result.

python explore.py FOLDER
"""

import sys
from pathlib import Path

import pandas
import torch
import torchvision

import quiltsim

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "explore")
folder.mkdir(parents=True, exist_ok=True)

# Timing needs no weights, so the meta device spares making them.
with torch.device("meta"):
    network = torchvision.models.resnet18().eval()
    image = torch.empty(1, 3, 224, 224)
model = quiltsim.export(network, (image,), folder / "resnet18.onnx")

for name in ("mk2", "bow"):
    result = quiltsim.run(model, machine=name, precision="fp16")
    print(f"{name}: {result.cycles:,} cycles, {result.seconds * 1e6:.0f} us")
ops = pandas.DataFrame(result.ops)
print(ops.nlargest(5, "simulated_cycles")[["name", "kind", "simulated_cycles"]])

study = {
    "models": [model],
    "precision": "fp16",
    "vary": {"machine": ["mk2", "bow"], "tiles": [184, 368, 736, 1472]},
}
rows = pandas.DataFrame(quiltsim.sweep(study, folder / "sweep"))
times = rows.pivot(index="tiles", columns="machine", values="seconds") * 1e6
axes = times.plot(marker="o", ylabel="Microseconds for an image", title="ResNet-18 in fp16")
axes.figure.savefig(folder / "tiles.png")
print(times)
