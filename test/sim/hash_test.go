package sim

import (
	"fmt"
	"hash/maphash"
	"reflect"
	"sync"
	"time"

	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
)

var seed = maphash.MakeSeed()

// hashOf hashes all that values refer to, unexported fields too, so that an
// engine's memory can be compared without the engine knowing.
func hashOf(values ...any) (sum uint64) {
	for _, v := range values {
		if err, ok := v.(error); ok {
			v = err.Error()
		}
		sum = mix(sum, hashValue(reflect.ValueOf(v)))
	}
	return sum
}

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

// stateless are the types that hold no state of their own, or whose state is hashed apart.
var stateless = map[reflect.Type]bool{
	reflect.TypeFor[lifecycle.Backends](): true, reflect.TypeFor[lifecycle.Options](): true,
	reflect.TypeFor[sync.Mutex](): true, reflect.TypeFor[time.Location](): true, reflect.TypeFor[world.World](): true,
}

func hashValue(v reflect.Value) (sum uint64) {
	switch kind := v.Kind(); {
	case !v.IsValid() || kind == reflect.Func || kind == reflect.Chan:
	case kind == reflect.String:
		return maphash.String(seed, v.String())
	case kind == reflect.Bool:
		return maphash.Comparable(seed, v.Bool())
	case v.CanFloat():
		return maphash.Comparable(seed, v.Float())
	case v.CanInt():
		return maphash.Comparable(seed, v.Int())
	case v.CanUint():
		return v.Uint()
	case kind == reflect.Pointer || kind == reflect.Interface:
		return hashValue(v.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		for i := range v.Len() {
			sum = mix(sum, hashValue(v.Index(i)))
		}
	case kind == reflect.Map:
		for it := v.MapRange(); it.Next(); {
			sum += mix(hashValue(it.Key()), hashValue(it.Value()))
		}
	case kind != reflect.Struct:
		panic(fmt.Sprint("cannot hash ", v.Type()))
	case !stateless[v.Type()]:
		for i := range v.NumField() {
			sum = mix(sum, hashValue(v.Field(i)))
		}
	}
	return sum
}

// hash is equal for simulations that have the same future, given that no pass is under way and no cache lags.
func (s *Sim) hash() uint64 {
	sum := hashOf(s.oracle.truth(), s.clusters, s.oracle.work, s.oracle.unrecorded, s.oracle.closed, s.oracle.claims)
	for _, r := range s.replicas {
		sum = mix(sum, hashOf(r.engine, r.due, r.failures, s.updates[r.name]))
	}
	return sum
}
