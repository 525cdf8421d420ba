package kubecache

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

type configMaps = *View[*corev1.ConfigMap]

// settle lets every back-off run out. The clock is synctest's.
func settle() {
	time.Sleep(10 * time.Second)
	synctest.Wait()
}

func TestAViewListsInPagesAndThenFollowsItsWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		for i := range pageSize + 1 {
			s.put(fmt.Sprint("m", i), "first")
		}
		view := s.startView(t)
		assert.Equal(t, s.values(), valuesOf(t, view))

		s.put("m1", "second")
		s.put("new", "first")
		s.remove("m2")
		synctest.Wait()
		assert.Equal(t, s.values(), valuesOf(t, view))
		assert.Equal(t, []string{"list", "list", "watch"}, s.takeRequests())
	})
}

func TestAtRestAViewOnlyRenewsItsWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		s.put("a", "first")
		view := s.startView(t)
		s.takeRequests()
		time.Sleep(3 * time.Hour)
		s.put("a", "second")
		settle()
		assert.Equal(t, s.values(), valuesOf(t, view))
		assert.Equal(t, []string{"watch"}, slices.Compact(s.takeRequests()))
	})
}

func TestATemporaryViewOutlastsARefusalAndAsksNothingOnceStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		s.put("a", "first")
		cache := s.startView(t).cache
		s.change(func() { s.failure = http.StatusForbidden })
		view, stop, err := WatchUntilStopped(cache, &corev1.ConfigMap{}, Scope{}, Whole)
		require.NoError(t, err)
		settle()
		require.NoError(t, cache.Health(0))
		s.change(func() { s.failure = 0 })
		assert.Equal(t, s.values(), valuesOf(t, view))

		stop()
		s.takeRequests()
		s.restart()
		settle()
		assert.Equal(t, []string{"list", "watch"}, s.takeRequests(), "of the lasting view alone")
		_, err = view.List(t.Context())
		assert.ErrorContains(t, err, "was stopped")
	})
}

func TestAViewListsAgainWhenItsVersionHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		s.put("a", "first")
		view := s.startView(t)
		s.takeRequests()
		s.change(func() { s.mute, s.compacted = true, 2 })
		s.remove("a")
		time.Sleep(31 * time.Minute)
		assert.Empty(t, valuesOf(t, view))
		assert.Equal(t, []string{"watch", "list", "watch"}, s.takeRequests())
	})
}

func TestAViewListsAgainWhenItsWatchOutstaysItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{endless: true, mute: true}
		view := s.startView(t)
		s.put("a", "first")
		time.Sleep(2*minWatchTimeout + 2*time.Minute)
		assert.Equal(t, s.values(), valuesOf(t, view))
	})
}

func TestABookmarkFreesWhatWasKeptOfMissingObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		view := s.startView(t)
		s.change(func() { s.log = append(s.log, event{}) })
		_, err := view.Fetch(t.Context(), Key{Name: "missing"})
		require.NoError(t, err)
		require.Len(t, view.absences, 1)

		s.change(func() { s.record(watch.Bookmark, "", "") })
		synctest.Wait()
		assert.Empty(t, view.absences)
	})
}

func TestCatchingUpReadsOnlyWhatTheWatchHasNotBrought(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		for _, name := range []string{"same", "edited", "deleted"} {
			s.put(name, "first")
		}
		view := s.startView(t)
		s.takeRequests()
		s.change(func() { s.mute = true })
		s.put("edited", "second")
		s.put("new", "first")
		s.remove("deleted")
		var last []string
		view.OnDeletion(func(m *corev1.ConfigMap) { last = append(last, m.Data["value"]) })

		require.NoError(t, view.CatchUp(t.Context()))
		assert.Equal(t, s.values(), valuesOf(t, view))
		assert.ElementsMatch(t, []string{"list metadata", "get edited", "get new"}, s.takeRequests())

		view.OnChange(func(before, after *corev1.ConfigMap) { t.Errorf("the late watch changed %v to %v", before, after) })
		s.change(func() { s.mute = false })
		settle()
		assert.Empty(t, s.takeRequests(), "a watch that only lags is not broken")
		assert.Equal(t, []string{"last"}, last)
	})
}

