// Package warmuptest tests the backends of package warmup against their
// contracts: [RunWarmer] a CacheWarmer, [RunVolumes] a Volumes, and [RunRelay] a Relay.
//
// The engine's promises rest on those contracts, so no rule can be skipped. The
// in-memory backends and the Kubernetes ones keep the same rules.
package warmuptest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/warmup"
)

// WarmerHarness gives the suite a warmer and a node. Its methods fail the test if
// they cannot do their work. The rules are checked one after another.
type WarmerHarness interface {
	// NewCacheWarmer returns a warmer that is ready for use until t ends. Each has
	// its own caches of the API, if any, as in another process.
	NewCacheWarmer(t *testing.T) warmup.CacheWarmer
	// Claim returns a node whose kubelet has seen that its [paddock.ClusterKey] label
	// is the owner's, and a namespace in which pods can be created. They are the same each time.
	Claim(t *testing.T, owner paddock.Owner) (node paddock.NodeRef, namespace string)
	// Unclaim takes the label off that node, and returns once its kubelet has seen that.
	Unclaim(t *testing.T, node paddock.NodeRef)
	// Expose makes a volume ready, and returns the name of its claim.
	Expose(t *testing.T, v warmup.Volume) string
	// Warmups returns one that writes to its mount path and succeeds, one that fails,
	// and one that never ends. The suite sets their names and users.
	Warmups() (filling, failing, endless warmup.Spec)
	// Cache says whether a path under a node's cache root is a directory or leads to one, and whether a warm-up has written to that.
	Cache(t *testing.T, node paddock.NodeRef, path string) (exists, filled bool)
	// Empty removes the files of a version that has been shown, as an outsider would.
	Empty(t *testing.T, node paddock.NodeRef, path string)
	// Step lets a simulated kubelet work. With a real one it does nothing.
	Step()
}

// RunWarmer checks each rule in a subtest.
func RunWarmer(t *testing.T, h WarmerHarness) {
	t.Helper()
	warmer, peer, name := h.NewCacheWarmer(t), h.NewCacheWarmer(t), conformance.Owner()
	setUp := func(t *testing.T) *warmerSuite { return newWarmerSuite(t, h, warmer, peer, name) }
	conformance.Run(t, setUp, append(conformance.TaskRules[warmup.CacheWarmer, *warmerSuite](), []conformance.Rule[*warmerSuite]{
		{Text: "a warm-up that fails is failed", Check: (*warmerSuite).fails},
		{Text: "a version is out of sight until it is shown, and out of a warm-up's reach from then on", Check: (*warmerSuite).shows},
		{Text: "a version that has changed or gone is named as damaged, and its link leads nowhere", Check: (*warmerSuite).findsDamage},
		{Text: "a version that was not measured before a reboot is damaged", Check: (*warmerSuite).doubtsAfterReboot},
		{Text: "directories that cannot fit fail for lack of room, and delete nothing", Check: (*warmerSuite).needsRoom},
		{Text: "any user can write to a scratch directory", Check: (*warmerSuite).scratches},
		{Text: "making directories sweeps away what is not kept", Check: (*warmerSuite).sweeps},
		{Text: "tasks on another owner's node are aborted", Check: (*warmerSuite).abortsLate},
		{Text: "a purge is aborted if the node's label has changed, and otherwise deletes what is not kept", Check: (*warmerSuite).purges},
		{Text: "a purge of a tenant deletes what is not kept, even if it is shown", Check: (*warmerSuite).purgesTenant},
		{Text: "another instance sees the sites, and only the same claim forgets one", Check: (*warmerSuite).notesSites},
	}...))
}

const (
	cacheName = "models"
	cacheUser = 1000
)

type job = conformance.Job[warmup.CacheWarmer]

type warmerSuite struct {
	conformance.Tasks[warmup.CacheWarmer]
	h         WarmerHarness
	owner     paddock.Owner
	node      paddock.NodeRef
	namespace string
	tenant    string
}

