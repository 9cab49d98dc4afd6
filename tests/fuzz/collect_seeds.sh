#!/bin/bash
# Stands in for quantize_model during the Python tests: runs TFLQ_REAL_TOOL, then keeps the small
# files that the command line names, in TFLQ_SEEDS/<extension>/.
"$TFLQ_REAL_TOOL" "$@"
status=$?
paths=()
for argument; do
  if [[ ($argument == /*/* || $argument != [/.-]*) && -e $argument ]]; then paths+=("$argument"); fi
done
((${#paths[@]} > 0)) || exit $status
while read -r sum file; do
  extension=${file##*.}
  folder=$TFLQ_SEEDS/${extension,,}
  [[ -d $folder ]] || mkdir -p "$folder"
  [[ -e $folder/$sum ]] || cp "$file" "$folder/$sum"
done < <(find "${paths[@]}" -type f -size -24k -name '*.*' -exec md5sum {} +) 2>/dev/null
exit $status
