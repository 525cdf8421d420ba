package relay

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"syscall"
)

// tree reaches the entries of a directory, and nothing outside it. It keeps
// the last one's parent open, since the next usually has the same.
type tree struct {
	root       *os.Root
	parent     *os.Root
	parentPath string
}

// locate returns the directory that a path is in, which is valid until the next call, and its name there.
func (t *tree) locate(at string) (*os.Root, string, error) {
	dir, name := path.Split(at)
	if dir == "" {
		return t.root, name, nil
	}
	if dir != t.parentPath {
		parent, err := t.root.OpenRoot(dir)
		if err != nil {
			return nil, "", err
		}
		t.close()
		t.parent, t.parentPath = parent, dir
	}
	return t.parent, name, nil
}

func (t *tree) close() {
	if t.parent != nil {
		_ = t.parent.Close()
	}
}

// contents reads the files of a manifest as one. It opens none before it needs
// a byte of it, so it can follow a copy that is still being written.
type contents struct {
	tree
	manifest io.Reader
	// skip is how many bytes are yet to be passed over.
	skip int64
	// current is the open file, of which so much is left.
	current *os.File
	left    int64
}

func (c *contents) Read(p []byte) (int, error) {
	for c.left == 0 {
		if err := c.openNext(); err != nil {
			return 0, err
		}
	}
	n, err := c.current.Read(p[:min(int64(len(p)), c.left)])
	c.left -= int64(n)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s has become shorter", c.current.Name())
	}
	return n, err
}

func (c *contents) openNext() error {
	e, err := readEntry(c.manifest)
	if err != nil {
		return err
	}
	if e.Size <= c.skip {
		c.skip -= e.Size
		return nil
	}
	dir, name, err := c.locate(e.path)
	if err != nil {
		return err
	}
	_ = c.current.Close()
	// Without the flag, a pipe that was put in the file's place would block for ever.
	if c.current, err = dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err != nil {
		return err
	}
	if c.skip > 0 {
		_, err = c.current.Seek(c.skip, io.SeekStart)
	}
	c.left, c.skip = e.Size-c.skip, 0
	return err
}

func (c *contents) close() {
	_ = c.current.Close()
	c.tree.close()
}
