#!/usr/bin/env bash
# Opens each kind of page in headless Chromium, where page_checks.js examines it.
source "$(dirname "$0")/common.sh"
need chromium pdftotext
enter_scratch_folder

flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
  --disable-component-update --disable-sync --window-size=1400,900 --user-data-dir="$scratch/profile")
((EUID != 0)) || flags+=(--no-sandbox)

# [overlaps=true] check PAGE CHARTS TEXT...
check() {
  local verdict texts
  texts=$(printf '"%s",' "${@:3}" | sed 's/</\\u003c/g')
  {
    cat "$1"
    echo "<script>const expected = {charts: $2, texts: [$texts], overlaps: ${overlaps:-false}};
      $(cat "$here/page_checks.js")</script>"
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
check run.html 9 "$name" '<script>' 'recompute segments' $'sync.cycles\t118\t50' \
  $'--recompute\tnone\tall' "$scratch/model.onnx" Roofline

"$quiltsim" run "${options[@]}" --memory-budget 1KiB --report misfit.html 2>/dev/null &&
  fail "a model fitted in 1 KiB"
check misfit.html 3 'does not fit' 'over the budget'

# It has more steps than a page keeps, and its baseline has another clock and fewer chips.
"$quiltsim" train "${options[@]}" --set chips=4 --set clock_hz=2GHz --pipeline-stages 2 --replicas 2 \
  --micro-batches 4 --steps 400 --overlap off --report chips.html --compare before.json >/dev/null
check chips.html 10 '4 chips of 16 tiles' 'may share a bar' '(idle chips)' 'nominal voltage'

"$quiltsim" run "$examples/models/mlp/model.onnx" --dim batch=64 --set tiles=16 --phases 3 \
  --micro-batches 3 --overlap on --report streamed.html >/dev/null
overlaps=true check streamed.html 9 --phases=3
chromium "${flags[@]}" --print-to-pdf=streamed.pdf "file://$scratch/streamed.html" 2>chromium.log
pdftotext streamed.pdf
for text in 'waiting for a copy' 'estimated cycles' 'to host'; do
  grep -q "$text" streamed.txt || fail "the printed page lacks '$text'"
done

"$quiltsim" generate "$here/../decoders/llama" --set tiles=16 --phases auto --prompt-tokens 400 \
  --new-tokens 100 --report tokens.html >/dev/null
check tokens.html 11 '1 prompt of 400 tokens' 'First token' "Decoding's rooflines"

cat >study.yaml <<END
models: [{path: model.onnx, name: "$name", dims: {batch: 64}}]
vary: {tiles: [4, 8], exchange.topology: [mesh, all-to-all], tile.sram_bytes: [1 KiB, 624 KiB]}
END
"$quiltsim" sweep study.yaml -o study >/dev/null
check study/report.html 4 "$name" '4 does-not-fit' 'on the front'

cat >>study.yaml <<END
objective: energy_delay
search: {budget: 7}
sensitivity: {keys: [tiles, clock_hz]}
END
"$quiltsim" sweep study.yaml -o study >/dev/null
check study/report.html 5 'Best design' '7 designs of a budget of 7' 'What 10% more'

cp model.onnx =model.onnx
printf 'benchmark,model,size,options,cycles\nmatrix,,16,,500\nlatency,,1,,400\n' >timings.csv
echo ',=model.onnx,,--dim batch=64,60000' >>timings.csv
"$quiltsim" calibrate --measured timings.csv --set tiles=16 -o fitted.yaml --report fit.html >/dev/null
check fit.html 2 'not determined alone' 'time these microbenchmarks' "$scratch/timings.csv"
