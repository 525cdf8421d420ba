package nodetask

// A helper pod is first sent as it is. If admission refuses it for something
// that Paddock chose and can choose differently, it is changed and sent again.
// What a namespace needs is remembered, so that the next pod is right at once.

import (
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/limits"
	"github.com/paddock/paddock/internal/podspec"
)

const (
	// maxSends bounds the versions of one pod. Each LimitRange and quota refuses by itself.
	maxSends = 12
	// keepNeeds is how long a namespace's needs are met without being confirmed.
	keepNeeds = 10 * time.Minute
)

// needs is what a namespace's admission is known to ask of a pod.
type needs struct {
	ranges limits.Ranges
	// user replaces [NonRootUser], unless it is 0.
	user  int64
	gated bool
}

func (n needs) equal(other needs) bool {
	return n.user == other.user && n.gated == other.gated && maps.Equal(n.ranges, other.ranges)
}

// needsMemory is shared by the runners of a cache. Losing it only costs requests.
type needsMemory struct {
	mu          sync.Mutex
	byNamespace map[string]learned
}

type learned struct {
	needs
	at time.Time
}

func (m *needsMemory) get(namespace string) needs {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.byNamespace[namespace]; time.Since(known.at) < keepNeeds {
		return known.needs
	}
	return needs{}
}

func (m *needsMemory) put(namespace string, n needs) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.byNamespace, func(_ string, l learned) bool { return time.Since(l.at) >= keepNeeds })
	m.byNamespace[namespace] = learned{n, time.Now()}
}

// proposal is the next version of a pod to send.
type proposal struct {
	runner   *Runner
	req      paddock.TaskRequest
	name     types.NamespacedName
	template Template

	needs needs
	caps  limits.Caps
	// critical asks for the critical priority, and notCritical is the refusal that ended that.
	critical    bool
	notCritical string
	// otherUsers are those left to try since userRefusal.
	otherUsers  []int64
	userRefusal string
}

func (r *Runner) newProposal(req paddock.TaskRequest, name types.NamespacedName, template Template) proposal {
	return proposal{runner: r, req: req, name: name, template: template, critical: template.DespitePressure && r.underPressure(req.Key)}
}

// admit sends versions of a pod until one is admitted or none is left, and returns send's error.
func (r *Runner) admit(first proposal, send func(*corev1.Pod) error) error {
	remembered := r.needs.get(first.name.Namespace)
	p := first
	p.needs = remembered
	err := p.negotiate(send)
	if apierr.Refused(err) && !apierr.QuotaExceeded(err) && !remembered.equal(needs{}) {
		// What was remembered may no longer hold.
		p = first
		err = p.negotiate(send)
	}
	// A quota has the last word, so its refusal confirms all the rest.
	if (err == nil || apierr.QuotaExceeded(err)) && !p.needs.equal(remembered) {
		r.needs.put(first.name.Namespace, p.needs)
	}
	return err
}

func (p *proposal) negotiate(send func(*corev1.Pod) error) error {
	var last *corev1.Pod
	var refusal error
	for range maxSends {
		pod, err := p.build()
		if err != nil {
			return err
		}
		if last != nil && equality.Semantic.DeepEqual(pod, last) {
			break // The change was not Paddock's to make, or the mutation undid it.
		}
		last, refusal = pod, send(pod)
		if !apierr.Refused(refusal) || !p.amend(refusal.Error(), pod) {
			break
		}
	}
	return refusal
}

// amend changes the proposal to meet a refusal, and reports whether it knows how.
func (p *proposal) amend(refusal string, sent *corev1.Pod) bool {
	if refusedForGate(refusal) {
		p.needs.gated = true
		return true
	}
	containers := p.template.containersIn(sent)
	if ranges, named := p.needs.ranges.Learn(refusal, containers); named {
		p.needs.ranges = ranges
		return true
	}
	if caps, fits := p.caps.Lower(refusal, containers, p.needs.ranges); fits {
		p.caps = caps
		return true
	}
	if p.critical {
		// Quotas and policies that reserve the class each word their refusal differently.
		p.critical, p.notCritical = false, refusal
		return true
	}
	return p.changeUser(refusal)
}

func (p *proposal) changeUser(refusal string) bool {
	if !takesAnyUser(p.template.Pod) || !byPolicy.MatchString(refusal) {
		return false
	}
	if p.userRefusal == "" {
		p.userRefusal, p.otherUsers = refusal, usersToTry(p.runner.firstInRange(p.name.Namespace), refusal)
	}
	// A refusal in new words that are not about users means that the user has passed.
	passed := refusal != p.userRefusal && !aboutUser.MatchString(refusal)
	if passed || len(p.otherUsers) == 0 {
		return false
	}
	p.needs.user, p.otherUsers = p.otherUsers[0], p.otherUsers[1:]
	return true
}

// build applies the runner's mutation after resources and user, so that the platform has the last word on those.
func (p proposal) build() (*corev1.Pod, error) {
	template := p.template.Pod.DeepCopy()
	if p.template.Least != nil {
		fitted := p.needs.ranges.Fit(p.template.containersIn(template), p.caps)
		for _, c := range podspec.Containers(template) {
			c.Resources.Requests, c.Resources.Limits = fitted.Requests.DeepCopy(), fitted.Limits.DeepCopy()
		}
	}
	if p.needs.user != 0 && takesAnyUser(template) {
		runAs(template, p.needs.user)
	}
	pod, err := p.runner.id.build(p.req, template, p.runner.mutate)
	if err != nil {
		return nil, err
	}
	pod.Name = p.name.Name
	if p.critical {
		makeCritical(pod)
	}
	if p.notCritical != "" {
		explainNotCritical(pod, p.notCritical)
	}
	if p.needs.gated || len(pod.Spec.SchedulingGates) > 0 || needsScheduler(pod, p.runner.allocatable(pod.Spec.NodeName)) {
		leaveToScheduler(pod)
	}
	return pod, nil
}
