#!/bin/sh
# Fails when the second command is a GPU regression against the first, in any
# CI system. Leaves comment.md, report.html and the traces in $GATE_OUTPUT.
#
#   gate.sh 'base/build/bench' 'head/build/bench'
set -eu

if [ $# -ne 2 ]; then
	echo "usage: $0 BASE_COMMAND HEAD_COMMAND" >&2
	exit 2
fi
base=$1 head=$2
output=${GATE_OUTPUT:-gate-output}
config=${GATE_CONFIG:-$(dirname "$0")/gotrace.toml}
mkdir -p "$output"

compare() {
	status=0
	gotrace compare --base "$base" --head "$head" --config "$config" \
		--keep "$(mktemp -d "$output/traces.XXXXXX")" \
		--markdown "$output/comment.md" --html "$output/report.html" "$@" || status=$?
}

if [ -n "${GATE_VGPU:-}" ]; then
	# A machine with no GPU compares work only, for which one run is enough.
	compare --vgpu --runs 1
else
	compare --runs 5
	if [ "$status" -eq 3 ]; then
		compare --runs 15
	fi
fi

if [ "$status" -eq 3 ]; then
	echo "gate.sh: still inconclusive; see $output/comment.md" >&2
	exit 0
fi
exit "$status"
