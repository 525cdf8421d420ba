# Usage: KEEP [ROOT PATH]...
# Deletes each PATH, and sweeps the first root, which is the program's own.
keep=$1
shift
while [ $# -gt 0 ]; do
	cd "$1"
	path=$2 tenant=${2%/*}
	shift 2
	if [ "$path" = "$tenant" ]; then
		if ! is_directory "$tenant" || among "$tenant" "$keep"; then continue; fi
		# A purge of the whole tenant is not to spare a version for the sake of its link.
		for link in "$tenant"/*; do
			[ ! -L "$link" ] || among "$tenant/$(readlink "$link")" "$keep" || rm "$link"
		done
		sweep_tenant "$tenant" "$keep"
		continue
	fi
	# A version that lay where a link now is has been moved aside.
	remove "$path.old"
	[ -L "$path" ] || remove "$path"
	rm -f "$path.seal"
	if is_directory "$tenant" && ! among "$tenant" "$keep" && [ -z "$(find "$tenant" -mindepth 1 -maxdepth 1 ! -type l)" ]; then
		remove "$tenant"
	fi
done
cd /root-0
sweep "$keep"
