# Sourced by the tests in this folder, whose one argument is the quiltsim program.
set -euo pipefail
quiltsim=$(realpath "$1")
here=$(realpath "$(dirname "$0")")
examples=$here/../../examples
PATH=$PATH:/usr/sbin:/sbin

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

skip() {
  [[ ${CI:-} != true ]] || fail "$*"
  echo "Skipped: $*" >&2
  exit 77
}

need() {
  local program
  for program in "$@"; do
    command -v "$program" >/dev/null || skip "$program is not installed; CI=true ./dev test installs it"
  done
}

enter_scratch_folder() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
}
