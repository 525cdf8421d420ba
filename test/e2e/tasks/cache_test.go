//go:build e2e

package tasks

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

func (f *fixture) cache(r warmup.Request) run {
	f.Helper()
	return f.started(f.caches, r.Key, f.caches.Start(f.Context(), r))
}

func (f *fixture) dirs(node string, dirs ...warmup.Dir) run {
	r := warmup.Request{TaskRequest: f.request(node, "", warmup.StepDirs), Dirs: dirs}
	for _, dir := range dirs {
		r.Keep = append(r.Keep, dir.Path)
	}
	return f.cache(r)
}

// dir lies where a volume with no path leads, so that a test needs no link to reach it.
func (f *fixture) dir(name string, user int64) warmup.Dir {
	return warmup.Dir{Path: string(f.owner.UID) + "/" + name, Link: warmup.FillingLink(string(f.owner.UID), name), User: user}
}

func (f *fixture) wipeRequest(node string) warmup.Request {
	all := warmup.Location{Root: f.caches.CacheRoot(), Path: string(f.owner.UID)}
	return warmup.Request{TaskRequest: f.request(node, "", warmup.StepWipe), Purge: []warmup.Location{all}}
}

func (f *fixture) wipe(node string) run {
	return f.cache(f.wipeRequest(node))
}

// warm runs a warm-up of the cache "models", which it sees at /cache.
func (f *fixture) warm(node string, spec warmup.Spec) run {
	spec.Name, spec.Image, spec.MountPath = "models", cmp.Or(spec.Image, labtest.Busybox()), "/cache"
	return f.cache(warmup.Request{
		TaskRequest: f.request(node, f.tenant, warmup.StepPrefix+spec.Name), Run: &spec, ClaimName: f.readyVolume().ClaimName,
	})
}

func script(user int64, text string) warmup.Spec {
	return warmup.Spec{RunAsUser: &user, Command: []string{"sh", "-ec", text}}
}

// onDisk returns a path below the owner's directory on a node.
func (f *fixture) onDisk(node string, elem ...string) string {
	return f.underRoot(node, string(f.owner.UID), filepath.Join(elem...))
}

func userOf(t *testing.T, path string) int {
	t.Helper()
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestAWarmupOwnsItsDirectoryAndNothingAboveIt(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.dirs(claimed, f.dir("models", 1000), f.dir("other", 3000)).ends(paddock.TaskDone)
	f.warm(claimed, script(1000, `chmod 700 /cache; echo one >/cache/file`)).ends(paddock.TaskDone)

	assert.Equal(t, "one\n", read(t, f.onDisk(claimed, "models/file")))
	for path, want := range map[string]int{"..": 0, ".": 0, "models": 1000, "other": 3000} {
		assert.Equal(t, want, userOf(t, f.onDisk(claimed, path)), path)
	}
}

func TestAWarmupGetsItsInputsVerbatimAndNoToken(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	labtest.Apply(t, `
{apiVersion: v1, kind: Secret, metadata: {namespace: tenant, name: inputs}, stringData: {key: "secret $(A)"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: tenant, name: inputs}, data: {key: setting}}`)
	f.dirs(claimed, f.dir("models", 1000)).ends(paddock.TaskDone)

	odd := []string{"$(A)", "$$(A)", "$$", "$", "$A", "$(", "`id`; 'x' \"y\"", "two\nlines", "", "é"}
	spec := script(1000, `printf '%s|' "$@" "$B" "$S" "$(cat /s/key /c/key)" >/cache/out; [ ! -e /var/run/secrets ]`)
	spec.Command = append(append(spec.Command, "sh"), odd...)
	spec.Env = []corev1.EnvVar{{Name: "A", Value: "expanded"}, {Name: "B", Value: "$(A) $$"}, {Name: "S", ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "inputs"}, Key: "key"},
	}}}
	spec.Files = []warmup.Files{{Secret: "inputs", MountPath: "/s"}, {ConfigMap: "inputs", MountPath: "/c"}}
	verbatim := f.warm(claimed, spec)

	spec = script(1000, "test -s /var/run/secrets/kubernetes.io/serviceaccount/token")
	spec.ServiceAccountName = "default"
	f.warm(claimed, spec).ends(paddock.TaskDone)

	verbatim.ends(paddock.TaskDone)
	assert.Equal(t, strings.Join(odd, "|")+"|$(A) $$|secret $(A)|secret $(A)setting|", read(t, f.onDisk(claimed, "models/out")))
}

