package workload

// This file adds an administrator's kinds to the table.

import (
	"cmp"
	"iter"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/internal/yamlfile"
)

// Config describes a kind that is not built in. Its paths are the names of fields, joined by dots.
type Config struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	// Resource is the kind's plural name.
	Resource string `json:"resource"`
	// Pods says where the pod templates are. An object must have at least one of them.
	Pods []Pods `json:"pods"`
	// Suspend is the path of a boolean that stops the pods. Without one, the kind can only be placed on a cluster that exists.
	Suspend string `json:"suspend,omitempty"`
	Ended   Ended  `json:"ended,omitzero"`
}

// Pods says where a kind has pod templates. In its paths, * stands for each item of a list or a map.
type Pods struct {
	// Template is the path of what has the pod's metadata and spec.
	Template string `json:"template"`
	// Count is the path of how many of its pods run at once. Where it is missing, one does.
	// Up to its last *, it is the same as Template.
	Count string `json:"count,omitempty"`
}

var (
	plainPath = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	eachPath  = regexp.MustCompile(`^[\w-]+(\.([\w-]+|\*))*$`)
	kindName  = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
)

// ReadConfig reads a list of kinds from a file of YAML or JSON, and checks them as [NewKinds] does.
func ReadConfig(path string) (configs []Config, err error) {
	data, err := yamlfile.ReadOne(path)
	if err != nil {
		return nil, err
	}
	var doc any
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	report := decode.Into(doc, &configs, field.NewPath("kinds"))
	faults := report.Faults()
	for _, unknown := range report.Unknown {
		faults = append(faults, field.Forbidden(unknown.Path, "there is no such field"))
	}
	if len(faults) > 0 {
		return nil, faults.ToAggregate()
	}
	_, err = NewKinds(configs)
	return configs, err
}

// NewKinds returns the built-in kinds and the configured ones, or all that is wrong with those.
func NewKinds(configs []Config) (Kinds, error) {
	var table Kinds
	var faults field.ErrorList
	for i, c := range configs {
		at := field.NewPath("kinds").Index(i)
		name := schema.GroupKind{Group: c.Group, Kind: c.Kind}
		if table.Find(name) != nil {
			faults = append(faults, field.Invalid(at.Child("kind"), name.String(), "is known already; remove it"))
		}
		faults = slices.Concat(faults, c.nameFaults(at), c.podFaults(at.Child("pods")), c.jobFaults(at))
		table.added = append(table.added, &Kind{
			GroupKind: name, Resource: c.Resource, pods: configured(c.Pods), suspend: c.Suspend, ended: c.Ended,
		})
	}
	if len(faults) > 0 {
		return Kinds{}, faults.ToAggregate()
	}
	return table, nil
}

func (c *Config) nameFaults(at *field.Path) (faults field.ErrorList) {
	if len(validation.IsDNS1123Subdomain(c.Group)) > 0 {
		faults = append(faults, field.Invalid(at.Child("group"), c.Group, "must be an API group with no version, such as example.com"))
	}
	if !kindName.MatchString(c.Kind) {
		faults = append(faults, field.Invalid(at.Child("kind"), c.Kind, "must be as a manifest has it, such as Simulation"))
	}
	if len(validation.IsDNS1035Label(c.Resource)) > 0 {
		faults = append(faults, field.Invalid(at.Child("resource"), c.Resource, "must be the plural that kubectl api-resources shows, such as simulations"))
	}
	return faults
}

func (c *Config) podFaults(at *field.Path) (faults field.ErrorList) {
	if len(c.Pods) == 0 {
		return field.ErrorList{field.Required(at, "list where the pod templates are, as in [{template: spec.template}]")}
	}
	for i, pods := range c.Pods {
		group, _ := cutAtGroup(pods.Template)
		countGroup, count := cutAtGroup(pods.Count)
		switch {
		case !eachPath.MatchString(pods.Template):
			faults = append(faults, field.Invalid(at.Index(i).Child("template"), pods.Template, "must be a path such as spec.template or spec.groups.*.template"))
		case slices.ContainsFunc(c.Pods[:i], func(earlier Pods) bool { return earlier.Template == pods.Template }):
			faults = append(faults, field.Duplicate(at.Index(i).Child("template"), pods.Template))
		case pods.Count != "" && (countGroup != group || !plainPath.MatchString(count)):
			example := cmp.Or(group, "spec") + ".replicas"
			faults = append(faults, field.Invalid(at.Index(i).Child("count"), pods.Count, "must be a path such as "+example))
		}
	}
	return faults
}

func (c *Config) jobFaults(at *field.Path) (faults field.ErrorList) {
	if c.Suspend != "" && !plainPath.MatchString(c.Suspend) {
		faults = append(faults, field.Invalid(at.Child("suspend"), c.Suspend, "must be a path such as spec.suspend"))
	}
	end := c.Ended
	if (end.Field != "" || len(end.Values) > 0) && !plainPath.MatchString(end.Field) {
		faults = append(faults, field.Invalid(at.Child("ended", "field"), end.Field, "must be a path such as status.phase"))
	}
	// A job with no status yet would match an empty value, and so end before it had begun.
	if end.Field != "" && (len(end.Values) == 0 || slices.Contains(end.Values, "")) {
		faults = append(faults, field.Required(at.Child("ended", "values"), "list the values that the field ends with, none of them empty"))
	}
	return faults
}

// cutAtGroup cuts a path after its last *.
func cutAtGroup(path string) (group, rest string) {
	end := strings.LastIndex(path, "*") + 1
	if end == 0 {
		return "", path
	}
	return path[:end], strings.TrimPrefix(path[end:], ".")
}

func configured(all []Pods) walker {
	return func(root location, e editor) error {
		found := false
		for _, pods := range all {
			for template, count := range pods.in(root) {
				found = true
				if err := podTemplate(template, e.times(count.number("", 1))); err != nil {
					return err
				}
			}
		}
		if !found {
			return errNoPod(root, all[0].Template+".spec")
		}
		return nil
	}
}

// in yields each template that an object has, with where its count would be.
func (p Pods) in(root location) iter.Seq2[location, location] {
	groups, templatePath := cutAtGroup(p.Template)
	_, countPath := cutAtGroup(p.Count)
	return func(yield func(template, count location) bool) {
		for _, group := range root.all(groups) {
			var count location
			if countPath != "" {
				count = group.get(countPath)
			}
			if template := group.get(templatePath); template.value != nil && !yield(template, count) {
				return
			}
		}
	}
}
