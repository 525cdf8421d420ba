// Package specstore keeps the specs of clusters that have no custom resource, one in each ConfigMap.
package specstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle"
)

const (
	// ManagerLabel marks the ConfigMaps. Its value is the manager's name.
	ManagerLabel = "paddock.dev/spec-of"
	// NameAnnotation holds the cluster's name, which may be too long for the ConfigMap's.
	NameAnnotation = "paddock.dev/cluster-name"

	dataKey       = "cluster.json"
	formatVersion = 1
	// extrasKey is where an earlier release stored the notes, the placement and the launchers. The next write moves them.
	extrasKey = "extras.json"
)

// Entry is one cluster.
type Entry struct {
	// Owner has the UID and creation time of the ConfigMap.
	Owner paddock.Owner `json:"-"`
	// Generation grows with each edit, and when Releasing is set. Kubernetes keeps none for a ConfigMap.
	Generation int64 `json:"generation"`
	Releasing  bool  `json:"releasing,omitempty"`
	Site
	Spec  lifecycle.Spec      `json:"spec"`
	Rules []rbacv1.PolicyRule `json:"rules,omitempty"`
	// Notes are the manager's. No pass depends on them.
	Notes map[string]string `json:"notes,omitempty"`
	// Served is as of the last time that the cluster was Ready. It is zero while the cluster takes no pods.
	Served Served `json:"served,omitzero"`

	// object is what was read, or nil for a cluster that is not stored yet.
	object *corev1.ConfigMap
	// damage is nil unless a value in the stored spec could not be decoded.
	damage *damage
}

// Served is where a cluster's workloads go, for programs that cannot see its status.
type Served struct {
	Namespace string            `json:"namespace"`
	Placement paddock.Placement `json:"placement"`
}

// damage keeps a spec that could not be decoded, until the entry is given another.
type damage struct {
	stored json.RawMessage
	faults field.ErrorList
	// standIn is the Spec that the entry got in its place.
	standIn *lifecycle.Spec
}

func (e *Entry) damaged() bool {
	return e.damage != nil && equality.Semantic.DeepEqual(&e.Spec, e.damage.standIn)
}

// Site is where a cluster's records and caches are. A program that looked for
// them elsewhere would call the cluster released and leave them behind.
type Site struct {
	Store     string `json:"store"`
	CacheRoot string `json:"cacheRoot"`
	// Guard says that the cluster may have one. It is stored before the first is made.
	Guard bool `json:"guard,omitempty"`
	// Queued is in the entries of releases whose queue could be off. Nothing depends on it.
	Queued bool `json:"queued,omitempty"`
}

// Cluster returns the entry as the input of a pass.
func (e *Entry) Cluster() lifecycle.Cluster {
	c := lifecycle.Cluster{Owner: e.Owner, Generation: e.Generation, Deleting: e.Releasing, Spec: e.Spec, Rules: e.Rules}
	if e.damaged() {
		c.Faults = e.damage.faults
	}
	return c
}

// ObjectName returns the name of a cluster's ConfigMap. It is the same for
// every manager, so that only one of them can have the cluster's name.
func ObjectName(cluster string) string {
	const keep = 200
	if len(cluster) > keep {
		cluster = strings.TrimRight(cluster[:keep], ".") + "-" + digest.Of(cluster)
	}
	return "paddock-spec-" + cluster
}

// OwnerOf returns the cluster that a ConfigMap stands for, even if its data is unreadable.
func OwnerOf(cm *corev1.ConfigMap) paddock.Owner {
	return paddock.Owner{
		Manager: cm.Labels[ManagerLabel], Name: cm.Annotations[NameAnnotation], UID: cm.UID, Created: cm.CreationTimestamp.UTC(),
	}
}

// UID is empty for a nil entry, and for one that is not stored yet.
func (e *Entry) UID() types.UID {
	if e == nil {
		return ""
	}
	return e.Owner.UID
}

