package warmup

import (
	"slices"

	"k8s.io/utils/ptr"
)

// Source is a ConfigMap or a Secret that a warm-up reads, or one key of it.
type Source struct {
	Kind SourceKind
	Name string
	// Key is empty for all keys.
	Key string
	// Optional says that the warm-up runs without it.
	Optional bool
}

// SourceKind is the kind of a [Source]'s object.
type SourceKind string

// The kinds of source.
const (
	ConfigMap SourceKind = "ConfigMap"
	Secret    SourceKind = "Secret"
)

// String returns a name such as `key "token" of Secret "hub"`.
func (s Source) String() string {
	object := string(s.Kind) + ` "` + s.Name + `"`
	if s.Key == "" {
		return object
	}
	return `key "` + s.Key + `" of ` + object
}

// Sources returns those whose contents decide the cache's version, in the spec's order.
func (s *Spec) Sources() []Source {
	return slices.DeleteFunc(s.Reads(), func(source Source) bool { return slices.Contains(s.IgnoreChanges, source.Name) })
}

// Reads returns all that the warm-up reads, in the spec's order.
func (s *Spec) Reads() (sources []Source) {
	for _, files := range s.Files {
		if files.Secret != "" {
			sources = append(sources, Source{Kind: Secret, Name: files.Secret})
		} else {
			sources = append(sources, Source{Kind: ConfigMap, Name: files.ConfigMap})
		}
	}
	for _, variable := range s.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			sources = append(sources, Source{Kind: Secret, Name: ref.Name, Key: ref.Key, Optional: ptr.Deref(ref.Optional, false)})
		}
		if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			sources = append(sources, Source{Kind: ConfigMap, Name: ref.Name, Key: ref.Key, Optional: ptr.Deref(ref.Optional, false)})
		}
	}
	return sources
}
