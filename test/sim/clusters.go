package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
)

func (s *Sim) doCluster(c command) {
	target := s.find(c.word(1))
	if c.word(0) == "apply" {
		s.apply(target, c)
		return
	}
	if target == nil {
		s.printf("no cluster %s", c.word(1))
		return
	}
	switch c.word(0) {
	case "delete":
		if !target.Deleting {
			target.Deleting = true
			s.edited(target)
		}
	case "edit":
		s.apply(target, c)
	case "vanish":
		s.vanished = true
		s.remove(target)
	case "schedule":
		if target.Status.Namespace != "" {
			pod := world.Pod{Namespace: target.Status.Namespace, Name: c.word(2), Stuck: c.has("stuck"), DaemonSet: c.has("daemonset")}
			node, err := s.world.Schedule(pod, target.Status.Placement)
			s.printf("%s", outcome("runs on "+node, err))
		}
	case "submit":
		s.submit(target, c)
	case "break":
		switch c.word(2) {
		case "workspace":
			s.world.DeleteWorkspace(target.Owner.UID)
		case "guard":
			s.world.DeleteGuard(target.Owner)
		case "volumes":
			s.world.DeleteClaims(target.Owner.UID)
		}
	case "status":
		s.printStatus(target)
	}
}

func outcome(success string, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	return success
}

func (s *Sim) apply(target *cluster, c command) {
	if target == nil {
		r := s.replica(cmp.Or(c.keys["on"], primary))
		owner := paddock.Owner{Manager: r.manager, Name: c.word(1), Created: s.world.Now()}
		if namespace, name, ok := strings.Cut(owner.Name, "/"); ok {
			owner.Namespace, owner.Name = namespace, name
			s.world.AddNamespace(namespace, false)
		}
		owner.UID = types.UID(fmt.Sprintf("%s-%d", owner.Name, len(s.clusters)+1))
		target = &cluster{Cluster: lifecycle.Cluster{Owner: owner}, fixed: c.keys["on"]}
		s.clusters = append(s.clusters, target)
	}
	target.Spec = patched(target.Spec, c.yaml)
	s.edited(target)
}

// patched returns a copy of v with a JSON merge patch, given as YAML, applied.
func patched[T any](v T, patch string) T {
	var base, change map[string]any
	var out T
	if err := cmp.Or(json.Unmarshal(must(json.Marshal(v)), &base), yaml.Unmarshal([]byte(patch), &change)); err != nil {
		panic(err)
	}
	decoder := json.NewDecoder(strings.NewReader(string(must(json.Marshal(merge(base, change))))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&out); err != nil {
		panic(err)
	}
	return out
}

func merge(base, change map[string]any) map[string]any {
	if base == nil {
		base = map[string]any{}
	}
	for key, value := range change {
		if inner, ok := value.(map[string]any); ok {
			old, _ := base[key].(map[string]any)
			value = merge(old, inner)
		}
		base[key] = value
	}
	return base
}

// doCheck edits a check's definition, or with no mapping deletes it.
func (s *Sim) doCheck(c command) {
	def, others := check.Definition{Name: c.word(1)}, []check.Definition(nil)
	for _, have := range s.checks {
		if have.Name == def.Name {
			def = have
		} else {
			others = append(others, have)
		}
	}
	if c.yaml != "" {
		def.Spec = patched(def.Spec, c.yaml)
		others = append(others, def)
	}
	s.oracle.redefine(def.Name)
	s.oracle.lasting[def.Name] = s.oracle.lasting[def.Name] || def.ValidFor != nil
	s.setChecks(others)
}

func (s *Sim) printStatus(c *cluster) {
	s.printf("%s with %v, %d ready", c.Status.Phase, c.Status.AssignedNodes, c.Status.ReadyNodes)
	if q := c.Status.Queue; q != nil {
		s.printf("  number %d in line, %s, to start %s", q.Position, q.Reason, s.fromNow(q.EstimatedStart))
	}
	if c.Status.EndsAt != nil {
		s.printf("  ends %s", s.fromNow(c.Status.EndsAt))
	}
	s.printProblems(c.Status.Problems)
}

func (s *Sim) printProblems(problems []lifecycle.Problem) {
	for _, p := range problems {
		s.printf("  %s %s: %s", strings.TrimSpace(p.Node+" "+p.Step), p.Reason, p.Message)
	}
}

func (s *Sim) fromNow(t *metav1.Time) string {
	if t == nil {
		return "nobody knows when"
	}
	return "in " + t.Sub(s.world.Now()).Round(time.Second).String()
}
