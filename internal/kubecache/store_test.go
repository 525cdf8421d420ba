package kubecache

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

// history has a server's state after each version, from version 0.
type history []map[Key]entry[uint64]

func (h history) now() uint64 { return uint64(len(h) - 1) }

// write gives an object a new version, which is also its value, or deletes it.
func (h *history) write(key Key, deleted bool) entry[uint64] {
	state, version := maps.Clone((*h)[h.now()]), h.now()+1
	e := entry[uint64]{key: key, value: version, uid: state[key].uid, version: version}
	if e.uid == "" {
		e.uid = types.UID(fmt.Sprint(version))
	}
	if state[key] = e; deleted {
		delete(state, key)
	}
	*h = append(*h, state)
	return e
}

// at is the reply to a read at a version.
func (h history) at(key Key, version uint64) entry[uint64] {
	if e, ok := h[version][key]; ok {
		return e
	}
	return entry[uint64]{key: key, version: version}
}

func TestAStoreNeverGoesBackAndEndsAsTheServerIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := []Key{{Name: "a"}, {Name: "b"}}
		server := history{{}}
		view := &View[uint64]{store: newStore[uint64]()}
		everything := view.Index(func(uint64) []string { return []string{"all"} })
		// floor is the oldest version whose state a read of the key may still show.
		floor := map[Key]uint64{}
		var replies []func()
		listing := false // no watch runs meanwhile
		deliver := func() {
			version := view.reached + 1
			for _, key := range keys {
				if server[version][key] != server[version-1][key] {
					view.watched(server.at(key, version))
				}
			}
		}
		read := func(r *request[uint64], key Key) {
			version := server.now()
			replies = append(replies, func() {
				require.False(t, view.replied(r, server.at(key, version)), "one history has no contradiction")
				view.end(r)
				floor[key] = max(floor[key], version)
			})
		}

		// An action that does not apply as things stand does nothing.
		t.Repeat(map[string]func(*rapid.T){
			"another writes": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				server.write(key, server.at(key, server.now()).value != 0 && rapid.Bool().Draw(t, "deletes"))
			},
			"write": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				r := view.begin()
				server.write(key, false)
				read(r, key)
			},
			"delete": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				uid := view.peek(key).uid
				if uid == "" || uid != server.at(key, server.now()).uid {
					return
				}
				version := server.write(key, true).version
				replies = append(replies, func() {
					view.bury(key, uid)
					floor[key] = max(floor[key], version)
				})
			},
			"fetch": func(t *rapid.T) { read(view.begin(), rapid.SampledFrom(keys).Draw(t, "key")) },
			"a reply arrives": func(t *rapid.T) {
				if len(replies) == 0 {
					return
				}
				i := rapid.IntRange(0, len(replies)-1).Draw(t, "reply")
				replies[i]()
				replies = append(replies[:i], replies[i+1:]...)
			},
			"an event arrives": func(*rapid.T) {
				if view.reached == server.now() || listing {
					return
				}
				deliver()
			},
			"list": func(*rapid.T) {
				if listing {
					return
				}
				r, version := view.begin(), server.now()
				listing = true
				replies = append(replies, func() {
					view.listed(r, server[version], version)
					view.end(r)
					listing = false
				})
			},
			"a bookmark arrives": func(*rapid.T) { view.bookmark(view.reached) },
			"": func(t *rapid.T) {
				var shown []uint64
				for _, key := range keys {
					value := view.Peek(key)
					for floor[key] = max(floor[key], view.reached); server[floor[key]][key].value != value; floor[key]++ {
						require.Less(t, floor[key], server.now(), "%s went back to %d", key.Name, value)
					}
					if value != 0 {
						shown = append(shown, value)
					}
				}
				require.ElementsMatch(t, shown, everything.Peek("all"))
			},
		})

		for !listing && view.reached < server.now() {
			deliver()
		}
		for _, reply := range replies {
			reply()
		}
		for view.reached < server.now() {
			deliver()
		}
		view.bookmark(server.now())
		left := maps.Clone(view.absences)
		for _, stored := range view.objects.List() {
			e := stored.(entry[uint64])
			left[e.key] = e
		}
		require.Equal(t, server[server.now()], left, "nothing is missing or left over")
	})
}
