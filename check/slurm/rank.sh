# Runs the check's script as this worker's rank. Slurm numbers the workers in an order of its own.
set -f
rank=0
for member in $PADDOCK_GROUP; do
	[ "${member%%=*}" != "$SLURMD_NODENAME" ] || break
	rank=$((rank + 1))
done
[ "$rank" -lt "$WORLD_SIZE" ] || exit 1

# Slurm's address for a worker is often a name.
# shellcheck disable=SC2046
set -- $(getent ahosts "$PADDOCK_FIRST_ADDRESS")
[ $# -gt 0 ] || exit 1
export RANK="$rank" NODE_NAME="${member#*=}" MASTER_ADDR="$1"
export PET_NODE_RANK="$RANK" PET_MASTER_ADDR="$MASTER_ADDR"

# No file is written, so none is left behind by a rank that is killed.
"$PADDOCK_INTERPRETER" ${PADDOCK_ARGUMENT:+"$PADDOCK_ARGUMENT"} /dev/fd/3 >/dev/null 2>&1 3<<SCRIPT
$PADDOCK_SCRIPT
SCRIPT
case $? in
0) exit 0 ;;
137 | 143) echo "paddock: rank $rank was killed" ;; # by SIGKILL or SIGTERM
*) echo "paddock: rank $rank failed" ;;
esac
exit 1
