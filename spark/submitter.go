package spark

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock/internal/sparkpod"
)

// SubmitterLabel is on each object of a [Submitter], with its name as the value.
const SubmitterLabel = "paddock.dev/spark-submitter"

// Submitter runs spark-submit once, in a pod on the cluster's nodes. Its objects
// share a name. The caller creates them, and deletes them once the driver has ended.
type Submitter struct {
	ServiceAccount *corev1.ServiceAccount
	Role           *rbacv1.Role
	RoleBinding    *rbacv1.RoleBinding
	// Secret holds the files, and the conf's credentials, which the driver and the executors take from it.
	Secret *corev1.Secret
	// NetworkPolicy takes the place of the one with which Spark guards its executors from
	// version 4.2, and which the submitter may not create. It is nil unless [Job.Version],
	// or else the tag of an image named spark, is that version or a later one.
	NetworkPolicy *networkingv1.NetworkPolicy
	Pod           *corev1.Pod
}

// Object is a Kubernetes object, as controller-runtime's client takes it.
type Object interface {
	metav1.Object
	runtime.Object
}

// Objects returns the objects in the order in which to create them.
func (s Submitter) Objects() []Object {
	objects := []Object{s.ServiceAccount, s.Role, s.RoleBinding, s.Secret}
	if s.NetworkPolicy != nil {
		objects = append(objects, s.NetworkPolicy)
	}
	return append(objects, s.Pod)
}

// Submitter returns the objects that run spark-submit with the driver's image.
// The args follow the submission's own: options such as --class, then the application.
func (s Submission) Submitter(name string, args ...string) (Submitter, error) {
	if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
		return Submitter{}, fmt.Errorf("submitter name %q: %s", name, strings.Join(faults, "; "))
	}
	if mode := s.Conf.get(keyDeployMode); mode != "cluster" {
		return Submitter{}, fmt.Errorf("%s is %q, but a submitter has neither a driver's rights nor its address; remove the key", keyDeployMode, mode)
	}
	if namesFiles(args) && !s.job.ownFiles && s.job.Conf.downloads().In(s.placement) {
		// The driver's arguments, which name the cached files, would outrank these.
		s.job.ownFiles = true
		again, err := Submit(s.job, s.placement)
		if err != nil {
			return Submitter{}, err
		}
		return again.Submitter(name, args...)
	}
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: s.job.Namespace, Name: name, Labels: map[string]string{SubmitterLabel: name}}
	}
	core := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }
	rbac := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	var policy *networkingv1.NetworkPolicy
	if s.job.makesNetworkPolicy(s.Conf.get(s.Conf.imageKey(driver))) {
		policy = networkPolicy(meta())
		label := "label." + jobLabel + "=" + name
		args = append([]string{"--conf", driver.key(label), "--conf", executor.key(label)}, args...)
	}
	hidden := s.hideCredentials(name, args)
	data := maps.Clone(s.Files)
	maps.Copy(data, hidden.data)
	data[confFile] = hidden.conf.Properties()
	// spark-submit gets the driver's variables, but would take those options into the conf that it copies.
	env := hidden.conf.env(driver)
	if !s.setsDriverOptions() {
		env = slices.DeleteFunc(env, isDriverOptions)
	}
	return Submitter{
		NetworkPolicy:  policy,
		ServiceAccount: &corev1.ServiceAccount{TypeMeta: core("ServiceAccount"), ObjectMeta: meta()},
		Role:           &rbacv1.Role{TypeMeta: rbac("Role"), ObjectMeta: meta(), Rules: slices.Clone(s.Rules)},
		RoleBinding: &rbacv1.RoleBinding{
			TypeMeta: rbac("RoleBinding"), ObjectMeta: meta(),
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.job.Namespace, Name: name}},
		},
		Secret: &corev1.Secret{TypeMeta: core("Secret"), ObjectMeta: meta(), StringData: data},
		Pod:    &corev1.Pod{TypeMeta: core("Pod"), ObjectMeta: meta(), Spec: s.submitterPod(name, args, env)},
	}, nil
}

func (s Submission) submitterPod(name string, args []string, env []corev1.EnvVar) corev1.PodSpec {
	container := corev1.Container{
		Name:            "spark-submit",
		Image:           s.Conf.get(s.Conf.imageKey(driver)),
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         sparkpod.WithUserName("/opt/spark/bin/spark-submit"),
		Env:             env,
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("1Gi")},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if policy := s.Conf.get(keyPullPolicy); policy != "" {
		container.ImagePullPolicy = corev1.PullPolicy(policy)
	}
	for _, arg := range slices.Concat(s.Args, args) {
		container.Args = append(container.Args, literal(arg))
	}
	for i := range container.Env {
		container.Env[i].Value = literal(container.Env[i].Value)
	}

	pod := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: name}
	mount := func(volume, secret, dir string) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{SecretName: secret},
		}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: dir, ReadOnly: true})
	}
	mount("submission", name, s.job.Dir)
	for _, files := range s.Conf.settingsSecrets() {
		mount("ivy-settings", files.Secret, files.MountPath)
	}
	for _, secret := range s.Conf.list(keyPullSecrets) {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
	pod.Containers = []corev1.Container{container}
	PlacePod(&pod, s.placement, s.job.Pods)
	return pod
}

// literal keeps the kubelet from expanding $(NAME).
func literal(s string) string { return strings.ReplaceAll(s, "$", "$$") }
