#!/usr/bin/env bash
# manual.sh QUILTSIM FILE writes the man page from the program's own help.
set -euo pipefail
quiltsim=$1

# Help is in two columns. The second may go on over further lines, which are deeply indented.
as_roff() {
  sed -E -e 's/\\/\\e/g; s/-/\\-/g; s/ +$//; /^$/d; t escaped; :escaped' \
    -e 's/^Usage: (.*)/.SS \1/; t' \
    -e 's/^ {3,}/\\\&/; t' \
    -e 's/^  (([^ ]| [^ ])+) {2,}(.*)/.TP\n\\fB\1\\fR\n\\\&\3/; t' \
    -e 's/^(.*):$/.PP\n.I \1/; t' \
    -e 's/^/.PP\n\\\&/'
}

# The help of a command, then that of each word that it lists.
describe() {
  local help word
  help=$("$quiltsim" "$@" --help)
  as_roff <<<"$help"
  for word in $(sed -nE 's/^  ([a-z]+) .*/\1/p' <<<"$help"); do describe "$@" "$word"; done
}

{
  cat <<END
.TH QUILTSIM 1 "" "$("$quiltsim" --version)"
.SH NAME
quiltsim \- compile and simulate ONNX models on many-tile processors
.SH COMMANDS
END
  describe
  cat <<END
.SH EXIT STATUS
0 on success, 1 if the outputs differ from \-\-expect, 2 for bad input, 3 if the program does not
fit the machine, and 70 for a bug in quiltsim.
.SH FILES
Under the installation's prefix, share/quiltsim holds the machines, studies and examples, and
share/doc/quiltsim the full manual.
END
} >"$2.part"
mv "$2.part" "$2"
