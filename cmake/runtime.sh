#!/bin/sh
# Usage: runtime.sh OUTPUT OBJECT...
# Makes the runtime library. Its internal names get a prefix, so that they clash with none of the
# user's. Its tables refer to their entries weakly, so that only what a model's object file names is
# linked (src/export/object.c).
set -eu
output=$1
shift
work=$output.parts
rm -rf "$output" "$work"
mkdir "$work"

number=0
for object; do
  case $object in
  */routines/routine.c.o) weak='*_routine' ;;
  */contraction/contraction.c.o) weak='*_microkernels' ;;
  */exec/machine.c.o) weak='contraction_rows*' ;;
  */exec/run.c.o) weak=exchange_across ;; # A model has no other ranks.
  */base/status.c.o) weak='sy_*' ;;       # libsystolic.a has these too.
  *) weak= ;;
  esac
  number=$((number + 1))
  "$OBJCOPY" --wildcard ${weak:+"--weaken-symbol=$weak"} "$object" "$work/$number-${object##*/}"
done

"$NM" --defined-only --extern-only --format=just-symbols "$work"/*.o |
  sed -n '/^sy_/!s/^[a-z][a-z0-9_]*$/& sy_runtime_&/p' | sort -u >"$work/names"
"$AR" rcsD "$work/all.a" "$work"/*.o
"$OBJCOPY" --strip-debug --redefine-syms="$work/names" "$work/all.a" "$output"
rm -r "$work"
