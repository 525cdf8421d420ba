# Usage: KEEP SPARE [PATH LINK USER KIB]...
# Makes each directory for its user, or with no user for all, and points its link at it.
# If they lack the room to grow to their sizes, the status is 29 if deleting SPARE would do, and otherwise 28.
keep=$1 spare=$2
shift 2
cd /root-0
sweep "$keep"

# What du cannot reach counts as not held.
kib_in() { du -skx "$@" 2>/dev/null | awk '{ sum += $1 } END { printf "%.0f\n", sum }'; }

needed=0
while [ $# -gt 0 ]; do
	path=$1 link=$2 user=$3 size=$4
	shift 4
	# One that has been shown is finished.
	[ ! -e "$path.seal" ] || continue
	mkdir -p "$path"
	if [ -z "$user" ]; then
		chmod 777 "$path"
	else
		chown "$user" "$path"
		# The group is root's. It lets in a user that admission imposes on the warm-up.
		chmod ug+rwx "$path"
		remove "$link"
		ln -s "${path#*/}" "$link"
	fi
	if [ "$size" -gt 0 ]; then
		held=$(kib_in "$path")
		[ "$held" -ge "$size" ] || needed=$((needed + size - held))
	fi
done

blocks=$(stat -f -c '%a * %S' .)
free=$(($blocks / 1024))
[ "$needed" -gt "$free" ] || exit 0
freeable=0
[ -z "$spare" ] || freeable=$(kib_in $spare)
lack="the caches need $(((needed + 1023) / 1024)) MiB more, and the node's disk has $((free / 1024)) MiB free"
if [ "$needed" -le $((free + freeable)) ]; then
	echo "$lack; deleting kept caches" >&2
	exit 29
fi
echo "$lack and $((freeable / 1024)) MiB in kept caches; make room or lower their size" >&2
exit 28
