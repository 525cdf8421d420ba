package relay

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	testKey = "a key that is long enough to pass"
	// largeFile spans enough blocks for a fault to come in the middle.
	largeFile = 12*blockSize + 17
)

// sample makes a directory with one of everything.
func sample(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	large := make([]byte, largeFile)
	_, _ = rand.Read(large)
	for _, err := range []error{
		os.MkdirAll(at("blobs/empty"), 0o755), os.MkdirAll(at("snapshots/main"), 0o750), os.Mkdir(at("locked"), 0o755),
		os.WriteFile(at("blobs/weights"), large, 0o644), os.WriteFile(at("blobs/nothing"), nil, 0o400),
		os.WriteFile(at("run"), []byte("#!/bin/sh"), 0o755), os.WriteFile(at("locked/a name\nwith \xff"), []byte("odd"), 0o644),
		os.Link(at("run"), at("snapshots/run")),
		os.Symlink("../../blobs/weights", at("snapshots/main/weights")), os.Symlink("/usr/bin/python3", at("python")),
		os.Chtimes(at("run"), time.Time{}, time.Unix(1e9, 5)), os.Chmod(at("locked"), 0o555), os.Chmod(dir, 0o775),
	} {
		require.NoError(t, err)
	}
	t.Cleanup(func() { unlock(dir) })
	return dir
}

// unlock lets a user other than root delete a directory.
func unlock(dir string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && d.IsDir() {
			return os.Chmod(path, 0o700)
		}
		return nil
	})
}

// describe lists all that a copy has to keep.
func describe(t testing.TB, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name, stat := path[len(dir):], info.Sys().(*syscall.Stat_t)
		all[name] = fmt.Sprint(info.Mode(), stat.Uid, stat.Gid, " ")
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			target, err := os.Readlink(path)
			all[name] += target
			return err
		case 0:
			data, err := os.ReadFile(path)
			all[name] += fmt.Sprintf("%x %d %d", sha256.Sum256(data), stat.Nlink, info.ModTime().UnixNano())
			return err
		}
		all[name] += fmt.Sprint(info.ModTime().UnixNano())
		return nil
	}))
	return all
}

// link is a machine's listener. It counts what the machine sends, and lets a test hold that up or cut it.
type link struct {
	net.Listener
	sent atomic.Int64
	// before, if set, is called ahead of each write with the count so far.
	before func(sent int64) error
}

func newLink(t testing.TB) *link {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return &link{Listener: listener}
}

func (l *link) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return linkConn{conn, l}, err
}

type linkConn struct {
	net.Conn
	link *link
}

