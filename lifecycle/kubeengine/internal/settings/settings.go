// Package settings stores a pool's settings where every manager finds them.
//
// They are in a ConfigMap of their publisher's namespace, and so go when that is deleted. Anybody could make a
// namespace with such a ConfigMap, so it counts only if an annotation on the Namespace kube-public points to it.
// That is in every Kubernetes cluster, only administrators may edit it, and every manager may list it.
package settings

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/workload"
)

// Settings are stored as YAML. A reader refuses a field that it does not know, since it could not honour it.
type Settings struct {
	Pool             string          `json:"pool"`
	Store            string          `json:"store"`
	Tickets          Tickets         `json:"tickets"`
	Queue            string          `json:"queue"`
	CacheRoot        string          `json:"cacheRoot"`
	HelperImage      string          `json:"helperImage"`
	HelperPodPatch   json.RawMessage `json:"helperPodPatch,omitempty"`
	Guard            bool            `json:"guard"`
	ExemptNamespaces []string        `json:"exemptNamespaces,omitempty"`
	MaxAfter         metav1.Duration `json:"maxAfter"`
	MaxNotice        metav1.Duration `json:"maxNotice"`
	MaxGrace         metav1.Duration `json:"maxGrace"`
	MaxKeep          metav1.Duration `json:"maxKeep"`
	RequiredChecks   []Check         `json:"requiredChecks,omitempty"`
	// Sharing is nil if the publisher knew of no such settings. They then bind nobody.
	Sharing *Sharing `json:"sharing,omitempty"`

	// Lease is the one that the publisher holds while it runs, beside the ConfigMap. It is empty if that takes none.
	Lease string `json:"lease,omitempty"`

	// These concern only a manager's own clusters, so it may choose others.
	ForeignPods      string              `json:"foreignPods"`
	PodSecurity      string              `json:"podSecurity"`
	Tolerations      []corev1.Toleration `json:"tolerations,omitempty"`
	AgentImage       string              `json:"agentImage,omitempty"`
	AgentPullSecrets []string            `json:"agentPullSecrets,omitempty"`
	Kinds            []workload.Config   `json:"kinds,omitempty"`
}

// Sharing is the scheduler's policy. A HalfLife of zero turns fair share off.
type Sharing struct {
	NodeType string          `json:"nodeType"`
	Topology []string        `json:"topology,omitempty"`
	HalfLife metav1.Duration `json:"fairShareHalfLife"`
}

// Tickets says where a pool keeps them.
type Tickets string

// The places.
const (
	InResource   Tickets = "resource"
	InConfigMaps Tickets = "configmaps"
)

// Check is one that every cluster of the pool has.
type Check struct {
	Name string     `json:"name"`
	Spec check.Spec `json:"spec"`
	// Fault says why its publisher could not read it.
	Fault string `json:"fault,omitempty"`
}

// Publication is one manager's.
type Publication struct {
	Manager   string
	ConfigMap types.NamespacedName
	Created   time.Time
	Settings
	// Fault says why it could not be read. Settings then has what could.
	Fault string
}
