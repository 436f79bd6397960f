#!/usr/bin/env bash
# wheel.sh PYTHON WHEEL installs the wheel outside the checkout, and uses the package and the command.
set -euo pipefail
python=$1
model=$(realpath "$(dirname "$0")/../../examples/spirals/model.onnx")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$python" -m pip install --quiet --root-user-action=ignore --no-deps --no-index \
  --target "$scratch/site" "$2"
cd "$scratch"

site/bin/quiltsim run "$model" --dim batch=2 --set tiles=8 --json run.json >/dev/null
PYTHONPATH=site "$python" - "$model" <<'END'
import json, os, sys
import quiltsim

assert quiltsim.__file__.startswith(os.getcwd()), quiltsim.__file__
cycles = json.load(open("run.json"))["cycles"]["simulated"]
assert quiltsim.run(sys.argv[1], dims={"batch": 2}, set={"tiles": 8}).cycles == cycles
study = {"models": [sys.argv[1]], "dims": {"batch": 2}, "tiles": 8}
assert quiltsim.sweep(study, "out")[0]["simulated_cycles"] == cycles
END
for file in py.typed _core.pyi _keywords.pyi library-packages.txt; do ls "site/quiltsim/$file"; done
