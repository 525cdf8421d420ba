package warmuptest

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/warmup"
)

// VolumesHarness gives the suite a Volumes, and acts behind its back. Its methods fail
// the test if they cannot do their work, and need not wait until a backend shows it.
type VolumesHarness interface {
	// NewVolumes returns one that is ready for use until t ends. Each has its own
	// caches, if any, as in another process.
	NewVolumes(t *testing.T) warmup.Volumes
	// Namespace returns one in which claims can be created.
	Namespace(t *testing.T) string
	// DeleteClaim deletes a volume's claim, as its tenant could.
	DeleteClaim(t *testing.T, v warmup.Volume)
	// SetSource gives the ConfigMap and the Secret of that name in the namespace one key, "key", with this value.
	SetSource(t *testing.T, name, value string)
	// DeleteSource deletes both.
	DeleteSource(t *testing.T, name string)
	// Step lets simulated controllers work. With real ones it does nothing.
	Step()
}

// RunVolumes checks each rule in a subtest.
func RunVolumes(t *testing.T, h VolumesHarness) {
	t.Helper()
	volumes, peer := h.NewVolumes(t), h.NewVolumes(t)
	conformance.Run(t, func(t *testing.T) *volumesSuite {
		want := warmup.Volume{Owner: conformance.Owner(), Namespace: h.Namespace(t), Name: cacheName, Path: warmup.CurrentLink(newTenant(), cacheName)}
		return &volumesSuite{t: t, h: h, volumes: volumes, peer: peer, want: want}
	}, volumeRules())
}

func volumeRules() []conformance.Rule[*volumesSuite] {
	return []conformance.Rule[*volumesSuite]{
		{Text: "a volume becomes ready, and another instance sees and announces it", Check: (*volumesSuite).becomesReady},
		{Text: "ensuring a ready volume changes nothing", Check: (*volumesSuite).repeats},
		{Text: "each owner and name has a claim of its own, listed by owner and by manager", Check: (*volumesSuite).selects},
		{Text: "a removed volume goes, and comes back under the same claim name", Check: (*volumesSuite).removes},
		{Text: "a deleted claim is announced, seen and made again", Check: (*volumesSuite).repairs},
		{Text: "volumes of one name and different paths exist side by side", Check: (*volumesSuite).coexist},
		{Text: "a namespace that is not the volume's tenant does not get it", Check: (*volumesSuite).refusesNamesake},
		{Text: "a source's hash follows its contents, and a change is announced", Check: (*volumesSuite).followsSources},
	}
}

type volumesSuite struct {
	t             *testing.T
	h             VolumesHarness
	volumes, peer warmup.Volumes
	want          warmup.Volume
}

// find returns the zero volume for one that is not listed.
func (s *volumesSuite) find(backend warmup.Volumes, v warmup.Volume) (warmup.Volume, error) {
	all, err := backend.List(s.t.Context(), v.Owner)
	if i := slices.IndexFunc(all, func(have warmup.Volume) bool { return have.Name == v.Name && have.Path == v.Path }); i >= 0 {
		return all[i], err
	}
	return warmup.Volume{}, err
}

func (s *volumesSuite) list(owner paddock.Owner) []warmup.Volume {
	s.t.Helper()
	return conformance.Must(s.t, func() ([]warmup.Volume, error) { return s.volumes.List(s.t.Context(), owner) })
}

func (s *volumesSuite) await(backend warmup.Volumes, what string, ok func(warmup.VolumeState) bool) warmup.Volume {
	s.t.Helper()
	return conformance.Await(s.t, "the volume "+what, func() (warmup.Volume, error) {
		s.h.Step()
		return s.find(backend, s.want)
	}, func(v warmup.Volume) bool { return ok(v.State) })
}

// ready calls Ensure as the engine does, which is whenever time alone will not help.
func (s *volumesSuite) ready(v warmup.Volume) warmup.Volume {
	s.t.Helper()
	return conformance.Await(s.t, "the volume is ready", func() (warmup.Volume, error) {
		s.h.Step()
		have, err := s.find(s.volumes, v)
		if err == nil && have.State != warmup.VolumeReady && have.State != warmup.VolumeBinding {
			err = s.volumes.Ensure(s.t.Context(), v)
		}
		if errors.As(err, new(*paddock.RefusedError)) {
			return have, nil
		}
		return have, err
	}, func(have warmup.Volume) bool { return have.State == warmup.VolumeReady })
}

func (s *volumesSuite) becomesReady() {
	await := conformance.Watch(s.t, s.peer)
	require.NoError(s.t, s.volumes.Ensure(s.t.Context(), s.want))
	require.Len(s.t, s.list(s.want.Owner), 1, "the read after an Ensure must show the volume")
	got := s.ready(s.want)
	assert.NotEmpty(s.t, got.ClaimName, "ClaimName")
	want := s.want
	want.ClaimName, want.State = got.ClaimName, warmup.VolumeReady
	assert.Equal(s.t, want, got)
	assert.Equal(s.t, got, s.await(s.peer, "is ready", func(state warmup.VolumeState) bool { return state == warmup.VolumeReady }))
	await(func(e paddock.Event) bool { return e.Owner == s.want.Owner.UID })
}

