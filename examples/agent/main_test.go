package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/agent"
	"github.com/paddock/paddock/warmup/relay"
)

const anyPort = "--listen=127.0.0.1:0"

func TestACopyPrintsItsProgress(t *testing.T) {
	key, from, to := rand.Text(), t.TempDir(), t.TempDir()
	t.Setenv(agent.KeyVariable, key)
	require.NoError(t, os.WriteFile(filepath.Join(from, "weights"), []byte("data"), 0o644))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go relay.Serve(t.Context(), relay.Transfer{Dir: from, Key: key, Listener: listener}, nil) //nolint:errcheck // The copy would fail.

	var out bytes.Buffer
	require.Zero(t, run(t.Context(), []string{"copy", anyPort, "--dir", to, "--from", listener.Addr().String()}, &out, t.Output()))
	assert.FileExists(t, filepath.Join(to, "weights"))
	var done, total, rate int64
	_, err = fmt.Fscanf(&out, agent.ProgressFormat, &done, &total, &rate)
	require.NoError(t, err)
	assert.Positive(t, done)
	assert.Equal(t, total, done)
}

func TestServingGoesByTheSeal(t *testing.T) {
	t.Setenv(agent.KeyVariable, rand.Text())
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, c := range []struct {
		name, seal string
		must       bool
		want       string
	}{
		{name: "one that matches", seal: "1 4\n", must: true},
		{name: "none"},
		{name: "none where there must be one", must: true, want: "its seal cannot be read"},
		{name: "an unreadable one", seal: "what", want: "its seal cannot be read"},
		{name: "another", seal: "2 4\n", want: "it has 1 files of 4 bytes, and was filled with 2 of 4"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "weights"), []byte("data"), 0o644))
			if c.seal != "" {
				require.NoError(t, os.WriteFile(dir+".seal", []byte(c.seal), 0o644))
			}
			args := []string{"serve", anyPort, "--dir", dir, "--seal", dir + ".seal", fmt.Sprint("--must-be-sealed=", c.must), "--error-file", dir + ".error"}
			status := run(stopped, args, io.Discard, io.Discard)
			if c.want == "" {
				assert.Zero(t, status)
				return
			}
			assert.Equal(t, agent.ExitDamaged, status)
			message, err := os.ReadFile(dir + ".error")
			require.NoError(t, err)
			assert.Contains(t, string(message), c.want)
		})
	}
}

func TestStatuses(t *testing.T) {
	assert.Equal(t, agent.ExitDiskFull, statusOf(&os.PathError{Err: syscall.ENOSPC}))
	assert.Equal(t, agent.ExitUnreachable, statusOf(relay.ErrUnreachable))
	for _, args := range [][]string{nil, {"fetch"}, {"serve"}, {"copy", "--dir", "."}, {"serve", "--dir", ".", "more"}, {"serve", "--what"}} {
		assert.Equal(t, 2, run(t.Context(), args, io.Discard, io.Discard), "%q", args)
	}
}
