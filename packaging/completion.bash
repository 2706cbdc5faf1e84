# shellcheck shell=bash
# Completion for swav-train. Commands, flags, recipes and config keys come from the program itself.

_swav_train() {
  local program=${1/#\~/$HOME} word=$2 previous=$3 command=() commands choices
  [[ $word == = || $previous == = ]] && return # A value: readline offers files.
  commands=$("$program" --help | sed -nE '/^SUBCOMMANDS/I,/^$/ s/^  ([a-z]+) .*/\1/p')
  if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
    command=("${COMP_WORDS[1]}")
  fi

  if [[ $word == -* ]]; then
    choices=$("$program" "${command[@]}" --help | grep -oE -- '--[a-z][a-z_-]*')
  elif ((COMP_CWORD == 1)); then
    choices=$commands$'\n'$("$program" recipes)
  elif [[ $previous == bench ]]; then
    choices="loader step kernels"
  elif [[ $previous =~ ^(recipes|preview|loader|step|kernels)$ ]]; then
    choices=$("$program" recipes)
  elif [[ ${command[*]} =~ ^(bench|preview|)$ && $previous != -* ]]; then
    choices=$("$program" options --markdown |
      sed -nE '/^## Stored metadata/q; s/^\| .([a-z][a-z0-9_.]*).[ *].*/\1=/p')
    compopt -o nospace 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    return
  else
    return
  fi
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen -f -W "$choices" -- "$word")
}

complete -o default -F _swav_train swav-train
