package place

// This file says which pods of a workload no node of its cluster could hold, even if it were empty.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/taints"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
)

var sparkRoles = []string{"driver", "executor"}

// Needs returns what the pods of a placed workload ask of a node by itself. Each is named for a message.
func (c *Cluster) Needs(obj *unstructured.Unstructured, lookup workload.Lookup) (needs []*fit.Pod) {
	if IsSpark(obj) {
		needs = c.SparkNeeds(sparkSettings(obj))
	}
	pods, _ := podsOf(obj, lookup) // Placing it has read them.
	for _, pod := range pods {
		if !slices.ContainsFunc(slices.Collect(maps.Values(pod.known.NodeSelector)), isVariable) {
			needs = append(needs, c.needsOf("the pod of "+pod.at.String(), pod.known))
		}
	}
	return needs
}

func isVariable(value string) bool { return value != "" && !isFixed(value) }

// SparkNeeds returns the CPUs and the node selectors that a conf gives the driver and the executors.
func (c *Cluster) SparkNeeds(conf spark.Conf) (needs []*fit.Pod) {
	for _, role := range sparkRoles {
		spec := corev1.PodSpec{NodeSelector: map[string]string{}, Containers: make([]corev1.Container, 1)}
		cores := cmp.Or(conf["spark.kubernetes."+role+".request.cores"], conf["spark."+role+".cores"])
		if amount, err := apiresource.ParseQuantity(strings.TrimSpace(cores)); err == nil {
			spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: amount}
		}
		for _, prefix := range []string{"spark.kubernetes.node.selector.", "spark.kubernetes." + role + ".node.selector."} {
			for key, value := range conf {
				if label, selects := strings.CutPrefix(key, prefix); selects {
					spec.NodeSelector[label] = value
				}
			}
		}
		// Its tolerations are in a template.
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		needs = append(needs, c.needsOf("the "+role, spec))
	}
	return needs
}

// sparkSettings returns an application's conf, with the fields that Kubeflow's operator turns into CPUs and node selectors.
func sparkSettings(obj *unstructured.Unstructured) spark.Conf {
	spec, _ := obj.Object["spec"].(object)
	if scheduled, has := spec["template"].(object); has {
		spec = scheduled
	}
	conf := spark.Conf{}
	addAll := func(prefix string, settings any) {
		values, _ := settings.(object)
		for key, value := range values {
			conf[prefix+key] = fmt.Sprint(value)
		}
	}
	addAll("", spec["sparkConf"])
	addAll("spark.kubernetes.node.selector.", spec["nodeSelector"])
	for _, role := range sparkRoles {
		pod, _ := spec[role].(object)
		addAll("spark.kubernetes."+role+".node.selector.", pod["nodeSelector"])
		if cores := cmp.Or(pod["coreRequest"], pod["cores"]); cores != nil {
			conf["spark.kubernetes."+role+".request.cores"] = fmt.Sprint(cores)
		}
	}
	return conf
}

// needsOf leaves out what depends on claims and other pods, which may be applied together with the workload.
func (c *Cluster) needsOf(name string, spec corev1.PodSpec) *fit.Pod {
	spec.NodeName = ""
	whole := fit.PodFrom(c.Namespace, name, &corev1.PodTemplateSpec{Spec: spec})
	return &fit.Pod{
		Name: name, Requests: whole.Requests, NodeSelector: whole.NodeSelector, Affinity: whole.Affinity,
		Tolerations: slices.Concat(whole.Tolerations, c.Placement.Tolerations),
	}
}

// Misfits says which of the pods fit none of the cluster's nodes, and why. With no nodes it cannot tell.
func (c *Cluster) Misfits(needs []*fit.Pod, nodes []corev1.Node) (warnings []string) {
	var empty []*fit.Node
	for i := range nodes {
		n := &nodes[i]
		// A fence opens to the cluster's pods, and a node that is unwell may recover.
		lasting := slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool { return kubecache.IsFence(t) || taints.Bars(&t, nil) })
		empty = append(empty, &fit.Node{Name: n.Name, Labels: n.Labels, Taints: lasting, Allocatable: n.Status.Allocatable})
	}
	snapshot := fit.New(nil)
	for _, pod := range needs {
		if filter := snapshot.Filter(pod); len(empty) > 0 && !slices.ContainsFunc(empty, filter.Fits) {
			warnings = append(warnings, fmt.Sprintf("%s cannot fit any node that cluster %q has now: %s", pod.Name, c.Name, filter.Explain(empty)))
		}
	}
	return warnings
}
