package spark

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/sparkpod"
)

// Place puts an object of Apache's or Kubeflow's Spark operator on the placement;
// [Kinds] lists them. It works through the pod templates, so it needs no webhook.
// After an error the object is unchanged.
//
// The object belongs in the cluster's namespace, and so do its [References]. It
// may be placed again when that cluster's placement has changed.
//
// Kubeflow's webhook puts security contexts, sidecars and init containers over the template, so those get what the
// restricted level demands too, unless they ask for root.
func Place(obj *unstructured.Unstructured, p paddock.Placement, opts PodOptions) error {
	if len(p.NodeSelector) == 0 {
		return describe(obj, errNoPlacement)
	}
	d, err := open(obj)
	if err != nil {
		return err
	}
	if d.launch == asDaemons {
		d.placePods(nil, p, opts)
	} else {
		d.placeApplication(p, opts)
	}
	if d.err != nil {
		return describe(obj, d.err)
	}
	obj.Object = d.root
	return nil
}

func (d *document) placeApplication(p paddock.Placement, opts PodOptions) {
	conf := d.conf()
	d.addLists(conf)
	d.fail(conf.validatePackages(field.NewPath("conf")).ToAggregate())
	d.refuseOtherTemplates(conf)
	d.placePods(conf, p, opts)

	if d.launch == bySubmit {
		if d.string("mode") == "client" {
			conf.setDefault(keyDeployMode, "client")
		}
		edit(d, d.podPath(driver), func(pod *corev1.PodSpec) {
			container := d.container(pod, driver, conf)
			takeBackFiles(container)
			conf = conf.withCacheInDriver(container, p)
			conf.giveCachedFiles(container, p)
		})
		d.removeSelectors(p)
	} else {
		conf = conf.withCachedPackages(p)
	}
	d.takeLists(conf)
	conf.placeKeys(p)
	conf.authenticate()
	d.setConf(conf)
}

// refuseOtherTemplates fails if Spark would not use the templates that are placed.
func (d *document) refuseOtherTemplates(conf Conf) {
	for _, r := range roles {
		if key := r.key("podTemplateFile"); conf.get(key) != "" {
			d.fail(fmt.Errorf("%s competes with the placed template; move that file's pod to %s", key, d.full(d.podPath(r))))
		}
	}
	if v, err := version.ParseGeneric(d.string(d.version)); err == nil && v.Major() < 3 {
		d.fail(fmt.Errorf("%s is %s, and placing needs the pod templates of Spark 3 or later", d.full(d.version), v))
	}
}

func (d *document) placePods(conf Conf, p paddock.Placement, opts PodOptions) {
	account := func(r role) string {
		// Spark does not create a Connect server's pod, so no key applies to it.
		if d.kind == kubeflowConnect {
			return ""
		}
		return cmp.Or(d.string(string(r)+".serviceAccount"), conf.account(r))
	}
	for _, r := range roles {
		p := forRole(p, r, account)
		edit(d, d.podPath(r), func(pod *corev1.PodSpec) {
			d.container(pod, r, conf)
			sparkpod.ForgetScratch(pod)
			if d.launch == bySubmit {
				p.Apply(pod)
				edit(d, string(r), func(fields *kubeflowPod) { fields.restrict(pod, opts) })
			} else {
				PlacePod(pod, p, opts)
			}
			d.useScratch(pod, r, conf, p)
		})
	}
}

func describe(obj *unstructured.Unstructured, err error) error {
	return fmt.Errorf("%s %q: %w", obj.GetKind(), obj.GetName(), err)
}
