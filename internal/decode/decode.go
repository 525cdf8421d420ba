// Package decode fills Go values from JSON that may not fit them.
//
// A CustomResourceDefinition admits values that no Go type can hold, such as
// 7.000000000000001 for an integer. Package json stops at the first of them, and
// so fails a whole list or watch. It also never ends on the quantity 1e-999999999.
// Here each value is judged by itself before anything is parsed.
//
// A duration may have days and weeks, which its Go type alone cannot read.
package decode

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/internal/text"
)

// maxListed bounds each list of a [Report].
const maxListed = 20

// Report says what was left out.
type Report struct {
	Misfits []Misfit
	// Unknown has the fields that the type lacks.
	Unknown []Unknown
}

// Misfit is a value that its field cannot hold.
type Misfit struct {
	Path *field.Path
	// Value is the start of its JSON.
	Value  string
	Remedy string
}

func (m Misfit) String() string { return fmt.Sprintf("%q is %s: %s", m.Path, m.Value, m.Remedy) }

// Unknown is a field that the type lacks.
type Unknown struct {
	Path *field.Path
	// Name is the path's last element.
	Name string
}

// Faults returns the misfits in the form that refuses a spec.
func (r Report) Faults() field.ErrorList {
	var faults field.ErrorList
	for _, m := range r.Misfits {
		faults = append(faults, field.TypeInvalid(m.Path, field.OmitValueType{}, m.Value+" cannot be read; "+m.Remedy))
	}
	return faults
}

// Into fills the value that into points to with all of doc that fits. doc is
// decoded JSON, as in an unstructured object, and is not changed. at is where doc
// stands in its object, or nil.
func Into(doc, into any, at *field.Path) Report {
	var r Report
	fitting, _ := r.prune(doc, reflect.TypeOf(into), at)
	if err := parse(fitting, into); err != nil {
		// Only a rule of the type as a whole is left to fail.
		r.addMisfit(at, doc, err.Error())
	}
	return r
}

// Unmarshal decodes one of Paddock's own kinds for a typed client. into must not have an
// UnmarshalJSON that leads back here. Any value that does not fit is an error.
func Unmarshal(data []byte, into any) error {
	if kjson.UnmarshalCaseSensitivePreserveInts(data, into) == nil {
		return nil
	}
	var doc any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &doc); err != nil {
		return err
	}
	return Into(doc, into, nil).Faults().ToAggregate()
}

func parse(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// prune returns the part of value that fits t, or false if none does.
func (r *Report) prune(value any, t reflect.Type, at *field.Path) (any, bool) {
	t = indirect(t)
	switch value := value.(type) {
	case map[string]any:
		if isObject(t) || t.Kind() == reflect.Map {
			return r.pruneObject(value, t, at), true
		}
	case []any:
		if t.Kind() == reflect.Slice {
			return r.pruneList(value, t, at), true
		}
	case string:
		if isPlain(t, reflect.String) {
			return value, true
		}
		if t == reflect.TypeFor[metav1.Duration]() {
			if d, err := duration.Parse(value); err == nil {
				return d.String(), true
			}
		}
	case bool:
		if isPlain(t, reflect.Bool) {
			return value, true
		}
	case int64:
		if (isPlain(t, reflect.Int32) || isPlain(t, reflect.Int64)) && !t.OverflowInt(value) {
			return value, true
		}
	}
	remedy := remedyFor(value, t, at)
	if remedy != "" {
		r.addMisfit(at, value, remedy)
		return nil, false
	}
	return value, true
}

func (r *Report) pruneObject(object map[string]any, t reflect.Type, at *field.Path) map[string]any {
	kept := make(map[string]any, len(object))
	keep := func(name string, t reflect.Type, at *field.Path) {
		if value, fits := r.prune(object[name], t, at); fits {
			kept[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if t.Kind() == reflect.Map {
			keep(name, t.Elem(), at.Key(name))
		} else if fieldType, known := fieldsOf(t)[name]; known {
			keep(name, fieldType, at.Child(name))
		} else if len(r.Unknown) < maxListed {
			r.Unknown = append(r.Unknown, Unknown{at.Child(name), name})
		}
	}
	return kept
}

func (r *Report) pruneList(list []any, t reflect.Type, at *field.Path) []any {
	kept := make([]any, 0, len(list))
	for i, item := range list {
		if value, fits := r.prune(item, t.Elem(), at.Index(i)); fits {
			kept = append(kept, value)
		}
	}
	return kept
}

func (r *Report) addMisfit(at *field.Path, value any, remedy string) {
	if len(r.Misfits) < maxListed {
		data, _ := json.Marshal(value) // It came from JSON.
		r.Misfits = append(r.Misfits, Misfit{at, text.Head(string(data), 60), remedy})
	}
}
