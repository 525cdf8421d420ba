package kubecache

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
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
	e := entry[uint64]{value: version, uid: state[key].uid, version: version}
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
	return entry[uint64]{version: version}
}

func TestAStoreNeverGoesBackAndEndsAsTheServerIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := []Key{{Name: "a"}, {Name: "b"}}
		server := history{{}}
		view := &View[uint64]{store: store[uint64]{entries: map[Key]entry[uint64]{}}}
		everything := view.Index(func(uint64) []string { return []string{"all"} })
		// floor is the oldest version whose state a read of the key may still show.
		floor := map[Key]uint64{}
		var replies []func()
		deliver := func() {
			version := view.reached + 1
			for _, key := range keys {
				if server[version][key] != server[version-1][key] {
					view.watched(key, server.at(key, version))
				}
			}
		}
		read := func(key Key) {
			version := server.now()
			replies = append(replies, func() {
				view.replied(key, server.at(key, version))
				floor[key] = max(floor[key], version)
			})
		}

		t.Repeat(map[string]func(*rapid.T){
			"another writes": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				server.write(key, server.at(key, server.now()).value != 0 && rapid.Bool().Draw(t, "deletes"))
			},
			"write": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				server.write(key, false)
				read(key)
			},
			"delete": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				uid := view.peek(key).uid
				if uid == "" || uid != server.at(key, server.now()).uid {
					t.Skip()
				}
				version := server.write(key, true).version
				replies = append(replies, func() {
					view.bury(key, uid)
					floor[key] = max(floor[key], version)
				})
			},
			"fetch": func(t *rapid.T) { read(rapid.SampledFrom(keys).Draw(t, "key")) },
			"a reply arrives": func(t *rapid.T) {
				if len(replies) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(replies)-1).Draw(t, "reply")
				replies[i]()
				replies = append(replies[:i], replies[i+1:]...)
			},
			"an event arrives": func(t *rapid.T) {
				if view.reached == server.now() {
					t.Skip()
				}
				deliver()
			},
			"a list arrives": func(t *rapid.T) {
				version := rapid.Uint64Range(view.reached, server.now()).Draw(t, "version")
				view.listed(server[version], version)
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

		for view.reached < server.now() {
			deliver()
		}
		for _, reply := range replies {
			reply()
		}
		view.bookmark(server.now())
		require.Equal(t, server[server.now()], view.entries, "nothing is missing or left over")
	})
}

func TestAListFromARestoredServerReplacesAll(t *testing.T) {
	a, b := Key{Name: "a"}, Key{Name: "b"}
	s := store[string]{entries: map[Key]entry[string]{}}
	s.listed(map[Key]entry[string]{a: {value: "new", version: 90}, b: {value: "new", version: 95}}, 100)
	restored := map[Key]entry[string]{a: {value: "old", version: 5}}
	s.listed(restored, 10)
	assert.Equal(t, restored, s.entries)
}
