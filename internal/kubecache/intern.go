package kubecache

import "sync"

// maxInterned bounds the table. Starting it over loses only some sharing.
const maxInterned = 1 << 16

// Package unique would forget a string at the next collection, because what
// the views keep is the string and not its handle.
var interned = struct {
	sync.Mutex
	table map[string]string
}{table: map[string]string{}}

// intern returns an equal string that shares its bytes with earlier ones.
func intern[S ~string](s S) S {
	interned.Lock()
	defer interned.Unlock()
	if have, ok := interned.table[string(s)]; ok {
		return S(have)
	}
	if len(interned.table) >= maxInterned {
		clear(interned.table)
	}
	interned.table[string(s)] = string(s)
	return s
}

func internMap(in map[string]string) map[string]string {
	if len(in) == 0 {
		return nil
	}
	out := make(map[string]string, len(in))
	for key, value := range in {
		out[intern(key)] = intern(value)
	}
	return out
}
