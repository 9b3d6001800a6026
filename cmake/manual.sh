#!/bin/sh
# Usage: manual.sh SYSTOLIC OUTPUT
# Writes the command's man page from its own help.
set -eu
systolic=$1

# Turns help into roff. An indented line is a term and its meaning; a line that ends in a colon
# and has one word is a heading.
roff() {
  sed -E -e 's/\\/\\e/g; s/-/\\-/g; s/`([^`]*)`/\\fB\1\\fR/g' -e 's/^([.'\''])/\\\&\1/' \
    -e 's/^Usage: (.*)/\\fB\1\\fR/' \
    -e 's/^([A-Za-z]+):$/.SH \U\1/' \
    -e 's/^  (\\-[^ ]*( [^ ]+)?) {2,}(.*)/.TP\n\\fB\1\\fR\n\3/' \
    -e 's/^  ([^ ]+) +(.*)/.TP\n\\fB\1\\fR\n\2/' \
    -e 's/^$/.PP/'
}

{
  echo ".TH SYSTOLIC 1 \"\" \"$("$systolic" --version)\" \"User Commands\""
  printf '%s\n' '.SH NAME' 'systolic \- compile and run XLA programs' '.SH DESCRIPTION'
  "$systolic" --help | roff
  echo '.SH COMMANDS'
  for command in $("$systolic" --help | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p'); do
    echo ".SS $command"
    "$systolic" "$command" --help | roff
  done
  printf '%s\n' '.SH SEE ALSO' 'The manual, in \fIshare/doc/systolic\fR, starting with \fIcommand.md\fR.'
} >"$2.part"
mv "$2.part" "$2"
