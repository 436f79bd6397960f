#!/usr/bin/env bash
# Opens each kind of page in headless Chromium, where page_checks.js examines it.
source "$(dirname "$0")/common.sh"
need chromium
enter_scratch_folder

flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
  --disable-component-update --disable-sync --user-data-dir="$scratch/profile")
((EUID != 0)) || flags+=(--no-sandbox)

# check PAGE CHARTS TEXT...
check() {
  local verdict texts
  texts=$(printf '"%s",' "${@:3}" | sed 's/</\\u003c/g')
  {
    cat "$1"
    echo "<script>const expected = {charts: $2, texts: [$texts]}; $(cat "$here/page_checks.js")</script>"
  } >checked.html
  verdict=$(chromium "${flags[@]}" --dump-dom "file://$scratch/checked.html" 2>chromium.log |
    grep -o 'data-verdict="[^"]*"') || fail "$1 gave no verdict: $(tail -n 5 chromium.log)"
  [[ $verdict == 'data-verdict="passed"' ]] || fail "$1: $verdict"
}

# The same length as the name that it replaces, so that the file stays valid.
LC_ALL=C sed 's/fc1\.relu/<script>/g' "$examples/spirals/model.onnx" >model.onnx
name='</script><img src=x><!--'
options=(model.onnx --dim batch=64 --set tiles=16 --set "name=$name")

"$quiltsim" train "${options[@]}" --recompute none --json before.json >/dev/null
"$quiltsim" train "${options[@]}" --recompute all --set sync.cycles=50 --report run.html \
  --compare before.json >/dev/null
check run.html 9 "$name" '<script>' 'recompute segments' 'sync.cycles: 118' Roofline

"$quiltsim" run "${options[@]}" --memory-budget 1KiB --report misfit.html 2>/dev/null &&
  fail "a model fitted in 1 KiB"
check misfit.html 2 'does not fit' 'over the budget'

"$quiltsim" run "${options[@]}" --set chips=4 --pipeline-stages 2 --replicas 2 --micro-batches 2 \
  --report chips.html >/dev/null
check chips.html 8 '4 chips of 16 tiles'

cat >study.yaml <<END
models: [{path: model.onnx, name: "$name", dims: {batch: 64}}]
vary: {tiles: [4, 8], exchange.topology: [mesh, all-to-all], tile.sram_bytes: [1 KiB, 1 MiB]}
END
"$quiltsim" sweep study.yaml -o study >/dev/null
check study/report.html 4 "$name" '4 does-not-fit' 'on the front'
