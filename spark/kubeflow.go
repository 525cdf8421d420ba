package spark

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
)

// kubeflowLists are the fields that Kubeflow's operator gives spark-submit in place of keys.
var kubeflowLists = map[string]string{
	keyPackages:     "deps.packages",
	keyExcludes:     "deps.excludePackages",
	keyRepositories: "deps.repositories",
	keyPyFiles:      "deps.pyFiles",
	keyArchives:     "deps.archives",
}

// addLists copies Kubeflow's lists into the conf.
func (d *document) addLists(conf Conf) {
	for key, path := range kubeflowLists {
		if items := d.strings(path); len(items) > 0 {
			conf.setList(key, items)
		}
	}
}

// takeLists moves each list back from the conf to where it came from.
func (d *document) takeLists(conf Conf) {
	for key, path := range kubeflowLists {
		if len(d.strings(path)) > 0 {
			d.setStrings(path, conf.list(key))
			delete(conf, key)
		}
	}
}

// removeSelectors removes what would overwrite the placed templates' node selector.
func (d *document) removeSelectors(p paddock.Placement) {
	for _, path := range []string{"nodeSelector", "driver.nodeSelector", "executor.nodeSelector"} {
		selector := as[map[string]any](d, d.get(path), d.full(path), "a map")
		for label := range p.NodeSelector {
			delete(selector, label)
		}
	}
}

// addApplicationImages follows Kubeflow's operator: its fields for images win over
// every key, and its fields for pulling them lose to theirs.
func (d *document) addApplicationImages(conf Conf) {
	common := d.string("image")
	if common != "" {
		conf[keyImage] = common
	}
	for _, r := range roles {
		if own := d.string(string(r) + ".image"); own != "" {
			conf[r.key("container.image")] = own
		} else if common != "" {
			delete(conf, r.key("container.image"))
		}
	}
	if policy := d.string("imagePullPolicy"); policy != "" {
		conf.setDefault(keyPullPolicy, policy)
	}
	if secrets := d.strings("imagePullSecrets"); len(secrets) > 0 {
		conf.setDefault(keyPullSecrets, strings.Join(secrets, ","))
	}
}

// addConnectImages follows Kubeflow's operator: a template's image wins over the common
// field. Of the keys only the executors' own counts, since the operator creates the server's pod.
func (d *document) addConnectImages(conf Conf) {
	delete(conf, driver.key("container.image"))
	if common := d.string("image"); common != "" {
		conf[keyImage] = common
	}
	for _, r := range roles {
		pod := decode[corev1.PodSpec](d, d.podPath(r))
		if own := d.container(&pod, r, conf).Image; own != "" {
			conf.setDefault(r.key("container.image"), own)
		}
	}
}

// kubeflowPod has the fields of a Kubeflow driver or executor that end up in its pod,
// beside the template. Most of them do so only while the operator's webhook is on.
type kubeflowPod struct {
	PodSecurityContext *corev1.PodSecurityContext `json:"podSecurityContext,omitempty"`
	SecurityContext    *corev1.SecurityContext    `json:"securityContext,omitempty"`
	InitContainers     []corev1.Container         `json:"initContainers,omitempty"`
	Sidecars           []corev1.Container         `json:"sidecars,omitempty"`

	ServiceAccount   string                 `json:"serviceAccount,omitempty"`
	Env              []corev1.EnvVar        `json:"env,omitempty"`
	EnvFrom          []corev1.EnvFromSource `json:"envFrom,omitempty"`
	EnvVars          map[string]string      `json:"envVars,omitempty"`
	EnvSecretKeyRefs map[string]nameAndKey  `json:"envSecretKeyRefs,omitempty"`
	Secrets          []nameAndPath          `json:"secrets,omitempty"`
	ConfigMaps       []nameAndPath          `json:"configMaps,omitempty"`
	VolumeMounts     []corev1.VolumeMount   `json:"volumeMounts,omitempty"`
}

type nameAndKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

type nameAndPath struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// restrict completes the security contexts of the template and of the fields together.
// The webhook replaces a template's with the field's, and may be on or off.
func (k *kubeflowPod) restrict(template *corev1.PodSpec, opts PodOptions) {
	pods := []*corev1.PodSecurityContext{orNew(&template.SecurityContext)}
	if k.PodSecurityContext != nil {
		pods = append(pods, k.PodSecurityContext)
	}
	containers := securityContexts(template.InitContainers, template.Containers, k.InitContainers, k.Sidecars)
	if k.SecurityContext != nil {
		containers = append(containers, k.SecurityContext)
	}
	restrict(pods, containers, opts)
}

// addTo does what the operator and its webhook do. The volumes are the application's.
func (k *kubeflowPod) addTo(pod *rolePod, volumes []corev1.Volume) {
	pod.others = slices.Concat(pod.others, k.InitContainers, k.Sidecars)
	if k.ServiceAccount != "" {
		pod.serviceAccount = k.ServiceAccount
	}
	for _, name := range slices.Sorted(maps.Keys(k.EnvVars)) {
		pod.spark.Env = append(pod.spark.Env, corev1.EnvVar{Name: name, Value: k.EnvVars[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(k.EnvSecretKeyRefs)) {
		ref := k.EnvSecretKeyRefs[name]
		pod.spark.Env = append(pod.spark.Env, secretVariable(name, ref.Name, ref.Key))
	}
	pod.spark.Env = append(pod.spark.Env, k.Env...)
	pod.spark.EnvFrom = append(pod.spark.EnvFrom, k.EnvFrom...)
	for _, secret := range k.Secrets {
		pod.mountSecret(secret.Name, secret.Path)
	}
	for _, configMap := range k.ConfigMaps {
		pod.mountConfigMap(configMap.Name, configMap.Path)
	}
	pod.spark.VolumeMounts = append(pod.spark.VolumeMounts, k.VolumeMounts...)
	pod.volumes = append(pod.volumes, volumes...)
}
