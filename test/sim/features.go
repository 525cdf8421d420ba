package sim

// This file has the commands for queues, reservations and machines.

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/internal/world"
)

// doQueue creates or replaces a queue, or with no mapping deletes it.
func (s *Sim) doQueue(c command) {
	if c.yaml == "" {
		s.world.DeleteQueue(c.word(1))
		return
	}
	spec := patched(struct {
		Max, Guaranteed, MaxPriority *int32
		MaxDuration                  *metav1.Duration
		Namespaces                   []string
		Types                        map[string]queue.TypeLimits
		Weight                       int32
	}{}, c.yaml)
	s.world.SetQueue(queue.Limits{
		Name: c.word(1), Max: spec.Max, Guaranteed: spec.Guaranteed, MaxPriority: spec.MaxPriority,
		MaxDuration: durationOf(spec.MaxDuration, 0), Namespaces: spec.Namespaces, Types: spec.Types, Weight: spec.Weight,
	})
}

// doReserve makes or replaces a reservation, or with no mapping deletes it. Its start counts from now.
func (s *Sim) doReserve(c command) {
	if !s.options.reservations {
		s.failf("the command reserve needs the option reservations")
		return
	}
	if c.yaml == "" {
		s.world.DeleteReservation(c.word(1))
		return
	}
	spec := patched(struct {
		In, Duration metav1.Duration
		Nodes        v1alpha1.ReservedNodes
		Queues       []string
	}{}, c.yaml)
	start := s.world.Now().Add(spec.In.Duration)
	s.world.Reserve(queue.Reservation{
		Name: c.word(1), Start: start, End: start.Add(spec.Duration.Duration),
		Names: spec.Nodes.Names, Selector: spec.Nodes.Selector, Count: int(spec.Nodes.Count), Queues: spec.Queues,
	})
}

// submit adds a pod that waits for the scheduler.
func (s *Sim) submit(target *cluster, c command) {
	if target.Status.Namespace == "" || len(target.Status.Placement.NodeSelector) == 0 {
		return
	}
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.keys["cpu"])}
	if err := s.world.Submit(world.Pod{Namespace: target.Status.Namespace, Name: c.word(2), Requests: &requests}, target.Status.Placement); err != nil {
		s.printf("refused: %v", err)
	}
}

// report sets conditions as another tool would, from TYPE=STATUS.
func (s *Sim) report(n *world.Node, conditions map[string]string) {
	for kind, status := range conditions {
		condition := allocator.Condition{Type: kind, Status: corev1.ConditionStatus(status), Since: s.oracle.truth().Now}
		if !slices.ContainsFunc(n.Reports, func(have allocator.Condition) bool { return have.Type == kind && have.Status == condition.Status }) {
			n.Reports = slices.DeleteFunc(slices.Clone(n.Reports), func(have allocator.Condition) bool { return have.Type == kind })
			n.Reports = append(n.Reports, condition)
		}
	}
}

// withMachines replaces @1, @2 and so on by the Node of the provider's machine with that number, or by a name that none has.
func (s *Sim) withMachines(line string) string {
	if !strings.Contains(line, "@") || strings.HasPrefix(line, "at ") || s.world == nil {
		return line
	}
	for _, m := range s.oracle.truth().Provider.Machines {
		if m.Node != "" {
			line = strings.ReplaceAll(line, "@"+m.Name[len(m.Name)-1:], m.Node)
		}
	}
	return strings.ReplaceAll(line, "@", "none")
}
