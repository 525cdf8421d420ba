# Functions for the scripts that delete. Paths are relative to a cache root, and have no spaces.
set -eu

x='[0-9a-f]'
uid=$x$x$x$x$x$x$x$x-$x$x$x$x-$x$x$x$x-$x$x$x$x-$x$x$x$x$x$x$x$x$x$x$x$x

# among WORD WORDS
among() { case " $2 " in *" $1 "*) return 0 ;; esac; return 1; }

is_directory() { [ -d "$1" ] && [ ! -L "$1" ]; }

# rm works with whole paths, so it cannot reach the bottom of a very deep tree.
# Each round moves what lies beyond 1,000 bytes back to the top.
empty() (
	cd "$1"
	long=$(printf '%01000d' 0 | tr 0 '?')
	while :; do
		errors=$(find . -mindepth 1 -maxdepth 1 -exec rm -rf {} + 2>&1 | tail -c 500)
		[ -n "$(find . -mindepth 1 -maxdepth 1)" ] || exit 0
		moved=$(find . -type d -path "$long*" -prune -exec sh -c 'mv "$1" "$(mktemp -d -p .)" && echo yes' sh {} \;)
		[ -n "$moved" ] || { echo "files remain: $errors" >&2; exit 1; }
	done
)

remove() {
	if is_directory "$1"; then
		empty "$1"
		rmdir "$1"
	else
		rm -f "$1"
	fi
}

# sweep_tenant DIRECTORY KEEP
sweep_tenant() {
	if ! is_directory "$1" || among "$1" "$2"; then return; fi
	case " $2" in *" $1/"*) ;; *) remove "$1"; return ;; esac
	# What a link leads to is in use, even if this task was planned before that was so.
	linked=
	for entry in "$1"/*; do
		[ ! -L "$entry" ] || linked="$linked $1/$(readlink "$entry")"
	done
	for entry in "$1"/*; do
		version=${entry%.old}
		version=${version%.seal}
		[ -L "$entry" ] || among "$version" "$2$linked" || remove "$entry"
	done
}

# sweep KEEP: deletes the caches that are not kept. Only a directory that is named by a UID holds any.
sweep() {
	for tenant in $uid; do sweep_tenant "$tenant" "$1"; done
}