// newWarmerSuite claims the node for a new owner of that name, and a new tenant.
func newWarmerSuite(t *testing.T, h WarmerHarness, warmer, peer warmup.CacheWarmer, name paddock.Owner) *warmerSuite {
	s := &warmerSuite{Tasks: conformance.Tasks[warmup.CacheWarmer]{T: t, Backend: warmer, Peer: peer, Step: h.Step}, h: h, owner: conformance.Successor(name)}
	s.tenant = newTenant()
	s.node, s.namespace = h.Claim(t, s.owner)
	return s
}

func (s *warmerSuite) job(owner paddock.Owner, namespace, step string, what warmup.Request) job {
	return job{
		TaskRequest: conformance.NewRequest(owner, s.node, namespace, step),
		Start: func(w warmup.CacheWarmer, r paddock.TaskRequest) error {
			what.TaskRequest = r
			return w.Start(s.T.Context(), what)
		},
	}
}

func newTenant() string { return string(uuid.NewUUID()) }

// newVersion returns a directory that no other rule has used.
func newVersion(tenant string) warmup.Dir {
	return warmup.Dir{Path: tenant + "/" + cacheName + "-" + digest.Of(conformance.Name()), Link: warmup.FillingLink(tenant, cacheName), User: cacheUser}
}

func (s *warmerSuite) current() string { return warmup.CurrentLink(s.tenant, cacheName) }

func (s *warmerSuite) make(dir warmup.Dir, keep ...string) job {
	return s.job(s.owner, "", warmup.StepDirs, warmup.Request{Dirs: []warmup.Dir{dir}, Keep: append(keep, dir.Path)})
}

func (s *warmerSuite) run(owner paddock.Owner, link string, user int64, spec warmup.Spec) job {
	spec.Name, spec.RunAsUser = cacheName, ptr.To(user)
	claim := s.h.Expose(s.T, warmup.Volume{Owner: owner, Namespace: s.namespace, Name: cacheName, Path: link})
	return s.job(owner, s.namespace, warmup.StepPrefix+cacheName, warmup.Request{Run: &spec, ClaimName: claim})
}

func (s *warmerSuite) show(dir warmup.Dir) job {
	dir.Link = s.current()
	return s.job(s.owner, "", warmup.StepShow, warmup.Request{Show: []warmup.Dir{dir}})
}

// purge has another owner than the node's, as the pool's has.
func (s *warmerSuite) purge(label, path string, keep ...string) job {
	at := warmup.Location{Root: s.Backend.CacheRoot(), Path: path}
	return s.job(conformance.Owner(), "", warmup.StepPurge, warmup.Request{Purge: []warmup.Location{at}, Label: label, Keep: keep})
}

// filled returns a new version whose warm-up has finished.
func (s *warmerSuite) filled() warmup.Dir {
	dir := newVersion(s.tenant)
	filling, _, _ := s.h.Warmups()
	s.Finish(s.make(dir), paddock.TaskDone)
	s.Finish(s.run(s.owner, dir.Link, cacheUser, filling), paddock.TaskDone)
	return dir
}

func (s *warmerSuite) exists(path string) bool {
	exists, _ := s.h.Cache(s.T, s.node, path)
	return exists
}

func (s *warmerSuite) isFilled(path string) bool {
	_, filled := s.h.Cache(s.T, s.node, path)
	return filled
}

func (s *warmerSuite) Quick() job { return s.make(newVersion(s.tenant)) }

func (s *warmerSuite) Endless() job {
	dir := newVersion(s.tenant)
	s.Finish(s.make(dir), paddock.TaskDone)
	_, _, endless := s.h.Warmups()
	return s.run(s.owner, dir.Link, cacheUser, endless)
}

func (s *warmerSuite) fails() {
	dir := newVersion(s.tenant)
	_, failing, _ := s.h.Warmups()
	s.Finish(s.make(dir), paddock.TaskDone)
	s.Finish(s.run(s.owner, dir.Link, cacheUser, failing), paddock.TaskFailed)
}