func (s *volumesSuite) repeats() {
	before := s.ready(s.want)
	for _, backend := range []warmup.Volumes{s.peer, s.volumes} {
		require.NoError(s.t, backend.Ensure(s.t.Context(), s.want))
	}
	assert.Equal(s.t, []warmup.Volume{before}, s.list(s.want.Owner))
}

func (s *volumesSuite) refusesNamesake() {
	s.want.Tenant = "an-earlier-namespace-of-that-name"
	for range 2 { // The second finds what the first has left.
		require.ErrorAs(s.t, s.volumes.Ensure(s.t.Context(), s.want), new(*paddock.RefusedError))
		s.h.Step()
	}
	for _, left := range s.list(s.want.Owner) {
		assert.NotEqual(s.t, warmup.VolumeReady, left.State)
	}
}

func (s *volumesSuite) selects() {
	sibling, successor := s.want, s.want
	sibling.Name, successor.Owner = "other", conformance.Successor(s.want.Owner)
	all := []warmup.Volume{s.ready(s.want), s.ready(sibling), s.ready(successor)}
	assert.Len(s.t, sets.New(all[0].ClaimName, all[1].ClaimName, all[2].ClaimName), len(all), "distinct claim names")
	assert.ElementsMatch(s.t, all[:2], s.list(s.want.Owner), "the owner's volumes")
	assert.Subset(s.t, s.list(paddock.Owner{Manager: s.want.Owner.Manager}), all, "the manager's volumes")
	assert.Empty(s.t, s.list(paddock.Owner{Manager: conformance.Name()}), "another manager's volumes")
}

func (s *volumesSuite) removes() {
	before := s.ready(s.want)
	require.NoError(s.t, s.volumes.Remove(s.t.Context(), before))
	for _, left := range s.list(s.want.Owner) {
		require.Equal(s.t, warmup.VolumeRemoved, left.State, "the read after a Remove")
	}
	s.await(s.volumes, "is gone", func(state warmup.VolumeState) bool { return state == "" })
	require.NoError(s.t, s.volumes.Remove(s.t.Context(), before), "a volume that is gone")
	assert.Equal(s.t, before, s.ready(s.want))
}

func (s *volumesSuite) repairs() {
	before := s.ready(s.want)
	await := conformance.Watch(s.t, s.volumes)
	s.h.DeleteClaim(s.t, before)
	await(func(e paddock.Event) bool { return e.Owner == s.want.Owner.UID })
	s.await(s.volumes, "is not ready", func(state warmup.VolumeState) bool { return state != warmup.VolumeReady })
	assert.Equal(s.t, before, s.ready(s.want))
}

func (s *volumesSuite) coexist() {
	edited, plain := s.want, s.want
	edited.Path, plain.Path = warmup.FillingLink(newTenant(), cacheName), ""
	all := []warmup.Volume{s.ready(s.want), s.ready(edited), s.ready(plain)}
	assert.Len(s.t, sets.New(all[0].ClaimName, all[1].ClaimName, all[2].ClaimName), len(all), "distinct claim names")
	require.NoError(s.t, s.volumes.Remove(s.t.Context(), all[0]))
	require.NotContains(s.t, s.list(s.want.Owner), all[0], "the read after a Remove")
	s.await(s.volumes, "is gone", func(state warmup.VolumeState) bool { return state == "" })
	assert.ElementsMatch(s.t, all[1:], s.list(s.want.Owner), "the others after one was removed")
}

func (s *volumesSuite) followsSources() {
	name, owner := conformance.Name(), s.want.Owner.UID
	sources := []warmup.Source{{Kind: warmup.ConfigMap, Name: name}, {Kind: warmup.Secret, Name: name}, {Kind: warmup.Secret, Name: name, Key: "key"}}
	defer s.volumes.Unwatch(owner)
	await := func(what string, ok func(hash string, source warmup.Source) bool) map[warmup.Source]string {
		return conformance.Await(s.t, what, func() (map[warmup.Source]string, error) {
			return s.volumes.Contents(s.t.Context(), owner, s.want.Namespace, sources)
		}, func(hashes map[warmup.Source]string) bool {
			return !slices.ContainsFunc(sources, func(source warmup.Source) bool { return !ok(hashes[source], source) })
		})
	}
	s.h.SetSource(s.t, name, "one")
	first := await("each has a hash", func(hash string, _ warmup.Source) bool { return hash != "" })

	announced := conformance.Watch(s.t, s.volumes)
	s.h.SetSource(s.t, name, "two")
	announced(func(e paddock.Event) bool { return e.Owner == owner })
	await("each hash has changed", func(hash string, source warmup.Source) bool { return hash != "" && hash != first[source] })

	s.h.SetSource(s.t, name, "one")
	await("each hash is as before", func(hash string, source warmup.Source) bool { return hash == first[source] })
	s.h.DeleteSource(s.t, name)
	await("none has a hash", func(hash string, _ warmup.Source) bool { return hash == "" })
}
