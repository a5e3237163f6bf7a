#!/bin/sh
# Usage: manual.sh TUTTI OUTPUT
# Writes the manual page from what the command says of itself.
set -eu
tutti=$1
export LC_ALL=C

escape() {
  sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\\&&/" -e 's/OPTION?/OPTION.../'
}

{
  cat <<END
.TH TUTTI 1 "" "$("$tutti" --version)" "User Commands"
.SH NAME
tutti \\- simulate, tune and run collective communication
.SH SYNOPSIS
.B tutti
.I COMMAND
.RI [ OPTION ...]
.SH DESCRIPTION
.B tutti
predicts how long collective operations take on a cluster, finds the best algorithm, split ratio and
loop size for it, and runs that very choice between real processes.
.SH COMMANDS
END
  for command in $("$tutti" --help | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p'); do
    echo ".SS $command"
    "$tutti" "$command" --help | escape | sed -E \
      -e '/^(Usage:|[A-Za-z]+ Options:|  tutti .*|  \\-h, .*|)$/d' \
      -e 's/^  (\\-[^ ]*( \\-[^ ]*)?) +/.TP\n.B \1\n/'
  done
  cat <<END
.SH EXIT STATUS
0 for success, 1 for a failed run or a wrong result, and 2 for bad input.
.SH SEE ALSO
The manual under
.IR share/doc/tutti .
END
} >"$2.new"
mv "$2.new" "$2"
