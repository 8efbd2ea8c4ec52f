#!/usr/bin/env bash
# Tries the kiln, kilnd and kiln_demo that are on PATH. With --debian, also plugins, manual and completion.
set -euo pipefail
cd "$(mktemp -d)"
export XDG_CACHE_HOME=$PWD/cache

expect() { [[ $2 == *"$1"* ]] || { echo "expected '$1', got '$2'" >&2 && exit 1; }; }

kilnd --listen unix:socket &
trap 'kill $!; wait; rm -rf "$PWD"' EXIT
kiln health --server unix:socket --timeout 60
kiln_demo unix:socket

echo 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_INT32 } } }' >model.pbtxt
expect -7 "$(kiln run model.pbtxt --feed 'x=[7]')"
expect -7 "$(kiln run model.pbtxt --feed 'x=[7]' --server unix:socket)"

[[ ${1:-} == --debian ]] || exit 0
example=/usr/share/doc/graphkiln/examples/plugin
cc -shared -fPIC $example/running_mean.c -o running_mean.so
expect "1, 2" "$(kiln run $example/model.pbtxt --plugin running_mean.so --feed 'x=[4,8]')"
expect --max-queue "$(man kilnd)"
expect --input "$(man kiln job-run)"

offers() {
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  _kiln "$1" "${!#}"
  echo "${COMPREPLY[*]}"
}
# shellcheck source=deploy/debian/completion.bash
source /usr/share/bash-completion/completions/kiln
expect "partition" "$(offers kiln pa)"
expect "resume results" "$(offers kiln job re)"
expect "--feed --fetch" "$(offers kiln run model.pb --fe)"
expect "--listen" "$(offers kilnd --li)"
