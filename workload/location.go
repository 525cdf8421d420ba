package workload

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// object is a JSON object.
type object = map[string]any

// location is a value within an object.
type location struct {
	at    *field.Path
	value any
}

// fields is nil unless the value is an object.
func (p location) fields() object {
	fields, _ := p.value.(object)
	return fields
}

// get follows a dotted path, which may be empty. The value is nil if there is none.
func (p location) get(path string) location {
	for _, name := range split(path) {
		p = location{p.at.Child(name), p.fields()[name]}
	}
	return p
}

// text is "" unless the value at the path is a string.
func (p location) text(path string) string {
	text, _ := p.get(path).value.(string)
	return text
}

// all returns the values at a dotted path, in which * stands for each item of a list or a map. It leaves out null.
func (p location) all(path string) (found []location) {
	name, rest, more := strings.Cut(path, ".")
	next := []location{p.get(name)}
	if name == "*" {
		next = p.items()
	}
	for _, n := range next {
		if more {
			found = append(found, n.all(rest)...)
		} else if n.value != nil {
			found = append(found, n)
		}
	}
	return found
}

func (p location) items() (items []location) {
	list, _ := p.value.([]any)
	for i, item := range list {
		items = append(items, location{p.at.Index(i), item})
	}
	for _, key := range slices.Sorted(maps.Keys(p.fields())) {
		items = append(items, location{p.at.Child(key), p.fields()[key]})
	}
	return items
}

// child is nil unless the field is an object.
func child(parent object, name string) object {
	fields, _ := parent[name].(object)
	return fields
}

// number returns the whole number at a path, or otherwise if there is none, or none until a workflow runs.
func (p location) number(path string, otherwise int64) (int64, error) {
	found := p.get(path)
	switch n := found.value.(type) {
	case nil:
		return otherwise, nil
	case string:
		if n != "" && !IsFixed(n) {
			return otherwise, nil
		}
	case int64:
		if n >= 0 && n <= math.MaxInt32 {
			return n, nil
		}
	case float64:
		if n >= 0 && n <= math.MaxInt32 && n == math.Trunc(n) {
			return int64(n), nil
		}
	}
	return 0, fmt.Errorf("%s must be a whole number from 0 to %d", found.at, math.MaxInt32)
}

func split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '.' })
}