// restores each go back to version 3, of a history that has reached 6.
var restores = map[string]func(*server){
	"versions go back": func(s *server) { s.restore(3, 0) },
	"versions go back, and pass their old value": func(s *server) {
		s.restore(3, 0)
		s.put("hidden", "after")
		s.restore(4, 10)
	},
	"versions are bumped": func(s *server) { s.restore(3, 1000) },
	"a version is used again for other contents": func(s *server) {
		s.restore(3, 0)
		s.put("edited", "after")
		s.restore(4, 10)
	},
}

// beforeRestore returns a view whose watch will say nothing more.
func beforeRestore(t *testing.T) (*server, configMaps) {
	s := &server{}
	for _, name := range []string{"same", "edited", "deleted"} {
		s.put(name, "snapshot")
	}
	view := s.startView(t)
	s.put("edited", "lost")
	s.put("created", "lost")
	s.remove("deleted")
	synctest.Wait()
	s.change(func() { s.mute = true })
	return s, view
}

func TestAViewRecoversFromARestoreByItself(t *testing.T) {
	for name, restore := range restores {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, view := beforeRestore(t)
				var told []string
				view.OnChange(func(before, after *corev1.ConfigMap) { told = append(told, cmp.Or(before, after).Name) })
				restore(s)
				s.restart()
				settle()
				assert.Equal(t, s.values(), valuesOf(t, view))
				assert.Subset(t, told, []string{"edited", "created", "deleted"})
				assert.NotContains(t, told, "same")

				s.put("same", "later")
				synctest.Wait()
				assert.Equal(t, s.values(), valuesOf(t, view), "its watch works")
			})
		})
	}
}

func TestAFreshReadIsTheServersAnswerAfterARestore(t *testing.T) {
	reads := map[string]func(context.Context, configMaps) error{
		"CatchUp": func(ctx context.Context, view configMaps) error { return view.CatchUp(ctx) },
		"Refresh": func(ctx context.Context, view configMaps) error { return view.Refresh(ctx, Scope{}, nil) },
		"FetchAll": func(ctx context.Context, view configMaps) error {
			return view.FetchAll(ctx, Keys([]string{"same", "edited", "deleted", "created", "hidden"}))
		},
	}
	for name, restore := range restores {
		for how, read := range reads {
			t.Run(name+", "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s, view := beforeRestore(t)
					restore(s)
					require.NoError(t, read(t.Context(), view))
					assert.Equal(t, s.values(), valuesOf(t, view))
				})
			})
		}
	}
}

func TestOneReplyThatShowsARestoreMendsTheWholeView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := beforeRestore(t)
		s.restore(3, 0)
		_, err := view.Patch(t.Context(), Key{Name: "same"}, types.MergePatchType, []byte("written"))
		require.NoError(t, err)
		assert.Equal(t, "written", valuesOf(t, view)["same"])
		settle()
		assert.Equal(t, s.values(), valuesOf(t, view))
	})
}

func TestHealthNamesAViewThatIsNotFilledOrLongBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{failure: http.StatusServiceUnavailable}
		cache := s.newView(t).cache
		require.NoError(t, cache.Health(time.Minute), "before it runs")

		go func() { assert.NoError(t, cache.Run(t.Context())) }()
		synctest.Wait()
		require.ErrorContains(t, cache.Health(time.Minute), "configmaps are not listed yet")
		s.change(func() { s.failure = 0 })
		settle()
		require.NoError(t, cache.Health(time.Minute))

		s.change(func() { s.failure = http.StatusForbidden })
		s.restart()
		settle()
		require.NoError(t, cache.Health(time.Minute), "a short break")
		time.Sleep(time.Minute)
		require.ErrorContains(t, cache.Health(time.Minute), "the watch of configmaps has been broken for 1m10s")
		s.change(func() { s.failure = 0 })
		settle()
		require.NoError(t, cache.Health(time.Minute))
	})
}

func TestAMissingRightStopsACacheThatWasNeverFilled(t *testing.T) {
	s := &server{failure: http.StatusForbidden}
	cache := s.newView(t).cache
	require.ErrorContains(t, cache.Run(t.Context()), "grant this account both rights")
	require.ErrorContains(t, cache.Health(time.Minute), "grant this account both rights")
}
