package spark

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/warmup"
)

// ConfOf returns the conf of an object that [Place] takes, for [Require]. It has
// what the object gives in fields and pod templates: the packages, every image and
// pull secret, and the variables and files with which the driver would resolve.
// What Spark has no key for is under keys that start with "spark.paddock.".
//
// The object's Spark version replaces {{SPARK_VERSION}}.
func ConfOf(obj *unstructured.Unstructured) (Conf, error) {
	d, err := open(obj)
	if err != nil {
		return nil, err
	}
	conf := d.conf()
	d.addLists(conf)
	switch d.kind {
	case apacheApplication:
		// The operator's default from version 0.9 on.
		conf.setDefault(keyAnnotateExit, "true")
	case kubeflowApplication, kubeflowSchedule:
		d.addApplicationImages(conf)
	case kubeflowConnect:
		d.addConnectImages(conf)
	}
	for _, r := range roles {
		pod := d.rolePod(r, conf)
		conf.addImages(r, pod)
		if downloads := conf.get(keyPackages) != "" || !conf.downloads().Empty(); downloads && r == driver {
			d.fail(conf.addResolverEnv(pod))
			d.fail(conf.addResolverFiles(pod))
		}
	}
	version := d.string(d.version)
	if d.err != nil {
		return nil, describe(obj, d.err)
	}
	for key, value := range conf {
		if version != "" && strings.HasSuffix(key, ".container.image") {
			conf[key] = strings.ReplaceAll(value, versionPlaceholder, version)
		}
	}
	return conf, nil
}

func (c Conf) addImages(r role, pod *rolePod) {
	// Spark overwrites the image of its own container, which is often a placeholder.
	if c.get(c.imageKey(r)) == "" && pod.spark.Image != "" {
		c[r.key("container.image")] = pod.spark.Image
	}
	images := c.list(keyOtherImages)
	for _, container := range pod.others {
		if container.ImagePullPolicy != corev1.PullNever {
			images = union(images, container.Image)
		}
	}
	c.setList(keyOtherImages, images)
	c.setList(keyPullSecrets, pod.pullSecrets)
}

// addResolverEnv adds the driver's variables. Any of them may name a mirror or a proxy.
func (c Conf) addResolverEnv(pod *rolePod) error {
	var others []corev1.EnvVar
	for _, v := range pod.spark.Env {
		value, secret := driver.envPrefix()+v.Name, driver.key("secretKeyRef."+v.Name)
		delete(c, value)
		delete(c, secret)
		others = slices.DeleteFunc(others, func(earlier corev1.EnvVar) bool { return earlier.Name == v.Name })
		switch from := v.ValueFrom; {
		case from == nil:
			c[value] = v.Value
		case from.SecretKeyRef != nil && !ptr.Deref(from.SecretKeyRef.Optional, false):
			c[secret] = from.SecretKeyRef.Name + ":" + from.SecretKeyRef.Key
		// The remaining sources name a container or a volume that the warm-up does not have.
		case from.SecretKeyRef != nil, from.ConfigMapKeyRef != nil, from.FieldRef != nil:
			others = append(others, v)
		}
	}
	return setJSON(c, keyWarmupEnv, others)
}

// addResolverFiles adds those of the driver's Secrets and ConfigMaps that have the
// Ivy settings, or that a variable points into, as one does for a trust store.
func (c Conf) addResolverFiles(pod *rolePod) error {
	mentions := []string{c.get(keyIvySettings)}
	for _, v := range pod.spark.Env {
		mentions = append(mentions, v.Value)
	}
	var all []warmup.Files
	for _, mount := range pod.spark.VolumeMounts {
		files := warmup.Files{MountPath: path.Clean(mount.MountPath)}
		mentioned := slices.ContainsFunc(mentions, func(s string) bool { return strings.Contains(s, files.MountPath+"/") })
		i := slices.IndexFunc(pod.volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if !mentioned || i < 0 || mount.SubPath != "" {
			continue
		}
		switch volume := pod.volumes[i]; {
		case volume.Secret != nil:
			files.Secret = volume.Secret.SecretName
		case volume.ConfigMap != nil:
			files.ConfigMap = volume.ConfigMap.Name
		default:
			continue
		}
		if !slices.Contains(c.settingsSecrets(), files) {
			all = append(all, files)
		}
	}
	return setJSON(c, keyWarmupFiles, all)
}

func setJSON[T any](c Conf, key string, items []T) error {
	if len(items) == 0 {
		return nil
	}
	data, err := json.Marshal(items)
	c[key] = string(data)
	return err
}
