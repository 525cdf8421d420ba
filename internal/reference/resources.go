package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const crds = "examples/operator/config/crd"

// resources are in the page's order. Only Paddock writes a Ticket, so that has no entry.
var resources = []string{
	"virtualclusters", "tenantclusters", "clustertemplates", "queues", "tenantqueues", "reservations", "activechecks", "nodeinventories",
}

// kubernetesTypes names, by field, those whose insides Kubernetes documents.
var kubernetesTypes = map[string]string{
	"conditions": "Condition", "env": "EnvVar", "selector": "LabelSelector", "tolerations": "Toleration",
	"resources": "ResourceRequirements", "masterResources": "ResourceRequirements", "workerResources": "ResourceRequirements",
}

// schema is the part of OpenAPI that the page shows.
type schema struct {
	Type, Description           string
	Properties                  map[string]*schema
	Items, AdditionalProperties *schema
	Required, Enum              []string
	Default                     any
	Minimum, Maximum            *int64
	MaxItems, MaxLength         *int64
}

// element returns the schema of a list's items or a map's values, and otherwise s.
func (s *schema) element() *schema {
	switch {
	case s.Items != nil:
		return s.Items
	case s.AdditionalProperties != nil:
		return s.AdditionalProperties
	}
	return s
}

func writeResources(p *page) error {
	files, _ := filepath.Glob(crds + "/*.yaml") // The pattern is well-formed.
	if len(files) != len(resources)+1 {
		return fmt.Errorf("%s has %d files, and the page has %d resources beside Ticket; list the new one", crds, len(files), len(resources))
	}
	p.paragraph("# Resources")
	p.paragraph("All are in `paddock.dev/v1alpha1`, and `kubectl explain` shows the same. A duration is written as `90s`, `15m`, `7d`, `1w` or `1d12h`, and a size as `140Gi`.\n" +
		"In a resource of your own that embeds `lifecycle.Spec`, the longest unit is the hour.")
	w := fieldWriter{page: p}
	for _, name := range resources {
		text, err := os.ReadFile(filepath.Join(crds, "paddock.dev_"+name+".yaml"))
		if err != nil {
			return err
		}
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Scope    string
				Versions [1]struct {
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		if err := yaml.Unmarshal(text, &crd); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		root := &crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		w.kind = crd.Spec.Names.Kind
		p.paragraph("## %s", w.kind)
		p.paragraph("%s Its scope is `%s`.", prose(root.Description), crd.Spec.Scope)
		for _, part := range []string{"spec", "status"} {
			if s := root.Properties[part]; s != nil {
				w.section(part, s)
			}
		}
	}
	return nil
}

// fieldWriter shows each set of fields once, and later refers to that place.
type fieldWriter struct {
	*page
	kind  string
	shown []place
}

type place struct {
	kind, path string
	fields     map[string]*schema
}

// mostInline is how many fields an object may have without a section of its own.
const mostInline = 4

func (w *fieldWriter) section(path string, s *schema) {
	w.paragraph("### %s", path)
	w.paragraph("%s", prose(s.Description))
	object := s.element()
	if same := w.sameAs(object); same != "" {
		w.paragraph("%s", same)
		return
	}
	w.shown = append(w.shown, place{w.kind, path, object.Properties})
	w.table("Field", "Type", "Meaning")
	for _, name := range w.rows("", object) {
		w.section(path+"."+name, object.Properties[name])
	}
}

// rows adds an object's fields to the table, and returns the names of those that need a section.
func (w *fieldWriter) rows(prefix string, object *schema) (large []string) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		s := object.Properties[name]
		inner, path := s.element(), code(prefix+name)
		kind := describeType(name, s, slices.Contains(object.Required, name))
		switch same := w.sameAs(inner); {
		case inner.Properties == nil || kubernetesTypes[name] != "":
			w.row(path, kind, prose(s.Description))
		case same != "":
			w.row(path, kind, prose(s.Description)+" "+same)
		case prefix == "" && len(inner.Properties) > mostInline:
			w.row(path, kind, "See its section below.")
			large = append(large, name)
		case s.AdditionalProperties != nil:
			w.row(path, kind, prose(s.Description))
			w.rows(prefix+name+".KEY.", inner)
		default:
			w.row(path, kind, prose(s.Description))
			w.rows(prefix+name+".", inner)
		}
	}
	return large
}

func (w *fieldWriter) sameAs(object *schema) string {
	for _, at := range w.shown {
		if reflect.DeepEqual(at.fields, object.Properties) {
			return fmt.Sprintf("It has the fields of [%s](#%s)'s `%s`.", at.kind, strings.ToLower(at.kind), at.path)
		}
	}
	return ""
}

func describeType(name string, s *schema, required bool) string {
	inner := s.element()
	kind := inner.Type
	switch {
	case inner.Enum != nil:
		kind = code(inner.Enum...)
	case inner.Properties != nil && kubernetesTypes[name] != "":
		kind = kubernetesTypes[name]
	case kind == "":
		kind = "quantity"
	}
	switch {
	case s.Items != nil:
		kind = "list of " + kind
	case s.AdditionalProperties != nil:
		kind = "map of " + kind
	}
	facts := []string{kind}
	if required {
		facts = append(facts, "required")
	}
	if s.Default != nil {
		facts = append(facts, fmt.Sprintf("default `%v`", s.Default))
	}
	bound := func(format string, limit *int64) {
		if limit != nil {
			facts = append(facts, fmt.Sprintf(format, *limit))
		}
	}
	bound("from %d", s.Minimum)
	bound("up to %d", s.Maximum)
	bound("up to %d", s.MaxItems)
	bound("up to %d characters", s.MaxLength)
	return strings.Join(facts, "; ")
}
