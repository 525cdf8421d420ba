package relay

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// Measure is the number of all that is in a directory, other than directories, and the sum of their sizes.
type Measure struct{ Files, Bytes int64 }

// indexer writes the manifest of a directory. Equal directories get equal manifests.
type indexer struct {
	manifest io.Writer
	measure  Measure
	// contents is the size of the stream's last part.
	contents int64
	// linked has the files of which more names are to come.
	linked map[uint64]*linkedFile
}

type linkedFile struct {
	path      string
	namesLeft uint64
}

// add lists what has that name in parent, and all below it. at is its path from the root.
func (x *indexer) add(parent *os.Root, name, at string) error {
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	e := entry{path: at, attributes: attributes{Mode: info.Mode(), UID: stat.Uid, GID: stat.Gid, Modified: info.ModTime().UnixNano()}}
	if info.IsDir() {
		return x.addDirectory(parent, name, e)
	}
	x.measure.Files++
	x.measure.Bytes += info.Size()
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		e.Kind, e.Modified = symlink, 0 // A copy's link has a time of its own.
		if e.target, err = parent.Readlink(name); err != nil {
			return err
		}
	case 0:
		if e.target = x.earlierName(stat, at); e.target != "" {
			e.Kind = hardLink
		} else {
			e.Kind, e.Size = file, info.Size()
		}
	default:
		return nil // A socket or a pipe holds no data.
	}
	x.contents += e.Size
	return e.writeTo(x.manifest)
}

func (x *indexer) addDirectory(parent *os.Root, name string, e entry) error {
	if err := e.writeTo(x.manifest); err != nil {
		return err
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := namesIn(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := x.add(dir, name, path.Join(e.path, name)); err != nil {
			return err
		}
	}
	return nil
}

// namesIn takes a fraction of the memory that [fs.ReadDir] does.
func namesIn(dir *os.Root) ([]string, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// earlierName returns the path under which a file was first listed, or "" if that is now.
func (x *indexer) earlierName(stat *syscall.Stat_t, at string) string {
	first := x.linked[stat.Ino]
	if first == nil {
		if stat.Nlink > 1 {
			x.linked[stat.Ino] = &linkedFile{at, uint64(stat.Nlink) - 1} //nolint:unconvert // Its type differs by platform.
		}
		return ""
	}
	if first.namesLeft--; first.namesLeft == 0 {
		delete(x.linked, stat.Ino)
	}
	return first.path
}
