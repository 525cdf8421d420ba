package labtest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const processLogPrefix = "process-"

// Process is a program that runs beside a test.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
	err     error
}

// Start runs a program until the test ends, after the cleanups that are
// registered later. Until then its output is part of each [Dump].
func Start(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	log, err := os.CreateTemp(filepath.Join(Dir(), "log"), processLogPrefix+filepath.Base(name)+"-*.log")
	require.NoError(t, err)
	p := &Process{cmd: exec.CommandContext(context.Background(), name, args...), logPath: log.Name(), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	require.NoError(t, p.cmd.Start())
	require.NoError(t, log.Close())
	go func() {
		p.err = p.cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		require.NoError(t, os.Remove(p.logPath))
	})
	return p
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns once the process has ended, with the error of its exit status.
func (p *Process) Wait(t testing.TB) error {
	t.Helper()
	Eventually(t, p.cmd.String()+" ends", func() error {
		if !p.Exited() {
			return errors.New("it still runs")
		}
		return nil
	})
	return p.err
}

// WaitLog waits until the process has printed some text.
func (p *Process) WaitLog(t testing.TB, text string) {
	t.Helper()
	Eventually(t, p.cmd.String()+" prints "+text, func() error {
		if !strings.Contains(p.Log(t), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

// Kill sends SIGKILL and waits for the end. A process that has ended is left alone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-p.done:
		require.NoError(t, p.err, tail(p.Log(t)))
	case <-time.After(Patience):
		t.Fatalf("%s ignores SIGTERM:\n%s", p.cmd, tail(p.Log(t)))
	}
}

// Log returns all that the process has printed.
func (p *Process) Log(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(p.logPath)
	require.NoError(t, err)
	return string(text)
}
