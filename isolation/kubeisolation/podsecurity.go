package kubeisolation

// This file has the namespaces that Paddock creates enforce Pod Security.

import (
	"bytes"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/kubecache"
)

// PodSecurity is a level of the Pod Security Standards.
type PodSecurity string

// The levels. Privileged allows hostPath, by which a pod reads every cache on its node.
const (
	Privileged PodSecurity = "privileged"
	Baseline   PodSecurity = "baseline"
	Restricted PodSecurity = "restricted"
)

// Valid reports whether it is one of the levels.
func (p PodSecurity) Valid() bool { return p == Privileged || p == Baseline || p == Restricted }

const (
	enforceLabel = "pod-security.kubernetes.io/enforce"
	// levelAnnotation repeats the level that Paddock has set. A label that differs is an administrator's.
	levelAnnotation = "paddock.dev/pod-security"
)

// levelIsDue reports whether a namespace lacks the platform's level, and has none of an administrator's.
// One that is exempt is the platform's own, whose agents may need more.
func (n *namespaces) levelIsDue(ns *corev1.Namespace) bool {
	if labelledExempt(ns) || reserved(ns.Name, n.own) {
		return false
	}
	level := ns.Labels[enforceLabel]
	return level == "" || level != string(n.level) && level == ns.Annotations[levelAnnotation]
}

// secure sets the level if it is due. That of a namespace which no cluster owns is the administrator's from then on.
func (n *namespaces) secure(ns *corev1.Namespace) {
	if n.levelIsDue(ns) {
		metav1.SetMetaDataLabel(&ns.ObjectMeta, enforceLabel, string(n.level))
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, levelAnnotation, string(n.level))
	}
	if ownerOf(ns).UID == "" {
		delete(ns.Annotations, levelAnnotation)
	}
}

// trimNamespace keeps of the managed fields only whether Paddock has created the namespace.
// That is all that tells so once it is disowned: whoever creates one manages the label with its name.
func trimNamespace(ns *corev1.Namespace) *corev1.Namespace {
	created := slices.ContainsFunc(ns.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == kubecache.FieldManager && e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.Raw, []byte(`"f:`+corev1.LabelMetadataName+`"`))
	})
	ns.ManagedFields = nil
	if created {
		ns.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: kubecache.FieldManager}}
	}
	return ns
}

func createdByPaddock(ns *corev1.Namespace) bool {
	return len(ns.ManagedFields) > 0 || ownerOf(ns).UID != ""
}

// SecureNamespaces sets the level on those that Paddock has created and that have none, also if
// their cluster is released or gone: who may create pods there still reaches the idle nodes.
func (w *Workspace) SecureNamespaces(ctx context.Context) error {
	n := w.namespaces
	all, err := n.view.List(ctx)
	for _, ns := range all {
		// A level that is set may be that of another manager.
		if createdByPaddock(ns) && !terminating(ns) && ns.Labels[enforceLabel] == "" && n.levelIsDue(ns) {
			err = errors.Join(err, n.update(ctx, ns, n.secure))
		}
	}
	return err
}