func (c linkConn) Write(p []byte) (int, error) {
	if c.link.before != nil {
		if err := c.link.before(c.link.sent.Load()); err != nil {
			_ = c.Close()
			return 0, err
		}
	}
	c.link.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// machine is a holder or a copier.
type machine struct {
	Transfer
	link *link
	done chan error
}

func newMachine(t testing.TB, dir string) *machine {
	l := newLink(t)
	t.Cleanup(func() { unlock(dir) })
	// With this much patience, no test's outcome depends on how busy the machine is.
	return &machine{Transfer{Dir: dir, Key: testKey, Listener: l, Patience: 10 * time.Minute}, l, make(chan error, 1)}
}

func (m *machine) address() string { return m.Listener.Addr().String() }

func (m *machine) run(t testing.TB, do func(context.Context) error) *machine {
	var running sync.WaitGroup
	running.Go(func() { m.done <- do(t.Context()) })
	t.Cleanup(running.Wait)
	return m
}

func (m *machine) serve(t testing.TB, want *Measure) *machine {
	return m.run(t, func(ctx context.Context) error { return Serve(ctx, m.Transfer, want) })
}

// joinAndPause starts a copy, and returns once it has written its first block. It goes on when resume is closed.
func (m *machine) joinAndPause(t testing.TB, holder *machine, resume <-chan struct{}) *machine {
	begun := make(chan struct{})
	pause := sync.OnceFunc(func() {
		close(begun)
		select {
		case <-resume:
		case <-t.Context().Done():
		}
	})
	m.run(t, func(ctx context.Context) error {
		return Copy(ctx, m.Transfer, holder.address(), func(_, _ int64) { pause() })
	})
	select {
	case <-begun:
	case err := <-m.done:
		require.FailNow(t, "the copy ended before its first block", "%v", err)
	}
	return m
}

func TestEachLinkOfALineCarriesTheDataOnce(t *testing.T) {
	holder, resume := newMachine(t, sample(t)).serve(t, nil), make(chan struct{})
	line := []*machine{holder}
	for range 5 {
		line = append(line, newMachine(t, t.TempDir()).joinAndPause(t, holder, resume))
	}
	close(resume)
	for _, copier := range line[1:] {
		require.NoError(t, <-copier.done)
		assert.Equal(t, describe(t, holder.Dir), describe(t, copier.Dir))
	}
	for i, m := range line[:len(line)-1] {
		assert.InEpsilon(t, largeFile, m.link.sent.Load(), 0.05, "what machine %d sent", i)
	}
}

func TestACopyGoesOnWithAnotherSource(t *testing.T) {
	const fault = 6 * blockSize
	for name, spoil := range map[string]func(middle *machine) error{
		"dies": func(*machine) error { return io.ErrClosedPipe },
		"has a changed byte": func(middle *machine) error {
			f, err := os.OpenFile(filepath.Join(middle.Dir, "blobs/weights"), os.O_WRONLY, 0)
			if err == nil {
				_, _ = f.WriteAt([]byte("not what the holder has"), fault+2*blockSize)
				_ = f.Close()
			}
			return nil
		},
	} {
		t.Run("when its own "+name, func(t *testing.T) {
			holder, resume := newMachine(t, sample(t)).serve(t, nil), make(chan struct{})
			middle := newMachine(t, t.TempDir())
			middle.link.before = func(sent int64) error {
				if sent < fault {
					return nil
				}
				awaitFile(t, filepath.Join(middle.Dir, "run"))
				return spoil(middle)
			}
			middle.joinAndPause(t, holder, resume)
			last := newMachine(t, t.TempDir()).joinAndPause(t, holder, resume)
			close(resume)
			require.NoError(t, <-last.done)
			assert.Equal(t, describe(t, holder.Dir), describe(t, last.Dir))
			again := holder.link.sent.Load() - largeFile
			assert.Greater(t, again, int64(2*blockSize), "the rest came from the holder")
			assert.Less(t, again, int64(largeFile-fault+2*blockSize), "and only the rest")
		})
	}
}

func awaitFile(t *testing.T, path string) {
	if _, err := os.Stat(path); err != nil {
		assert.Eventually(t, func() bool { _, err := os.Stat(path); return err == nil }, time.Minute, time.Millisecond)
	}
}

func TestACopyGetsPastASourceThatIsAliveAndStuck(t *testing.T) {
	const patience = 3 * time.Second
	holder, stuck, last := newMachine(t, sample(t)), newMachine(t, t.TempDir()), newMachine(t, t.TempDir())
	holder.Patience, stuck.Patience, last.Patience = patience, patience, patience
	stuck.joinAndPause(t, holder.serve(t, nil), nil)
	require.NoError(t, Copy(t.Context(), last.Transfer, holder.address(), nil))
	assert.Equal(t, describe(t, holder.Dir), describe(t, last.Dir))
}

func TestACopyFailsWhenItsHolderDies(t *testing.T) {
	holder := newMachine(t, sample(t))
	holder.link.before = func(sent int64) error {
		if sent > 3*blockSize {
			return io.ErrClosedPipe
		}
		return nil
	}
	err := Copy(t.Context(), newMachine(t, t.TempDir()).Transfer, holder.serve(t, nil).address(), nil)
	require.ErrorContains(t, err, "read from the holder")
	assert.NotErrorIs(t, err, ErrUnreachable)
}

func TestOnlyTheTransfersKeyOpensIt(t *testing.T) {
	holder, stranger := newMachine(t, sample(t)).serve(t, nil), newMachine(t, t.TempDir())
	stranger.Key, stranger.Patience = rand.Text(), 200*time.Millisecond
	require.ErrorIs(t, Copy(t.Context(), stranger.Transfer, holder.address(), nil), ErrUnreachable)
	assert.Len(t, describe(t, stranger.Dir), 1)

	t.Log("Nor is a client served that would trust any holder.")
	config, err := tlsFor(stranger.Key)
	require.NoError(t, err)
	config.InsecureSkipVerify = true
	_, err = newPeers(&holder.Transfer, config, holder.address()).request(t.Context(), http.MethodGet, holder.address(), "/stream?offset=0")
	require.Error(t, err)
	assert.Less(t, holder.link.sent.Load(), int64(blockSize))

	stranger.Key = "short"
	assert.ErrorContains(t, Serve(t.Context(), stranger.Transfer, nil), "at least 26")
}

func TestAHolderThatIsDamagedSaysSo(t *testing.T) {
	links := int64(len("../../blobs/weights") + len("/usr/bin/python3"))
	whole := Measure{Files: 7, Bytes: largeFile + 2*9 + 3 + links}
	holder := newMachine(t, sample(t)).serve(t, &whole)
	require.NoError(t, Copy(t.Context(), newMachine(t, t.TempDir()).Transfer, holder.address(), nil))

	require.NoError(t, os.Truncate(filepath.Join(holder.Dir, "blobs/weights"), 2*blockSize))
	require.Error(t, Copy(t.Context(), newMachine(t, t.TempDir()).Transfer, holder.address(), nil))
	assert.ErrorIs(t, <-holder.done, ErrDamaged, "while it serves")
	assert.ErrorIs(t, <-newMachine(t, holder.Dir).serve(t, &whole).done, ErrDamaged, "before it serves")
	assert.ErrorIs(t, <-newMachine(t, filepath.Join(holder.Dir, "gone")).serve(t, nil).done, ErrDamaged)
}

func TestACopyOfNothingIsEmptyAndOneReplacesNothing(t *testing.T) {
	empty, copier := newMachine(t, t.TempDir()).serve(t, &Measure{}), newMachine(t, t.TempDir())
	require.NoError(t, Copy(t.Context(), copier.Transfer, empty.address(), nil))
	assert.Equal(t, describe(t, empty.Dir), describe(t, copier.Dir))

	holder := newMachine(t, sample(t)).serve(t, nil)
	assert.ErrorIs(t, Copy(t.Context(), newMachine(t, sample(t)).Transfer, holder.address(), nil), fs.ErrExist)
}
