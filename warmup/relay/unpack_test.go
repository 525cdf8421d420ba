package relay

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func manifestOf(t testing.TB, entries ...entry) []byte {
	var manifest bytes.Buffer
	for _, e := range entries {
		e.UID, e.GID = uint32(os.Getuid()), uint32(os.Getgid())
		require.NoError(t, e.writeTo(&manifest))
	}
	return manifest.Bytes()
}

func fileAt(path string) entry {
	return entry{path: path, attributes: attributes{Kind: file, Mode: 0o755 | fs.ModeSetuid | fs.ModeSetgid, Size: 2}}
}

func directoryAt(path string) entry { return entry{path: path, attributes: attributes{Mode: 0o777}} }

func linkAt(k kind, path, target string) entry {
	return entry{path: path, target: target, attributes: attributes{Kind: k}}
}

// unpackBeside unpacks next to a file and a directory, and fails the test if anything outside changes.
func unpackBeside(t *testing.T, manifest []byte) (dir string, _ error) {
	outer := t.TempDir()
	dir = filepath.Join(outer, "cache")
	outside := filepath.Join(outer, "outside")
	require.NoError(t, os.Mkdir(dir, 0o755))
	require.NoError(t, os.Mkdir(outside, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(outside, "secret"), []byte("secret"), 0o600))
	before := describe(t, outer)
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()

	err = unpack(root, io.NewSectionReader(bytes.NewReader(manifest), 0, int64(len(manifest))), strings.NewReader("some contents"))
	unlock(dir)
	moved := filepath.Join(t.TempDir(), "cache")
	require.NoError(t, os.Rename(dir, moved))
	after := describe(t, outer)
	delete(before, "/cache")
	// The rename has changed the time, but nothing may change the mode or the owner.
	before[""], after[""] = before[""][:strings.LastIndex(before[""], " ")], after[""][:strings.LastIndex(after[""], " ")]
	require.Equal(t, before, after)
	return moved, err
}

func escapes(t testing.TB) map[string][]byte {
	out := linkAt(symlink, "out", "../outside")
	return map[string][]byte{
		"dots":                         manifestOf(t, fileAt("../outside/new")),
		"the parent":                   manifestOf(t, directoryAt("..")),
		"dots further down":            manifestOf(t, directoryAt("a"), fileAt("a/../../outside/new")),
		"an absolute path":             manifestOf(t, fileAt("/new")),
		"a file through a link":        manifestOf(t, out, fileAt("out/new")),
		"a file over a link":           manifestOf(t, linkAt(symlink, "out", "../outside/secret"), fileAt("out")),
		"a directory over a link":      manifestOf(t, out, directoryAt("out")),
		"a hard link":                  manifestOf(t, linkAt(hardLink, "stolen", "../outside/secret")),
		"a hard link through a link":   manifestOf(t, out, linkAt(hardLink, "stolen", "out/secret")),
		"a kind that does not exist":   manifestOf(t, linkAt(hardLink+1, "device", "")),
		"more contents than there are": manifestOf(t, entry{path: "large", attributes: attributes{Kind: file, Size: 1 << 60}}),
		"half an entry":                manifestOf(t, fileAt("name"))[:36],
	}
}

func TestAStreamCannotReachOutside(t *testing.T) {
	for name, manifest := range escapes(t) {
		t.Run(name, func(t *testing.T) {
			_, err := unpackBeside(t, manifest)
			assert.Error(t, err)
		})
	}
}

func TestNoCopiedProgramRunsAsItsOwner(t *testing.T) {
	dir, err := unpackBeside(t, manifestOf(t, fileAt("program")))
	require.NoError(t, err)
	info, err := os.Stat(filepath.Join(dir, "program"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o755), info.Mode())
}

func FuzzUnpack(f *testing.F) {
	for _, manifest := range escapes(f) {
		f.Add(manifest)
	}
	f.Add(manifestOf(f, directoryAt("."), directoryAt("a"), fileAt("a/b"), linkAt(hardLink, "c", "a/b"), linkAt(symlink, "d", "a"), fileAt("d/e")))
	f.Fuzz(func(t *testing.T, manifest []byte) { _, _ = unpackBeside(t, manifest) })
}
