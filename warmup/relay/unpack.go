package relay

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// unpack makes what a manifest lists, and replaces nothing. It asks for more
// of the contents only once all that it has read is written.
func unpack(root *os.Root, manifest *io.SectionReader, contents io.Reader) error {
	u := unpacker{tree: tree{root: root}, contents: contents, buffer: make([]byte, 256<<10)}
	defer u.close()
	// A directory gets its mode and time last: the one may forbid writing, and writing changes the other.
	for _, pass := range []func(*entry) error{u.create, u.finishDirectory} {
		for e, err := range entries(manifest) {
			if err != nil {
				return err
			}
			if err := pass(&e); err != nil {
				return fmt.Errorf("copy %.200q: %w", e.path, err)
			}
		}
	}
	return nil
}

type unpacker struct {
	tree
	contents io.Reader
	buffer   []byte
}

func (u *unpacker) create(e *entry) error {
	dir, name, err := u.locate(e.path)
	switch {
	case err != nil:
		return err
	case e.Kind == file:
		return u.createFile(dir, name, e)
	case e.Kind == hardLink:
		return u.root.Link(e.target, e.path)
	case e.Kind == symlink:
		if err := dir.Symlink(e.target, name); err != nil {
			return err
		}
		return dir.Lchown(name, int(e.UID), int(e.GID))
	case e.path == ".":
		return nil
	}
	return dir.Mkdir(name, 0o700)
}

func (u *unpacker) createFile(dir *os.Root, name string, e *entry) error {
	// O_NONBLOCK means nothing to a file, and spares the system calls with which Go would set and clear it.
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	// No stream may plant a program that runs as another user.
	mode := e.Mode &^ (fs.ModeSetuid | fs.ModeSetgid)
	if err := errors.Join(u.fill(f, e.Size), f.Chown(int(e.UID), int(e.GID)), f.Chmod(mode), f.Close()); err != nil {
		return err
	}
	return dir.Chtimes(name, time.Time{}, time.Unix(0, e.Modified))
}

func (u *unpacker) fill(f *os.File, size int64) error {
	for size > 0 {
		n, err := io.ReadAtLeast(u.contents, u.buffer[:min(size, int64(len(u.buffer)))], 1)
		if err != nil {
			return err
		}
		if _, err := f.Write(u.buffer[:n]); err != nil {
			return err
		}
		size -= int64(n)
	}
	return nil
}

func (u *unpacker) finishDirectory(e *entry) error {
	if e.Kind != directory {
		return nil
	}
	dir, name, err := u.locate(e.path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Lchown(name, int(e.UID), int(e.GID)), dir.Chtimes(name, time.Time{}, time.Unix(0, e.Modified)), dir.Chmod(name, e.Mode))
}
