package standalone

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// The reasons of the SparkReady condition.
const (
	reasonRunning      = "Running"
	reasonStarting     = "Starting"
	reasonRestarting   = "Restarting"
	reasonStopping     = "Stopping"
	reasonStopped      = "Stopped"
	reasonPaused       = "Paused"
	reasonSpecRefused  = "SpecRefused"
	reasonNodes        = "WaitingForNodes"
	reasonApplications = "WaitingForApplications"
	reasonMaster       = "WaitingForMaster"
	reasonError        = "Error"
)

// observed is what a cluster has, sorted by name.
type observed struct {
	services []corev1.Service
	policies []networkingv1.NetworkPolicy
	secrets  []corev1.Secret
	sets     []appsv1.StatefulSet
	// pods leaves out those that are being deleted.
	pods []corev1.Pod
	// ask is called only when the answer matters.
	ask func(master *corev1.Pod) (answer, error)
}

// step is what to write now, and what to say. With no reason there is no condition.
type step struct {
	// save and then remove are written in order, and each write counts on those before it.
	// An object to save is new unless it has a resource version.
	save, remove    []client.Object
	reason, message string
}

func (s step) writes() bool { return len(s.save)+len(s.remove) > 0 }

// next returns what the master and workers need now. The first unmet step wins.
func next(vc *v1alpha1.VirtualCluster, result lifecycle.Result, have observed) step {
	have, strays := have.within(result.Status.Namespace)
	wanted := wantsSpark(vc)
	exists := have.stop().writes()
	releasing := result.Status.Phase == lifecycle.PhaseReleasing || result.Status.Phase == lifecycle.PhaseReleased
	leaving := have.podsOnLeavingNodes(result.Nodes)
	holding := have.podsHoldingDeletedClaims(result.Status.Problems)

	switch {
	case len(strays) > 0:
		return step{remove: strays, reason: reasonStopping, message: "removing the master and the workers of a former namespace"}
	case !exists && !wanted:
		return step{}
	case !exists && (releasing || result.Released):
		return step{reason: reasonStopped, message: "the cluster holds no nodes for Spark"}
	case result.Released:
		return have.stop()
	// Under Drain and Force the engine itself takes a busy pod off a node that leaves.
	case releasing:
		return have.whenIdle(have.stop())
	case len(leaving) > 0:
		return have.whenIdle(step{remove: leaving, reason: reasonRestarting, message: "moving off the nodes that leave"})
	case refused(vc, result.Status):
		return step{reason: reasonSpecRefused, message: "the spec is refused, and Spark is left as it is; see status.problems"}
	case !wanted:
		return have.byPolicy(vc, have.stop())
	// The cluster cannot become Ready before these pods go, so they do not wait for that.
	case len(holding) > 0:
		return have.byPolicy(vc, step{remove: holding, reason: reasonRestarting, message: "letting go of a cache's claim that was deleted"})
	}

	want := desire(vc, result.Status, first(have.secrets))
	change, disturbs := have.changes(want)
	ready := meta.FindStatusCondition(result.Status.Conditions, lifecycle.ConditionReady)
	switch {
	case !change.writes():
		return have.health(want)
	case ready == nil || ready.Status != "True" || ready.ObservedGeneration != vc.Generation:
		return step{reason: reasonNodes, message: "waiting until the cluster is Ready, with the images and packages on every node"}
	// Nobody asked for the restart that an upgrade brings, so it drops no application under any policy.
	case slices.ContainsFunc(have.sets, exposesConf):
		return have.whenIdle(have.upgrade(want))
	case disturbs:
		return have.byPolicy(vc, change)
	}
	return change
}

func wantsSpark(vc *v1alpha1.VirtualCluster) bool {
	return vc.Spec.Spark != nil && vc.Spec.Spark.Standalone != nil
}

func refused(vc *v1alpha1.VirtualCluster, status lifecycle.Status) bool {
	return len(vc.Cluster().Faults) > 0 || slices.ContainsFunc(status.Problems, func(p lifecycle.Problem) bool { return p.Step == "Spec" })
}

// within returns what is in the tenant's namespace, and what to remove elsewhere.
// The namespace changes only while no nodes are held, so nothing runs in a former
// one. A cluster that has none, as after its release, keeps all in sight.
func (o observed) within(namespace string) (observed, []client.Object) {
	if namespace == "" {
		return o, nil
	}
	strays := slices.DeleteFunc(o.stop().remove, func(obj client.Object) bool {
		return obj.GetNamespace() == namespace || obj.GetDeletionTimestamp() != nil
	})
	o.services, o.policies, o.secrets = in(namespace, o.services), in(namespace, o.policies), in(namespace, o.secrets)
	o.sets, o.pods = in(namespace, o.sets), in(namespace, o.pods)
	return o, strays
}

// stop removes the Service last, since that leads to the Secret and the NetworkPolicy.
func (o observed) stop() step {
	return step{
		remove: slices.Concat(objects(o.sets), objects(o.secrets), objects(o.policies), objects(o.services)),
		reason: reasonStopping, message: "removing the master and the workers",
	}
}

func exposesConf(set appsv1.StatefulSet) bool {
	return set.Spec.Template.Annotations[exposedConfAnnotation] != ""
}

