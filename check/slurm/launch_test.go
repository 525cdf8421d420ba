package slurm

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARankThatSlurmKilledIsBlamedOnlyIfNoneFailedByItself(t *testing.T) {
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "srun"), []byte("#!/bin/sh\necho \"$PRINTED\"\nexit 1\n"), 0o700)) //nolint:gosec // It is a program.
	for printed, want := range map[string]int{
		"paddock: rank 2 was killed\npaddock: rank 1 failed":     exitOfRankZero + 1,
		"paddock: rank 2 failed\npaddock: rank 1 failed":         exitOfRankZero + 2,
		"paddock: rank 3 was killed\npaddock: rank 0 was killed": exitOfRankZero + 3,
		"a line of the site's prolog":                            99,
	} {
		launch := exec.CommandContext(t.Context(), "/bin/sh", "launch.sh")
		launch.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "PRINTED=" + printed}
		require.Error(t, launch.Run())
		assert.Equal(t, want, launch.ProcessState.ExitCode(), printed)
	}
}
