#!/usr/bin/env bash
# commands.sh QUILTSIM [PATTERN] times whole commands, or those whose names match.
set -euo pipefail
quiltsim=$(realpath "$1")
pattern=${2:-.}
failed=0
here=$(realpath "$(dirname "$0")")
examples=$here/../examples
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# measure NAME ARGUMENT...
measure() {
  [[ $1 =~ $pattern ]] || return 0
  /usr/bin/time --quiet -o usage -f '%e %U %S %M %x' "$quiltsim" "${@:2}" >/dev/null || failed=1
  awk -v name="$1" '{printf "%-28s%8.2f%8.2f%8d%s\n", name, $1, $2 + $3, $4 / 1024,
    $5 ? "  ended with status " $5 : ""}' usage
}

resnet=("$examples/models/resnet50/model.onnx" --dim batch=1 --precision fp16)
tiny=$examples/models/resnet_tiny
spirals=$examples/spirals
"$quiltsim" compile "${resnet[@]}" -o program >/dev/null
for nodes in 2000 20000; do /usr/bin/python3 "$here/long_graph.py" $nodes $nodes.onnx; done

printf '%-28s%8s%8s%8s\n' Command 'Wall s' 'CPU s' MiB
measure 'tiny model' run "$spirals/model.onnx" --dim batch=64
measure 'small model, values' run "$tiny/model.onnx" --inputs "$tiny/test_data_set_0"
measure 'tiny model, 1,000 steps' train "$spirals/model.onnx" --dim batch=64 --steps 1000 \
  --input "points=$spirals/points.npy" --labels "$spirals/labels.npy"
measure 'run' run "${resnet[@]}"
measure 'compile' compile "${resnet[@]}" -o program
measure 'run a program' run program
measure 'inspect' inspect program
measure 'report and trace' run "${resnet[@]}" --report report.html --trace trace.json
measure 'mesh' run "${resnet[@]}" --set exchange.topology=mesh
measure 'wormhole' run "${resnet[@]}" --machine wormhole --phases auto
measure 'traffic' traffic "$examples/traffic/rows.csv" --machine wormhole
measure 'generate' generate "$examples/models/llama_1b" --machine wormhole --weights bfp8 \
  --prompt-tokens 128 --new-tokens 128
measure 'ten times the tiles' run "${resnet[@]}" --set tiles=14720
measure 'streaming' run "${resnet[@]}" --phases 8
measure 'pipeline of 4' run "${resnet[@]}" --set chips=4 --pipeline-stages 4 --micro-batches 16
measure 'train' train "${resnet[@]}"
measure 'train on 16 chips' train "${resnet[@]}" --set chips=16 --pipeline-stages 4 --replicas 4 \
  --micro-batches 16
measure '2,000 nodes' run 2000.onnx
measure '20,000 nodes' run 20000.onnx
measure 'sweep of 24 points' sweep "$here/../configs/studies/mesh_or_all_to_all.yaml" -o study
measure 'calibrate' calibrate -o costs.yaml
exit $failed
