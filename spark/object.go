package spark

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
)

var (
	apacheCluster       = schema.GroupKind{Group: "spark.apache.org", Kind: "SparkCluster"}
	apacheApplication   = schema.GroupKind{Group: "spark.apache.org", Kind: "SparkApplication"}
	kubeflowApplication = schema.GroupKind{Group: "sparkoperator.k8s.io", Kind: "SparkApplication"}
)

// kubeflowLists are the fields that Kubeflow's operator gives spark-submit in place of keys.
var kubeflowLists = map[string]string{
	keyPackages:     "spec.deps.packages",
	keyExcludes:     "spec.deps.excludePackages",
	keyRepositories: "spec.deps.repositories",
}

// ConfOf returns the conf of an object that [Place] takes, for [Require]. It has
// the images and packages that the object gives in fields of their own, and the
// object's Spark version in place of {{SPARK_VERSION}}.
func ConfOf(obj *unstructured.Unstructured) (Conf, error) {
	doc := document{root: obj.Object}
	conf := doc.conf()
	version := doc.string("spec.runtimeVersions.sparkVersion")
	switch obj.GroupVersionKind().GroupKind() {
	case apacheCluster, apacheApplication:
	case kubeflowApplication:
		version = doc.string("spec.sparkVersion")
		doc.addLists(conf)
		doc.addImages(conf)
	default:
		return nil, unknownKind(obj)
	}
	if doc.err != nil {
		return nil, describe(obj, doc.err)
	}
	for key, value := range conf {
		if version != "" && strings.HasSuffix(key, ".container.image") {
			conf[key] = strings.ReplaceAll(value, versionPlaceholder, version)
		}
	}
	return conf, nil
}

// Place puts a SparkCluster or SparkApplication of Apache's operator, or a
// SparkApplication of Kubeflow's, on the placement. It works through the pod
// templates, so it needs no webhook. After an error the object is unchanged.
//
// The object belongs in the cluster's namespace. For a new placement, start
// again from the user's object: Kubeflow's loses its list of packages here.
func Place(obj *unstructured.Unstructured, p paddock.Placement, opts PodOptions) error {
	if len(p.NodeSelector) == 0 {
		return describe(obj, errNoPlacement)
	}
	doc := document{root: obj.DeepCopy().Object}
	switch obj.GroupVersionKind().GroupKind() {
	case apacheCluster:
		doc.placeCluster(p, opts)
	case apacheApplication:
		// This operator runs no spark-submit, so only the driver resolves.
		conf := doc.conf()
		doc.placeRoles(conf, "spec.%sSpec.podTemplateSpec.spec", p, opts)
		doc.setConf(conf.WithCache(p), p)
	case kubeflowApplication:
		doc.placeKubeflow(p, opts)
	default:
		return unknownKind(obj)
	}
	if doc.err != nil {
		return describe(obj, doc.err)
	}
	obj.Object = doc.root
	return nil
}

func (d *document) placeCluster(p paddock.Placement, opts PodOptions) {
	for _, name := range []string{"master", "worker"} {
		d.editPod("spec."+name+"Spec.statefulSetSpec.template.spec", func(pod *corev1.PodSpec) {
			// The operator fills in the container of this name, and takes any other for a sidecar.
			if !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }) {
				pod.Containers = append(pod.Containers, corev1.Container{Name: name})
			}
			PlacePod(pod, p, opts)
		})
	}
}

func (d *document) placeKubeflow(p paddock.Placement, opts PodOptions) {
	conf := d.conf()
	d.addLists(conf)
	d.placeRoles(conf, "spec.%s.template.spec", p, opts)

	// The operator's own pod runs spark-submit. Each list goes back where it came from.
	conf = conf.withClassPath(p)
	for key, path := range kubeflowLists {
		if len(d.strings(path)) > 0 {
			d.setStrings(path, conf.list(key))
			delete(conf, key)
		}
	}
	d.setConf(conf, p)
	for label := range p.NodeSelector {
		for _, path := range []string{"spec", "spec.driver", "spec.executor"} {
			unstructured.RemoveNestedField(d.root, append(split(path), "nodeSelector", label)...)
		}
	}
}

func (d *document) placeRoles(conf Conf, pathFormat string, p paddock.Placement, opts PodOptions) {
	d.fail(conf.validatePackages(field.NewPath("conf")).ToAggregate())
	for _, r := range roles {
		if key := r.key("podTemplateFile"); conf.get(key) != "" {
			d.fail(fmt.Errorf("%s competes with the placed template; move that file's pod to "+pathFormat, key, r))
		}
		d.editPod(fmt.Sprintf(pathFormat, r), func(pod *corev1.PodSpec) { placeRole(pod, r, conf, p, opts) })
	}
}

func (d *document) addLists(conf Conf) {
	for key, path := range kubeflowLists {
		if items := d.strings(path); len(items) > 0 {
			conf.setList(key, items)
		}
	}
}

// addImages follows Kubeflow's operator: its fields for images win over every
// key, and its fields for pulling them lose to theirs.
func (d *document) addImages(conf Conf) {
	common := d.string("spec.image")
	if common != "" {
		conf[keyImage] = common
	}
	for _, r := range roles {
		if own := d.string("spec." + string(r) + ".image"); own != "" {
			conf[r.key("container.image")] = own
		} else if common != "" {
			delete(conf, r.key("container.image"))
		}
	}
	if policy := d.string("spec.imagePullPolicy"); policy != "" {
		conf.setDefault(keyPullPolicy, policy)
	}
	if secrets := d.strings("spec.imagePullSecrets"); len(secrets) > 0 {
		conf.setDefault(keyPullSecrets, strings.Join(secrets, ","))
	}
}

func (d *document) setConf(conf Conf, p paddock.Placement) {
	conf.placeKeys(p)
	d.fail(unstructured.SetNestedStringMap(d.parent(confPath), conf, "sparkConf"))
}

func unknownKind(obj *unstructured.Unstructured) error {
	return fmt.Errorf("%q of kind %q is none of %s, %s and %s",
		obj.GetName(), obj.GroupVersionKind().GroupKind(), apacheCluster, apacheApplication, kubeflowApplication)
}

func describe(obj *unstructured.Unstructured, err error) error {
	return fmt.Errorf("%s %q: %w", obj.GetKind(), obj.GetName(), err)
}
