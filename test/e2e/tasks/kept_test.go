//go:build e2e

package tasks

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

func keptPath(tenant, name string) string { return tenant + "/" + name + "-0123456789abcdef" }

func (f *fixture) underRoot(node string, elem ...string) string {
	return labtest.VarLib(node, f.root, filepath.Join(elem...))
}

func (f *fixture) purge(node, label string, keep []string, caches ...warmup.Location) run {
	return f.cache(warmup.Request{TaskRequest: f.request(node, "", warmup.StepPurge), Purge: caches, Label: label, Keep: keep})
}

func (f *fixture) show(node string, dirs ...warmup.Dir) run {
	return f.cache(warmup.Request{TaskRequest: f.request(node, "", warmup.StepShow), Show: dirs})
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o644))
}

func TestAPurgeFollowsNoLinkAndLeavesNoEmptyDirectoryUnderAnyRoot(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	leaving, staying := string(uuid.NewUUID()), string(uuid.NewUUID())
	f.path = keptPath(staying, "models")
	f.dirs(claimed, warmup.Dir{Path: f.path, Link: warmup.FillingLink(staying, "models"), User: 1000}).ends(paddock.TaskDone)
	neighbour := f.underRoot(claimed, keptPath(staying, "other"), "file")
	write(t, neighbour, []byte("kept"))
	write(t, labtest.VarLib(claimed, "former root", keptPath(leaving, "models"), "file"), nil)
	f.warm(claimed, script(1000, `cd /cache; mkdir locked; touch locked/file; chmod 0 locked
		ln -s ../other-0123456789abcdef up; ln -s /var/lib/paddock absolute; ln -s /root-0 mounted; chmod 0 .`)).ends(paddock.TaskDone)

	f.purge(claimed, f.owner.Label(), []string{keptPath(staying, "other")},
		warmup.Location{Root: f.caches.CacheRoot(), Path: f.path},
		warmup.Location{Root: f.caches.CacheRoot(), Path: keptPath(leaving, "never")},
		warmup.Location{Root: "/var/lib/former root", Path: keptPath(leaving, "models")},
		warmup.Location{Root: "/var/lib/former root", Path: keptPath(leaving, "models")},
	).ends(paddock.TaskDone)
	assert.NoDirExists(t, f.underRoot(claimed, f.path))
	assert.NoDirExists(t, f.underRoot(claimed, leaving))
	assert.NoDirExists(t, labtest.VarLib(claimed, "former root", leaving))
	assert.Equal(t, "kept", read(t, neighbour))
}

func TestAVersionThatLiesWhereItsLinkIsToGoMakesWayAndStaysForItsReaders(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	tenant, old := string(uuid.NewUUID()), f.dir("models", 1000).Path
	write(t, f.underRoot(claimed, old, "file"), []byte("old"))
	f.show(claimed, warmup.Dir{Path: old, Link: old}).ends(paddock.TaskDone)
	assert.Equal(t, "old", read(t, f.underRoot(claimed, old, "file")))
	reader, err := os.OpenRoot(f.underRoot(claimed, old))
	require.NoError(t, err)
	defer reader.Close()

	next := keptPath(tenant, "models")
	write(t, f.underRoot(claimed, next, "file"), []byte("new"))
	f.show(claimed, warmup.Dir{Path: next, Link: old}).ends(paddock.TaskDone)
	assert.Equal(t, "new", read(t, f.underRoot(claimed, old, "file")))
	seen, err := reader.ReadFile("file")
	require.NoError(t, err)
	assert.Equal(t, "old", string(seen))

	f.purge(claimed, f.owner.Label(), []string{next, string(f.owner.UID)}, warmup.Location{Root: f.caches.CacheRoot(), Path: old}).ends(paddock.TaskDone)
	_, err = reader.ReadFile("file")
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.Equal(t, "new", read(t, f.underRoot(claimed, old, "file")))
}

func TestRoomIsNeededOnlyForWhatTheCachesDoNotYetHold(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	const mib, tib = 1 << 20, 1 << 40
	half, overfull, huge := f.dir("half", 1000), f.dir("overfull", 1000), f.dir("huge", 1000)
	half.Size, overfull.Size, huge.Size = 16*mib, mib, 1000*tib
	write(t, f.onDisk(claimed, "half", "file"), make([]byte, 8*mib))
	write(t, f.onDisk(claimed, "overfull", "file"), make([]byte, 8*mib))
	task := f.dirs(claimed, half, overfull, huge).ends(paddock.TaskFailed)
	assert.Equal(t, warmup.ReasonNotEnoughDisk, task.Reason)
	assert.Regexp(t, `^the caches need 1048576008 MiB more, and the node's disk has [1-9][0-9]* MiB free`, task.Message)
}

// assertSpareCachesAreNamedOnlyIfTheyMakeRoom needs a disk that nothing else writes to.
func assertSpareCachesAreNamedOnlyIfTheyMakeRoom(t *testing.T, node string) {
	t.Helper()
	const mib = 1 << 20
	f := setUp(t)
	spare, wanted := f.dir("spare", 1000), f.dir("wanted", 1000)
	write(t, f.underRoot(node, spare.Path, "file"), make([]byte, 64*mib))
	defer func() { require.NoError(t, os.RemoveAll(f.underRoot(node))) }()
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(f.underRoot(node), &disk))
	label(t, node, f.owner.Label())
	defer label(t, node, "")
	for lack, want := range map[int64]string{32 * mib: warmup.ReasonMakingRoom, 96 * mib: warmup.ReasonNotEnoughDisk} {
		wanted.Size = int64(disk.Bavail)*disk.Bsize + lack
		r := warmup.Request{TaskRequest: f.request(node, "", warmup.StepDirs), Dirs: []warmup.Dir{wanted}, Keep: []string{spare.Path}, Spare: []string{spare.Path}}
		task := f.cache(r)
		assert.Equal(t, want, task.ends(paddock.TaskFailed).Reason)
		task.remove()
	}
}
