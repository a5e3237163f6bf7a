# shellcheck shell=bash
# Completion for bash, and for zsh after `autoload -U bashcompinit && bashcompinit`.

# _tutti_words TUTTI COMMAND PREVIOUS CURRENT: what may come next. Files are the shell's affair.
_tutti_words() {
  case $3 in
  --cluster) "$1" topo --format csv | sed -n '2,$s/,.*//p' ;;
  --algo) "$1" algos --format csv | sed -n '2,$s/,.*//p' ;;
  --format) echo table csv json ;;
  --executor) echo any microsoft azure rccl ;;
  --to) echo hccl nccl-tuner msccl ;;
  --transport) echo auto shm tcp verbs vendor ;;
  --op)
    echo allreduce reduce broadcast scatter allgather allgatherv reducescatter reducescatterv \
      alltoall alltoallv alltoallvc sendrecv barrier
    ;;
  *) [[ $4 != -* ]] || "$1" "$2" --help | grep -oE '^ +(-[a-z], )?--[a-z-]+' | grep -oE -- '--.*' ;;
  esac
}

_tutti() {
  local current=${COMP_WORDS[COMP_CWORD]} tutti=${COMP_WORDS[0]} words word
  if [ "$COMP_CWORD" -eq 1 ]; then
    words=$("$tutti" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p')
  else
    words=$(_tutti_words "$tutti" "${COMP_WORDS[1]}" "${COMP_WORDS[COMP_CWORD - 1]}" "$current" 2>/dev/null)
  fi
  COMPREPLY=()
  while read -r word; do
    COMPREPLY+=("$word")
  done < <(compgen -W "$words" -- "$current")
}

complete -o default -F _tutti tutti