// upgrade removes the sets of an earlier release, which the next step makes anew. An edit would
// leave the conf in their revisions, of which Kubernetes keeps the first for as long as the set.
func (o observed) upgrade(want desired) step {
	exposing := slices.DeleteFunc(slices.Clone(o.sets), func(set appsv1.StatefulSet) bool { return !exposesConf(set) })
	return step{
		save: o.groundwork(want), remove: objects(exposing),
		reason: reasonRestarting, message: "restarting with authentication, and with the conf in a Secret",
	}
}

func (o observed) podsOnLeavingNodes(nodes []lifecycle.NodeStatus) []client.Object {
	leaving := sets.New[string]()
	for _, n := range nodes {
		if n.State == allocator.Draining || n.State == allocator.Wiping {
			leaving.Insert(n.Name)
		}
	}
	var pods []client.Object
	for i, pod := range o.pods {
		if leaving.Has(pod.Spec.NodeName) {
			pods = append(pods, &o.pods[i])
		}
	}
	return pods
}

// podsHoldingDeletedClaims leaves out pods with no node: those hold no claim,
// and get no node until it is made again.
func (o observed) podsHoldingDeletedClaims(problems []lifecycle.Problem) []client.Object {
	var pods []client.Object
	for i, pod := range o.pods {
		deleted := func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && slices.ContainsFunc(problems, func(p lifecycle.Problem) bool {
				return p.Reason == "ClaimTerminating" && slices.Contains(strings.Fields(p.Message), pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName)
			})
		}
		if pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, deleted) {
			pods = append(pods, &o.pods[i])
		}
	}
	return pods
}

func (o observed) byPolicy(vc *v1alpha1.VirtualCluster, s step) step {
	if vc.Spec.ScaleInPolicy == isolation.Drain || vc.Spec.ScaleInPolicy == isolation.Force {
		return s
	}
	return o.whenIdle(s)
}

// whenIdle holds s back while the master has applications, or may have some.
func (o observed) whenIdle(s step) step {
	pod := o.runningMaster()
	if pod == nil {
		return s
	}
	a, err := o.ask(pod)
	if err != nil {
		return step{reason: reasonMaster, message: fmt.Sprintf("before %s, pod %s must say whether it has applications: %v", s.message, pod.Name, err)}
	}
	if running := a.running(); running != "" {
		return step{reason: reasonApplications, message: fmt.Sprintf("before %s, waiting for the end of %s", s.message, running)}
	}
	return s
}

// runningMaster returns nil only if no master process can have applications.
func (o observed) runningMaster() *corev1.Pod {
	for i, pod := range o.pods {
		if pod.Labels[roleLabel] == master && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.Name == master && c.State.Running != nil
		}) {
			return &o.pods[i]
		}
	}
	return nil
}

// groundwork returns what to save before any pod starts.
func (o observed) groundwork(want desired) (save []client.Object) {
	if have := find(o.services, want.service); have == nil {
		save = append(save, want.service)
	} else if !maps.Equal(want.service.Spec.Selector, have.Spec.Selector) || !equality.Semantic.DeepDerivative(want.service.Spec, have.Spec) {
		have = have.DeepCopy()
		have.Spec.Selector, have.Spec.Ports = want.service.Spec.Selector, want.service.Spec.Ports
		save = append(save, have)
	}
	if have := find(o.policies, want.policy); have == nil {
		save = append(save, want.policy)
	} else if !equality.Semantic.DeepEqual(want.policy.Spec, have.Spec) {
		have = have.DeepCopy()
		have.Spec = want.policy.Spec
		save = append(save, have)
	}
	if have := find(o.secrets, want.secret); have == nil {
		save = append(save, want.secret)
	} else if !maps.EqualFunc(want.secret.Data, have.Data, bytes.Equal) {
		have = have.DeepCopy()
		have.Data = want.secret.Data
		save = append(save, have)
	}
	return save
}

// changes returns the writes that lead to want, and whether they can end an application.
func (o observed) changes(want desired) (s step, disturbs bool) {
	s.save = o.groundwork(want)

	var stale []client.Object
	settled := true
	for _, set := range want.sets {
		have := find(o.sets, set)
		if have == nil {
			s.save = append(s.save, set)
			continue
		}
		settled = settled && have.Status.ObservedGeneration == have.Generation
		stale = append(stale, o.stalePods(have)...)
		replicas := ptr.Deref(have.Spec.Replicas, 1)
		same := equality.Semantic.DeepDerivative(set.Spec.Template, have.Spec.Template)
		if same && replicas == *set.Spec.Replicas && have.Spec.UpdateStrategy.Type == set.Spec.UpdateStrategy.Type {
			continue
		}
		disturbs = disturbs || !same || replicas > *set.Spec.Replicas
		have = have.DeepCopy()
		if !same {
			have.Spec.Template = set.Spec.Template
		}
		have.Spec.Replicas, have.Spec.UpdateStrategy = set.Spec.Replicas, set.Spec.UpdateStrategy
		s.save = append(s.save, have)
	}
	// A pod deleted any sooner would come back as it was.
	if !s.writes() && settled && len(stale) > 0 {
		s.remove, disturbs = stale, true
	}
	s.reason, s.message = reasonStarting, "starting the master and the workers"
	if disturbs {
		s.reason, s.message = reasonRestarting, "applying the edit"
	}
	return s, disturbs
}

func (o observed) stalePods(set *appsv1.StatefulSet) []client.Object {
	var stale []client.Object
	for i, pod := range o.pods {
		if pod.Labels[roleLabel] == set.Labels[roleLabel] && pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
			stale = append(stale, &o.pods[i])
		}
	}
	return stale
}
