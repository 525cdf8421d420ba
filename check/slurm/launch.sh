#!/bin/sh
# The batch script of a group. Slurm runs it on one worker, and it starts a rank on each.
# Its status is all that comes back: 100 plus the first rank that failed, or 99 if
# srun failed with no such rank.
failed=$(srun --nodes="$WORLD_SIZE" --ntasks="$WORLD_SIZE" --ntasks-per-node=1 --cpu-bind=none \
	--kill-on-bad-exit=1 --export=ALL --input=none /bin/sh -c "$PADDOCK_RANK_SCRIPT")
status=$?

# Prints the first rank that ended in this way. A site's task prolog may print lines of its own.
first() {
	printf '%s\n' "$failed" | sed -n "s/^paddock: rank \([0-9][0-9]*\) $1\$/\1/p" | sed -n 1p
}

# Slurm kills the other ranks once one has failed, and their lines may overtake that one's.
rank=$(first failed)
[ -n "$rank" ] || rank=$(first "was killed")
[ -z "$rank" ] || exit $((100 + rank))
[ "$status" = 0 ] || exit 99