func TestAFailedWarmupShowsTheEndOfItsOutput(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.dirs(claimed, f.dir("models", 1000)).ends(paddock.TaskDone)
	// One short write: a busy containerd can cut off a burst that comes just before the exit.
	task := f.warm(claimed, script(1000, `echo "$(seq -s ' ' 500) cannot fetch https://me:pw@example.com/m"; exit 3`)).ends(paddock.TaskFailed)
	assert.Regexp(t, `^\.\.\..* 500 cannot fetch https://\*\*\*@example.com/m$`, task.Message)
}

func TestAWipeRemovesWhateverTheTenantLeftAndNothingElse(t *testing.T) {
	f := setUp(t)
	label(t, spare, f.owner.Label())
	f.dirs(spare, f.dir("models", 1000)).ends(paddock.TaskDone)
	neighbour := f.onDisk(spare, "..", "neighbour", "file")
	require.NoError(t, os.MkdirAll(filepath.Dir(neighbour), 0o755))
	require.NoError(t, os.WriteFile(neighbour, []byte("kept"), 0o644))
	f.warm(spare, script(1000, `cd /cache
		mkdir locked sticky .hidden ./-rf "$(printf 'new\nline\377')" '*' deep
		touch locked/file sticky/file; mkfifo fifo; chmod 0 locked/file locked; chmod 1777 sticky
		ln -s ../../neighbour up; ln -s /var/lib/paddock/neighbour absolute; ln -s /root-0/neighbour mounted; ln -s loop loop
		short=$(printf 'd/%.0s' $(seq 1500)); long=$(printf '%0250d/' $(seq 14))
		for path in $short $long $short $long; do mkdir -p "new/$path"; mv deep "new/$path"; mv new deep; done
		chmod 0 .`)).ends(paddock.TaskDone)

	label(t, spare, "")
	f.wipe(spare).ends(paddock.TaskDone)
	assert.NoDirExists(t, f.onDisk(spare))
	assert.Equal(t, "kept", read(t, neighbour))
}

func TestAWipeOfNothingLeavesNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.wipe(idle).ends(paddock.TaskDone)
	assert.NoDirExists(t, f.onDisk(idle))
}

func TestAWipeThatCannotFinishFailsAndSaysWhy(t *testing.T) {
	t.Parallel()
	f := setUpWith(t, func(pod *corev1.Pod) { pod.Spec.Containers[0].VolumeMounts[0].ReadOnly = true })
	require.NoError(t, os.MkdirAll(f.onDisk(idle, "models"), 0o755))
	assert.Contains(t, f.wipe(idle).ends(paddock.TaskFailed).Message, "Read-only file system")
}

func TestALateTaskIsRejectedAndTouchesNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	require.NoError(t, os.MkdirAll(f.onDisk(claimed, "models"), 0o755))
	for _, late := range []run{
		f.wipe(claimed),
		f.dirs(idle, f.dir("models", 1000)),
		f.warm(idle, warmup.Spec{RunAsUser: ptr.To[int64](1000)}),
	} {
		assert.Equal(t, "NodeAffinity", late.ends(paddock.TaskAborted).Reason)
	}
	assert.DirExists(t, f.onDisk(claimed, "models"))
	assert.NoDirExists(t, f.onDisk(idle))
}

func TestAWarmupThatCannotMountItsFilesSaysWhy(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.dirs(claimed, f.dir("models", 1000)).ends(paddock.TaskDone)
	spec := script(1000, "true")
	spec.Files = []warmup.Files{{Secret: "typo", MountPath: "/secret"}}
	stuck := f.warm(claimed, spec)
	task := stuck.await("names the Secret", func(t paddock.Task) bool { return strings.Contains(t.Message, `secret "typo" not found`) })
	assert.Equal(t, paddock.TaskRunning, task.State)
	assert.Empty(t, task.Reason, "a mount that failed once may yet succeed")
	stuck.remove()
}
