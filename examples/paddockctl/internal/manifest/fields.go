package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/text"
)

// decode fills v from doc, or names every field that does not fit. The JSON
// package stops at the first, and does not say where a bad duration is.
func decode[T any](doc json.RawMessage, v *T) error {
	c := checker{root: reflect.TypeFor[T]()}
	if c.check(doc, c.root, nil); len(c.faults) > 0 {
		return errors.Join(c.faults...)
	}
	return json.Unmarshal(doc, v)
}

const maxFaults = 20

type checker struct {
	root   reflect.Type
	faults []error
}

func (c *checker) check(value json.RawMessage, t reflect.Type, path *field.Path) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch t = indirect(t); {
	case len(c.faults) >= maxFaults:
	case isObject(t) && json.Unmarshal(value, &object) == nil:
		fields := fieldsOf(t)
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if fieldType, ok := fields[name]; ok {
				c.check(object[name], fieldType, path.Child(name))
			} else if len(c.faults) < maxFaults {
				c.faults = append(c.faults, fmt.Errorf("%q is not a known field%s", path.Child(name), c.hint(name)))
			}
		}
	case t.Kind() == reflect.Map && json.Unmarshal(value, &object) == nil:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			c.check(object[key], t.Elem(), path.Key(key))
		}
	case t.Kind() == reflect.Slice && json.Unmarshal(value, &list) == nil:
		for i, item := range list {
			c.check(item, t.Elem(), path.Index(i))
		}
	default:
		if err := json.Unmarshal(value, reflect.New(t).Interface()); err != nil {
			c.faults = append(c.faults, fmt.Errorf("%q is %s: %s", path, text.Head(string(value), 60), expectation(t, err)))
		}
	}
}

func expectation(t reflect.Type, err error) string {
	switch {
	case t == reflect.TypeFor[metav1.Duration]():
		return "give a duration such as 90s, 15m or 48h"
	case t.Kind() == reflect.String:
		return "give text, in quotes"
	case t.Kind() == reflect.Bool:
		return "give true or false"
	case t.Kind() == reflect.Int32, t.Kind() == reflect.Int64:
		return "give a whole number, without quotes"
	case t.Kind() == reflect.Slice:
		return "give a list"
	case t.Kind() == reflect.Map, isObject(t):
		return "give keys with values"
	}
	return err.Error()
}

// hint names the shallowest field of that name, in whatever case.
func (c *checker) hint(name string) string {
	type place struct {
		t    reflect.Type
		path string
	}
	seen := map[reflect.Type]bool{}
	for queue := []place{{t: c.root}}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		fields := fieldsOf(at.t)
		// Backwards, so that spec comes before metadata.
		for _, known := range slices.Backward(slices.Sorted(maps.Keys(fields))) {
			t, path := indirect(fields[known]), at.path+known
			if strings.EqualFold(known, name) {
				return fmt.Sprintf("; did you mean %q?", path)
			}
			if t.Kind() == reflect.Slice {
				t, path = t.Elem(), path+"[]"
			}
			if isObject(t) && !seen[t] && path != "status" {
				seen[t] = true
				queue = append(queue, place{t, path + "."})
			}
		}
	}
	return ""
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// isObject is false for a struct, such as a duration, that is written as one value.
func isObject(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for i := range t.NumField() {
		f := t.Field(i)
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, fieldsOf(f.Type))
		}
	}
	return fields
}
