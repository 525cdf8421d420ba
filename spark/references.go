package spark

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
)

// Reference is an object that a job names and that Paddock does not create. The
// job fails unless it is in the cluster's namespace, which is often a new one.
type Reference struct {
	// Kind is ServiceAccount, Secret, ConfigMap or PersistentVolumeClaim.
	Kind string
	Name string
}

// String says what to do about it.
func (r Reference) String() string {
	s := fmt.Sprintf("%s %q must exist in the cluster's namespace", r.Kind, r.Name)
	if r.Kind == "ServiceAccount" {
		s += ", and a driver's needs Spark's rights; a job that names none gets the cluster's, which has them"
	}
	return s
}

// References returns, sorted, what an object that [Place] takes needs in the
// cluster's namespace beyond what the placement brings. Tell the user beforehand:
// an operator reports a missing one late, or leaves a pod waiting for ever.
func References(obj *unstructured.Unstructured, p paddock.Placement) ([]Reference, error) {
	d, err := open(obj)
	if err != nil {
		return nil, err
	}
	conf := d.conf()
	if d.launch == bySubmit {
		d.addApplicationImages(conf)
	}
	all := referencesOf(p, d.rolePod(driver, conf), d.rolePod(executor, conf))
	if d.err != nil {
		return nil, describe(obj, d.err)
	}
	return all, nil
}

type references []Reference

func referencesOf(p paddock.Placement, pods ...*rolePod) []Reference {
	var all references
	for _, pod := range pods {
		// Every namespace has the default one.
		if pod.serviceAccount != p.ServiceAccountName && pod.serviceAccount != "default" {
			all.add("ServiceAccount", pod.serviceAccount, nil)
		}
		for _, name := range pod.pullSecrets {
			if !slices.Contains(p.PullSecrets, name) && !slices.Contains(p.AccountSecrets[pod.serviceAccount], name) {
				all.add("Secret", name, nil)
			}
		}
		for _, c := range append([]corev1.Container{pod.spark}, pod.others...) {
			all.addEnv(&c)
		}
		for _, volume := range pod.volumes {
			all.addVolume(&volume, p)
		}
	}
	slices.SortFunc(all, func(a, b Reference) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return slices.Compact(all)
}

func (all *references) add(kind, name string, optional *bool) {
	if name != "" && !ptr.Deref(optional, false) {
		*all = append(*all, Reference{Kind: kind, Name: name})
	}
}

func (all *references) addEnv(c *corev1.Container) {
	for _, v := range c.Env {
		from := ptr.Deref(v.ValueFrom, corev1.EnvVarSource{})
		if ref := from.SecretKeyRef; ref != nil {
			all.add("Secret", ref.Name, ref.Optional)
		}
		if ref := from.ConfigMapKeyRef; ref != nil {
			all.add("ConfigMap", ref.Name, ref.Optional)
		}
	}
	for _, from := range c.EnvFrom {
		if ref := from.SecretRef; ref != nil {
			all.add("Secret", ref.Name, ref.Optional)
		}
		if ref := from.ConfigMapRef; ref != nil {
			all.add("ConfigMap", ref.Name, ref.Optional)
		}
	}
}

func (all *references) addVolume(v *corev1.Volume, p paddock.Placement) {
	switch {
	case v.Secret != nil:
		all.add("Secret", v.Secret.SecretName, v.Secret.Optional)
	case v.ConfigMap != nil:
		all.add("ConfigMap", v.ConfigMap.Name, v.ConfigMap.Optional)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if ref := source.Secret; ref != nil {
				all.add("Secret", ref.Name, ref.Optional)
			}
			if ref := source.ConfigMap; ref != nil {
				all.add("ConfigMap", ref.Name, ref.Optional)
			}
		}
	case v.PersistentVolumeClaim != nil:
		if name := v.PersistentVolumeClaim.ClaimName; name != onDemand && !bringsClaim(p, name) {
			all.add("PersistentVolumeClaim", name, nil)
		}
	}
}

func bringsClaim(p paddock.Placement, name string) bool {
	var placed corev1.PodSpec
	p.Apply(&placed)
	return slices.ContainsFunc(placed.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == name
	})
}
