// Package place puts Kubernetes objects on a virtual cluster, for paddockctl and for the
// operator's webhook. It edits them as JSON, so fields that it does not know survive.
package place

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
)

// Label asks the operator's webhook to place a pod, a workload or a Spark object. Its value is the cluster's name.
const Label = "paddock.dev/place"

// ErrNoPlacementYet is in [Cluster.Unusable] until the operator has caught up with a new or edited resource.
var ErrNoPlacementYet = errors.New("has no placement for its spec yet")

// Selector returns the label selector of the pods that name a cluster, or "" if no label can hold its name.
func Selector(cluster string) string {
	if len(validation.IsValidLabelValue(cluster)) > 0 {
		return ""
	}
	return Label + "=" + cluster
}

// Cluster is what there is to know of a cluster in order to run something on it.
type Cluster struct {
	// Name is as the user gives it.
	Name      string
	Namespace string
	Placement paddock.Placement
	Spark     Spark
	// Unusable says why nothing may be placed now, or is nil.
	Unusable error
	// Warning is empty unless the cluster is usable and not Ready.
	Warning string
	// Kinds are those that can be placed.
	Kinds workload.Kinds
}

// Spark is the part of spec.spark that jobs need.
type Spark struct {
	Conf      spark.Conf `json:"conf,omitempty"`
	Version   string     `json:"version,omitempty"`
	RunAsUser int64      `json:"runAsUser,omitempty"`
	// InSecret are the keys that a note leaves out of Conf: those of the [Credentials].
	InSecret []string `json:"inSecret,omitempty"`
}

func sparkOf(s *v1alpha1.Spark) Spark {
	if s == nil {
		return Spark{}
	}
	return Spark{Conf: s.Conf, Version: s.Version, RunAsUser: s.RunAsUser}
}

// sparkNote is the key of a [Spark] among the notes of a service's cluster. It is stored, so it never changes.
const sparkNote = "spark"

// Notes returns the notes of a service's request from which [FromEntry] gets the settings back.
func Notes(s *v1alpha1.Spark) (map[string]string, error) {
	if s == nil {
		return nil, nil
	}
	settings := sparkOf(s)
	settings.Conf = withoutLogins(s.Conf)
	settings.InSecret = slices.Sorted(maps.Keys(Credentials(s)))
	for _, key := range settings.InSecret {
		delete(settings.Conf, key)
	}
	data, err := json.Marshal(settings)
	return map[string]string{sparkNote: string(data)}, err
}

// Credentials returns the settings that [Notes] leaves out, and that the caller is to keep in a Secret.
func Credentials(s *v1alpha1.Spark) spark.Conf { return withoutLogins(s.Conf).Credentials() }

// withoutLogins returns a copy with no passwords in the repositories' URLs.
func withoutLogins(conf spark.Conf) spark.Conf { return conf.WithCache(paddock.Placement{}) }

// FromResource returns the cluster of a custom resource that has a VirtualCluster's spec and status.
func FromResource(obj *unstructured.Unstructured) Cluster {
	var vc v1alpha1.VirtualCluster
	kubeengine.Decode(obj, &vc) // The status tells of any fault.
	given, status := vc.Cluster(), &vc.Status.Status
	c := Cluster{
		Name:      given.Owner.String(),
		Namespace: cmp.Or(status.Namespace, given.Spec.NamespaceFor(given.Owner)),
		Placement: status.Placement,
		Spark:     sparkOf(vc.Spec.Spark),
	}
	// Under a refused spec, the nodes go on serving the last one that was accepted.
	refused := slices.ContainsFunc(status.Problems, func(p lifecycle.Problem) bool {
		return p.Reason == reason.InvalidSpec || p.Reason == reason.NotAdmitted
	})
	switch phase := cmp.Or(status.Phase, lifecycle.PhasePending); {
	case given.Deleting:
		c.Unusable = c.takesNoPods("being deleted")
	case phase == lifecycle.PhaseStandby, phase == lifecycle.PhaseReleasing, phase == lifecycle.PhaseReleased:
		c.Unusable = c.takesNoPods(string(phase))
	case c.Placement.ServiceAccountName == "", !refused && !mountsAll(c.Placement, &given.Spec):
		c.Unusable = fmt.Errorf("cluster %q is %s, and %w; wait until it is Ready", c.Name, phase, ErrNoPlacementYet)
	case phase != lifecycle.PhaseReady:
		c.Warning = fmt.Sprintf("cluster %q is %s, so pods may wait for a node, or find a cache that is still being filled", c.Name, phase)
	}
	return c
}

// FromEntry returns a cluster of paddockctl, or of another service.
func FromEntry(e *specstore.Entry) Cluster {
	c := Cluster{
		Name:      e.Owner.Name,
		Namespace: cmp.Or(e.Served.Namespace, e.Spec.NamespaceFor(e.Owner)),
		Placement: e.Served.Placement,
	}
	switch note := cmp.Or(e.Notes[sparkNote], "{}"); {
	case e.Releasing:
		c.Unusable = c.takesNoPods(string(lifecycle.PhaseReleasing))
	case e.Served.Namespace == "", !mountsAll(c.Placement, &e.Spec):
		c.Unusable = fmt.Errorf("cluster %q has no placement for its spec: it is not Ready, or an earlier version brought it up; bring it up again with %s",
			c.Name, e.Owner.Manager)
	default:
		if err := json.Unmarshal([]byte(note), &c.Spark); err != nil {
			c.Unusable = fmt.Errorf("the note %q of cluster %q does not hold Spark's settings: %w", sparkNote, c.Name, err)
		}
	}
	return c
}

func (c *Cluster) takesNoPods(state string) error {
	return fmt.Errorf("cluster %q is %s, and takes no pods", c.Name, state)
}

// mountsAll reports whether the placement has each directory of the spec. It gains them
// one by one, and a pod that was placed before that would run without them, in silence.
func mountsAll(p paddock.Placement, spec *lifecycle.Spec) bool {
	mounted := map[string]string{}
	for _, dir := range slices.Concat(p.Caches, p.Scratch) {
		mounted[dir.Name] = dir.MountPath
	}
	for _, w := range spec.Warmups {
		if mounted[w.Name] != w.MountPath {
			return false
		}
	}
	for _, s := range spec.Scratch {
		if mounted[s.Name] != s.MountPath {
			return false
		}
	}
	return true
}