type document struct {
	Version int `json:"version"`
	*Entry
	// Spec hides the entry's, so that it can be decoded by itself.
	Spec json.RawMessage `json:"spec"`
	// Launchers has that of each warm-up, by its name. The spec's JSON leaves them out.
	Launchers map[string][]string `json:"launchers,omitempty"`
}

func encode(e *Entry) (string, error) {
	spec, err := json.Marshal(e.Spec)
	if err != nil {
		return "", err
	}
	if e.damaged() {
		spec = e.damage.stored
	}
	launchers := map[string][]string{}
	for _, w := range e.Spec.Warmups {
		if len(w.Launcher) > 0 {
			launchers[w.Name] = w.Launcher
		}
	}
	data, err := json.Marshal(document{formatVersion, e, spec, launchers})
	return string(data), err
}

// Read returns the entry in a ConfigMap, whichever manager's it is.
//
// It refuses a field that it does not know: to act on part of a spec, or to
// write it back without the rest, would lose what its author asked for. A value
// that does not fit only refuses the spec, so that the cluster can still be
// edited or released.
func Read(cm *corev1.ConfigMap) (*Entry, error) {
	doc := document{Entry: &Entry{Owner: OwnerOf(cm), object: cm}}
	unknown, err := kjson.UnmarshalStrict([]byte(cm.Data[dataKey]), &doc)
	if err == nil && len(unknown) == 0 {
		doc.adopt(cm.Data[extrasKey])
		unknown, err = doc.decodeSpec()
	}
	switch {
	case doc.Version > formatVersion:
		err = fmt.Errorf("it has version %d and this program reads version %d; upgrade it", doc.Version, formatVersion)
	case err != nil:
		err = fmt.Errorf("%w; mend it", err)
	case len(unknown) > 0:
		err = fmt.Errorf("%w; upgrade this program, or mend it", errors.Join(unknown...))
	case doc.Version != formatVersion || doc.Generation < 1:
		err = errors.New("it lacks a version or a generation; mend it")
	default:
		return doc.Entry, nil
	}
	return nil, fmt.Errorf("read %s of ConfigMap %s/%s: %w", dataKey, cm.Namespace, cm.Name, err)
}

// adopt takes in what was stored under extrasKey, unless it is damaged or an edit has left it behind.
func (d *document) adopt(stored string) {
	extras := document{Entry: &Entry{}}
	if json.Unmarshal([]byte(stored), &extras) == nil && extras.Generation == d.Generation {
		d.Notes, d.Served, d.Launchers = extras.Notes, extras.Served, extras.Launchers
	}
}

func (d *document) decodeSpec() (unknown []error, err error) {
	var fields map[string]any
	if unknown, err = kjson.UnmarshalStrict(d.Spec, &fields); err != nil {
		return nil, err
	}
	spec := &d.Entry.Spec
	report := decode.Into(fields, spec, field.NewPath("spec"))
	for _, u := range report.Unknown {
		unknown = append(unknown, fmt.Errorf("unknown field %q", u.Path))
	}
	for i := range spec.Warmups {
		spec.Warmups[i].Launcher = d.Launchers[spec.Warmups[i].Name]
	}
	if faults := report.Faults(); len(faults) > 0 {
		// Were it left as read, a request that only drops the bad value would look like no edit.
		spec.Nodes = lifecycle.Nodes{Count: new(int32)}
		d.damage = &damage{d.Spec, faults, spec.DeepCopy()}
	}
	return unknown, nil
}

// SameSpec reports whether two ConfigMaps, of which either may be nil, hold one cluster
// and ask the same for it. To publish a placement is no edit.
func SameSpec(a, b *corev1.ConfigMap) bool {
	if a == nil || b == nil || OwnerOf(a) != OwnerOf(b) {
		return false
	}
	first, firstErr := Read(a)
	second, secondErr := Read(b)
	if firstErr != nil || secondErr != nil {
		return false
	}
	return first.Site == second.Site && reflect.DeepEqual(first.Cluster(), second.Cluster())
}
