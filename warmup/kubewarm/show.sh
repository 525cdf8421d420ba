# Usage: [PATH LINK KIND]...
# Looks at each version, and then points each link at its version. If one is damaged, the status is 30.
# KIND is "scratch", "cache", or "rebooted" for a cache whose node has restarted since its warm-up.
#
# PATH.seal holds a version's count of files and bytes. It exists only once the version is on the disk.
cd /root-0

measure() {
	find "$1" -xdev -mindepth 1 ! -type d -exec stat -c %s {} + 2>/dev/null | awk '{ sum += $1 } END { printf "%.0f %.0f\n", NR, sum }'
}

# filled_through PATH: prints the link by which a warm-up reaches it, if there is one.
filled_through() {
	for filling in "${1%/*}"/*.filling; do
		[ "$(readlink "$filling")" != "${1#*/}" ] || echo "$filling"
	done
}

# is_whole PATH KIND
is_whole() {
	is_directory "$1" || return 1
	if [ "$2" = scratch ]; then return 0; fi
	if [ -e "$1.seal" ]; then
		[ "$(measure "$1")" = "$(cat "$1.seal")" ]
		return
	fi
	# A warm-up may leave nothing, but only the one that has just run gets that benefit of the doubt.
	[ "$2" != rebooted ] && [ -n "$(filled_through "$1")$(ls -A "$1")" ]
}

seal() {
	measure "$1" >"$1.new"
	sync -f "$1"
	mv "$1.new" "$1.seal"
}

# point LINK TARGET: a rename replaces a link in one step.
point() {
	mkdir -p "${1%/*}"
	# A directory in the link's place is a version that pods may be reading, or else was made by the container runtime.
	if is_directory "$1"; then
		if [ -e "$1.old" ]; then remove "$1"; else mv "$1" "$1.old"; fi
	fi
	ln -sfn "$2" "$1.new"
	mv -T "$1.new" "$1"
}

look() {
	damaged=
	while [ $# -gt 0 ]; do
		if ! is_whole "$1" "$3"; then
			damaged="$damaged $1"
			point "$2" nothing
		fi
		shift 3
	done
	[ -z "$damaged" ] || { echo "not as filled:$damaged" >&2; exit 30; }
}

look "$@"
while [ $# -gt 0 ]; do
	path=$1 link=$2 kind=$3
	shift 3
	[ "$kind" = scratch ] || [ -e "$path.seal" ] || seal "$path"
	rm -f $(filled_through "$path")
	if [ "${link%/*}" != "${path%/*}" ]; then
		point "$link" "../$path"
	elif [ "$link" != "$path" ]; then
		point "$link" "${path#*/}"
	fi
done