func (s *warmerSuite) shows() {
	first := s.filled()
	require.False(s.T, s.exists(s.current()), "nothing must show before it is asked for")
	s.Finish(s.show(first), paddock.TaskDone)
	require.True(s.T, s.isFilled(s.current()), "the link must lead to what the warm-up wrote")

	s.Finish(s.make(first), paddock.TaskDone)
	assert.True(s.T, s.isFilled(first.Path), "making a directory again must not empty it")
	assert.False(s.T, s.exists(first.Link), "no warm-up must reach a version that has been shown")

	second := newVersion(s.tenant)
	s.Finish(s.make(second), paddock.TaskDone)
	assert.False(s.T, s.isFilled(second.Link), "a new version must start empty")
	assert.True(s.T, s.isFilled(s.current()), "the version that is shown must stay, even if a late request does not keep it")

	s.Finish(s.show(second), paddock.TaskDone)
	assert.False(s.T, s.isFilled(s.current()), "the link must lead to the new version")
	assert.True(s.T, s.isFilled(first.Path), "the old version must stay for its readers")
}

func (s *warmerSuite) assertDamaged(dir warmup.Dir) {
	task := s.Finish(s.show(dir), paddock.TaskFailed)
	assert.Equal(s.T, warmup.ReasonDamaged, task.Reason)
	assert.Contains(s.T, task.Message, dir.Path)
	assert.False(s.T, s.exists(s.current()), "the link must lead nowhere")
}

func (s *warmerSuite) findsDamage() {
	dir := s.filled()
	s.Finish(s.show(dir), paddock.TaskDone)
	dir.Rebooted = true
	s.Finish(s.show(dir), paddock.TaskDone)
	s.h.Empty(s.T, s.node, dir.Path)
	s.assertDamaged(dir)
	s.assertDamaged(newVersion(s.tenant))
}

func (s *warmerSuite) doubtsAfterReboot() {
	dir := s.filled()
	dir.Rebooted = true
	s.assertDamaged(dir)
}

func (s *warmerSuite) needsRoom() {
	spare, huge := s.filled(), newVersion(s.tenant)
	huge.Size = 1 << 60
	request := warmup.Request{Dirs: []warmup.Dir{huge}, Keep: []string{spare.Path, huge.Path}, Spare: []string{spare.Path}}
	task := s.Finish(s.job(s.owner, "", warmup.StepDirs, request), paddock.TaskFailed)
	assert.Equal(s.T, warmup.ReasonNotEnoughDisk, task.Reason)
	assert.NotEmpty(s.T, task.Message, "Message")
	assert.True(s.T, s.isFilled(spare.Path))
}

func (s *warmerSuite) scratches() {
	dir := warmup.Dir{Path: newVersion(s.tenant).Path, Scratch: true}
	filling, _, _ := s.h.Warmups()
	s.Finish(s.make(dir), paddock.TaskDone)
	s.Finish(s.show(dir), paddock.TaskDone)
	s.Finish(s.run(s.owner, s.current(), cacheUser+1, filling), paddock.TaskDone)
	s.Finish(s.show(dir), paddock.TaskDone)
	assert.True(s.T, s.isFilled(s.current()), "it may change while it is shown")
}

func (s *warmerSuite) sweeps() {
	others, forgotten, kept := newVersion(newTenant()), newVersion(s.tenant), newVersion(s.tenant)
	s.Finish(s.make(others), paddock.TaskDone)
	s.Finish(s.make(forgotten, others.Path), paddock.TaskDone)
	s.Finish(s.make(kept, others.Path, forgotten.Path), paddock.TaskDone)
	require.True(s.T, s.exists(others.Path) && s.exists(forgotten.Path), "what is kept must stay")

	s.Finish(s.make(newVersion(s.tenant), kept.Path), paddock.TaskDone)
	assert.False(s.T, s.exists(others.Path), "another tenant's version")
	assert.False(s.T, s.exists(forgotten.Path), "a version that is not kept")
	assert.True(s.T, s.exists(kept.Path), "a version that is kept")
}

