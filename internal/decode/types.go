package decode

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/duration"
)

// The time to parse a quantity grows steeply with its digits, and with its exponent.
const maxQuantity = 64

var hugeExponent = regexp.MustCompile(`[eE][+-]?0*[1-9][0-9]{2}`)

// remedyFor returns "" if value, as a whole, fits t.
func remedyFor(value any, t reflect.Type, at *field.Path) string {
	isQuantity := t == reflect.TypeFor[resource.Quantity]()
	if isQuantity {
		if s := fmt.Sprint(value); len(s) > maxQuantity || hugeExponent.MatchString(s) {
			return quantityRemedy(value, at)
		}
	}
	switch err := parse(value, reflect.New(t).Interface()); {
	case err == nil:
		return ""
	case isQuantity:
		return quantityRemedy(value, at)
	case t == reflect.TypeFor[metav1.Duration]():
		return duration.Remedy
	case t.Kind() == reflect.String:
		return "give text, in quotes"
	case t.Kind() == reflect.Bool:
		return "give true or false"
	case t.Kind() == reflect.Int32, t.Kind() == reflect.Int64:
		return wholeNumber(value, t)
	case t.Kind() == reflect.Slice:
		return "give a list"
	case t.Kind() == reflect.Map, isObject(t):
		return "give keys with values"
	default:
		return err.Error()
	}
}

// bytesAsSpoken matches the likes of 140GB, 140 GiB and Spark's 140g.
var bytesAsSpoken = regexp.MustCompile(`(?i)^([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([kmgtp])i?b?$`)

// quantityRemedy suggests only what makes sense for the field.
func quantityRemedy(value any, at *field.Path) string {
	if strings.HasSuffix(at.String(), "[cpu]") {
		return "give a quantity such as 500m or 2"
	}
	if parts := bytesAsSpoken.FindStringSubmatch(fmt.Sprint(value)); parts != nil {
		return "give a quantity such as " + parts[1] + strings.ToUpper(parts[2]) + "i, with no B and no space"
	}
	if isCount := strings.Contains(at.String(), "/"); isCount {
		return "give a quantity such as 1 or 8"
	}
	return "give a quantity such as 512Mi or 140Gi"
}

func wholeNumber(value any, t reflect.Type) string {
	if _, quoted := value.(string); quoted {
		return "give a whole number, without quotes"
	}
	return fmt.Sprintf("give a whole number of at most %d bits", t.Bits())
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// isPlain reports whether t is of a kind, and has no say in how it is decoded.
func isPlain(t reflect.Type, kind reflect.Kind) bool {
	if t.Kind() != kind {
		return false
	}
	pointer := reflect.PointerTo(t)
	return !pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) && !pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// isObject is false for a struct, such as a duration, that is written as one value.
func isObject(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	pointer := reflect.PointerTo(t)
	// A kind that decodes itself does so with [Unmarshal], field by field.
	return !pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[metav1.Object]())
}

// knownFields holds the result of fieldsOf for each type.
var knownFields sync.Map

// fieldsOf returns the fields of a struct by their names in JSON.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if fields, ok := knownFields.Load(t); ok {
		return fields.(map[string]reflect.Type)
	}
	fields, own := map[string]reflect.Type{}, map[string]reflect.Type{}
	for i := range t.NumField() {
		f := t.Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && f.Anonymous && indirect(f.Type).Kind() == reflect.Struct {
			maps.Copy(fields, fieldsOf(indirect(f.Type)))
		} else if name != "-" && f.IsExported() {
			own[cmp.Or(name, f.Name)] = f.Type
		}
	}
	maps.Copy(fields, own) // They hide those of embedded structs.
	knownFields.Store(t, fields)
	return fields
}

// Find returns the path of the shallowest field of T with this name, in whatever
// case, or "". It does not look into the status.
func Find[T any](name string) string {
	type place struct {
		t    reflect.Type
		path string
	}
	seen := sets.New[reflect.Type]()
	for queue := []place{{t: reflect.TypeFor[T]()}}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		fields := fieldsOf(at.t)
		// Backwards, so that spec comes before metadata.
		for _, known := range slices.Backward(slices.Sorted(maps.Keys(fields))) {
			t, path := indirect(fields[known]), at.path+known
			if strings.EqualFold(known, name) {
				return path
			}
			if t.Kind() == reflect.Slice {
				t, path = t.Elem(), path+"[]"
			}
			if isObject(t) && !seen.Has(t) && path != "status" {
				seen.Insert(t)
				queue = append(queue, place{t, path + "."})
			}
		}
	}
	return ""
}
