#!/usr/bin/env bash
# Makes the Debian packages, unpacks them elsewhere, and uses the command and the library there.
source "$(dirname "$0")/common.sh"
need dpkg-shlibdeps file groff
enter_scratch_folder

cpack --config "$(dirname "$quiltsim")/../CPackConfig.cmake" -B packages >/dev/null
for package in packages/*.deb; do dpkg-deb --extract "$package" root; done
depends=$(dpkg-deb --field packages/quiltsim_*.deb Depends)
[[ $depends == *libsystemc* && $depends != *-dev* ]] || fail "the program depends on: $depends"
prefix=$scratch/root/usr
PATH=$prefix/bin:$PATH
models=$prefix/share/quiltsim/examples

data=$models/models/mlp/test_data_set_0
quiltsim run "$models/models/mlp/model.onnx" --inputs "$data" --expect "$data" \
  --machine "$prefix/share/quiltsim/configs/machines/bow.yaml" >/dev/null

cmake -S "$models/library" -B example -G Ninja -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build example
example/count_tiles "$models/spirals/model.onnx" | tee printed
quiltsim run "$models/spirals/model.onnx" --dim batch=2 --set tiles=8 --json run.json >/dev/null
cycles=$(sed -nE 's/^8 tiles: ([0-9]+) cycles.*/\1/p' printed)
grep -q "\"simulated\": $cycles," run.json || fail "the library and the command disagree"

cmake -S "$models/own_memory" -B memory -G Ninja -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build memory
memory/own_memory "$models/models/resnet_tiny/model.onnx"

groff -man -Tascii -ww -P-cbou "$prefix/share/man/man1/quiltsim.1" >manual 2>warnings
[[ ! -s warnings ]] || fail "the man page: $(cat warnings)"
for option in --recompute --costliest --sbatch; do
  grep -q -e "$option" manual || fail "the man page lacks $option"
done

source "$prefix/share/bash-completion/completions/quiltsim"
# completes EXPECTED WORD...
completes() {
  COMP_WORDS=(quiltsim "${@:2}")
  COMP_CWORD=$(($# - 1))
  _quiltsim quiltsim "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
  [[ ${COMPREPLY[*]} == "$1" ]] || fail "'${*:2}' completes as '${COMPREPLY[*]}'"
}
completes train trai
completes --precision run model.onnx --prec
completes 'fp32 fp16' run --partials ''
completes --costliest validate regret --costl