func (s *warmerSuite) abortsLate() {
	former, dir := conformance.Owner(), newVersion(s.tenant)
	filling, _, _ := s.h.Warmups()
	s.Finish(s.job(former, "", warmup.StepDirs, warmup.Request{Dirs: []warmup.Dir{dir}}), paddock.TaskAborted)
	s.Finish(s.run(former, dir.Link, cacheUser, filling), paddock.TaskAborted)
	s.Finish(s.job(former, "", warmup.StepShow, warmup.Request{Show: []warmup.Dir{dir}}), paddock.TaskAborted)
	assert.False(s.T, s.exists(dir.Path), "an aborted task must leave no directory")
}

func (s *warmerSuite) purges() {
	old, kept := newVersion(s.tenant), newVersion(s.tenant)
	s.Finish(s.make(old), paddock.TaskDone)
	s.Finish(s.make(kept, old.Path), paddock.TaskDone)
	for _, label := range []string{"", conformance.Name()} {
		s.Finish(s.purge(label, old.Path), paddock.TaskAborted)
	}
	require.True(s.T, s.exists(old.Path), "an aborted purge must delete nothing")

	s.Finish(s.purge(s.owner.Label(), old.Path, kept.Path), paddock.TaskDone)
	assert.False(s.T, s.exists(old.Path), "what it names must be gone")
	assert.True(s.T, s.exists(kept.Path), "what is kept must stay")

	s.h.Unclaim(s.T, s.node)
	s.Finish(s.purge(s.owner.Label(), kept.Path), paddock.TaskAborted)
	s.Finish(s.purge("", newTenant()), paddock.TaskDone)
	assert.False(s.T, s.exists(kept.Path), "what is not kept must be gone, and what it names may never have been there")
}

func (s *warmerSuite) purgesTenant() {
	forgotten, kept := s.filled(), newVersion(s.tenant)
	s.Finish(s.show(forgotten), paddock.TaskDone)
	s.Finish(s.make(kept), paddock.TaskDone)

	s.Finish(s.purge(s.owner.Label(), s.tenant, kept.Path), paddock.TaskDone)
	assert.False(s.T, s.exists(forgotten.Path), "the version that was shown")
	assert.True(s.T, s.exists(kept.Link), "the link to a version that is kept")
}

func (s *warmerSuite) notesSites() {
	node, ctx := conformance.Name(), s.T.Context()
	site := warmup.Site{Tenant: s.tenant, Claim: "new", Noted: time.Unix(1e9, 0).UTC()}
	siteOf := func(w warmup.CacheWarmer) func() (warmup.Site, error) {
		return func() (warmup.Site, error) {
			sites, err := w.Sites(ctx)
			return sites[node], err
		}
	}
	announced := conformance.Watch(s.T, s.Peer)
	require.NoError(s.T, s.Backend.ChangeSites(ctx, warmup.SiteChange{Note: warmup.Sites{node: site}}))
	require.Equal(s.T, site, conformance.Must(s.T, siteOf(s.Backend)), "the read after a change")
	conformance.Await(s.T, "the peer has the site", siteOf(s.Peer), func(have warmup.Site) bool { return have == site })
	announced(func(e paddock.Event) bool { return e.Node == node })

	require.NoError(s.T, s.Peer.ChangeSites(ctx, warmup.SiteChange{Forget: warmup.Sites{node: {Claim: "old"}}}))
	require.Equal(s.T, site, conformance.Must(s.T, siteOf(s.Peer)), "after an earlier claim forgot it")
	require.NoError(s.T, s.Peer.ChangeSites(ctx, warmup.SiteChange{Forget: warmup.Sites{node: site}}))
	assert.Zero(s.T, conformance.Must(s.T, siteOf(s.Peer)))
}
