package specstore

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
)

// extrasKey is a key of its own, so that publishing a placement is no edit of the spec, and wakes nobody.
const extrasKey = "extras.json"

// Extras are for the programs that use a cluster. No pass depends on them.
type Extras struct {
	// Notes are the manager's.
	Notes map[string]string `json:"notes,omitempty"`
	// Served is as of the last time that the cluster was Ready. It is zero while the cluster takes no pods.
	Served Served `json:"served,omitzero"`
}

// Served is where a cluster's workloads go.
type Served struct {
	Namespace string            `json:"namespace"`
	Placement paddock.Placement `json:"placement"`
}

type storedExtras struct {
	// Generation is the entry's. Extras of another were left behind by an edit, and do not count.
	Generation int64 `json:"generation"`
	Extras
	// Launchers has that of each warm-up, by its name. The spec's JSON leaves them out.
	Launchers map[string][]string `json:"launchers,omitempty"`
}

func encodeExtras(e *Entry) (string, error) {
	stored := storedExtras{Generation: e.Generation, Extras: e.Extras, Launchers: map[string][]string{}}
	for _, w := range e.Spec.Warmups {
		if len(w.Launcher) > 0 {
			stored.Launchers[w.Name] = w.Launcher
		}
	}
	data, err := json.Marshal(stored)
	return string(data), err
}

// readExtras ignores those that are missing, damaged or outdated. The manager then writes them anew.
func (e *Entry) readExtras(cm *corev1.ConfigMap) {
	var stored storedExtras
	if json.Unmarshal([]byte(cm.Data[extrasKey]), &stored) != nil || stored.Generation != e.Generation {
		return
	}
	e.Extras = stored.Extras
	if e.damage != nil {
		return // Its stand-in must stay as it is.
	}
	for i := range e.Spec.Warmups {
		w := &e.Spec.Warmups[i]
		w.Launcher = stored.Launchers[w.Name]
	}
}

// SameSpec reports whether two ConfigMaps, of which either may be nil, hold one cluster with one spec.
func SameSpec(a, b *corev1.ConfigMap) bool {
	return a != nil && b != nil && OwnerOf(a) == OwnerOf(b) && a.Data[dataKey] == b.Data[dataKey]
}
