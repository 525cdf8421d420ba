# Empties the directory given as the argument.
set -eu
cd "$1"

# rm works with whole paths, so it cannot reach the bottom of a very deep tree.
# Each round moves what lies beyond 1,000 bytes back to the top.
long=$(printf '%01000d' 0 | tr 0 '?')
while :; do
	errors=$(find . -mindepth 1 -maxdepth 1 -exec rm -rf {} + 2>&1 | tail -c 500)
	[ -n "$(find . -mindepth 1 -maxdepth 1)" ] || exit 0
	moved=$(find . -type d -path "$long*" -prune -exec sh -c 'mv "$1" "$(mktemp -d -p .)" && echo yes' sh {} \;)
	[ -n "$moved" ] || { echo "files remain: $errors" >&2; exit 1; }
done
