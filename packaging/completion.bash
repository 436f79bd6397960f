# Completes commands, options and their choices from quiltsim's own help, and otherwise file names.
_quiltsim() {
  local current=$2 previous=$3 command=() help words word
  help=$("$1" --help 2>/dev/null)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word =~ ^[a-z]+$ && $help == *$'\n'"  $word "* ]] || break
    command+=("$word")
    help=$("$1" "${command[@]}" --help 2>/dev/null)
  done
  if [[ $current == -* ]]; then
    words=$(sed -nE 's/^  (-. \[ )?(--[a-z0-9-]+).*/\2/p' <<<"$help")
  elif [[ $previous =~ ^--[a-z0-9-]+$ ]]; then
    words=$(sed -nE "s/^  $previous ([^ ]+).*/\1/p" <<<"$help" | tr '|' '\n' | grep -v '[[:upper:]]')
  else
    words=$(sed -nE 's/^  ([a-z]+) .*/\1/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _quiltsim quiltsim
