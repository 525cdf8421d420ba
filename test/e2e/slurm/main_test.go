//go:build e2e

// Package slurm_test runs checks on Debian's real Slurm.
package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/test/labtest"
)

const restURL = "http://127.0.0.1:6820"

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Simulated: 3, Build: []string{labtest.OperatorPackage, "./examples/paddockctl"}})
}

func slurmPath(name string) string { return filepath.Join(labtest.Dir(), "slurm", name) }

var started sync.Once

// useSlurm starts Slurm for the first test, and leaves it with no job or drain after each.
func useSlurm(t *testing.T) {
	t.Helper()
	t.Setenv("SLURM_CONF", slurmPath("slurm.conf"))
	started.Do(func() { labtest.Run(t, labtest.Path("test/lab/slurm")) })
	t.Cleanup(func() {
		labtest.Run(t, "scancel", "--partition", "main")
		labtest.Run(t, "scontrol", "update", "nodename=w[1-3]", "state=undrain")
		labtest.Eventually(t, "the workers are idle", func() error {
			return equal("3 idle", labtest.Run(t, "sinfo", "--noheader", "--format", "%D %T"))
		})
	})
}

// drained returns a line for each drained worker, with its reason.
func drained(t *testing.T) string {
	t.Helper()
	return labtest.Run(t, "sinfo", "--noheader", "--Node", "--states", "drain", "--format", "%N %E")
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func equal[T comparable](want, got T) error {
	if want != got {
		return fmt.Errorf("want %+v, have %+v", want, got)
	}
	return nil
}
