package standalone

import (
	"maps"
	"path"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/sparkpod"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
)

// The marks on the objects. There is no owner reference: with one, a foreground
// deletion of the cluster would end the applications at once.
const (
	ownerLabel = "paddock.dev/spark-owner"
	roleLabel  = "paddock.dev/spark-role"
	// nameAnnotation leads from an object to its cluster: NAME, or NAMESPACE/NAME for a TenantCluster.
	nameAnnotation = "paddock.dev/spark-cluster"
	// revisionAnnotation changes with the Secret's files, and so restarts the pods.
	revisionAnnotation = "paddock.dev/spark-revision"
	// exposedConfAnnotation is where earlier releases put the whole conf.
	exposedConfAnnotation = "paddock.dev/spark-conf"
	// hashAnnotation tells a template from one that only has more in it.
	hashAnnotation = "paddock.dev/spark-template"
)

const (
	master = "master"
	worker = "worker"

	masterPort = v1alpha1.MasterPort
	uiPortName = "web"

	confDir = "/opt/spark/conf"
)

// desired is what a cluster's spec asks for.
type desired struct {
	url     string
	workers int
	service *corev1.Service
	policy  *networkingv1.NetworkPolicy
	secret  *corev1.Secret
	sets    []*appsv1.StatefulSet
}

// desire keeps the random values of the stored Secret, which may be nil.
func desire(vc *v1alpha1.VirtualCluster, status lifecycle.Status, stored *corev1.Secret) desired {
	settings := vc.Spec.Spark
	needs, _ := settings.Requirements() // A faulty spec is never desired.
	masterTemplate, workerTemplate, _ := settings.Standalone.Templates()
	url := sparkpod.MasterURL(vc.Name, status.Namespace)
	conf := spark.Conf{"spark.master": url} // WithCache goes by it.
	maps.Copy(conf, settings.Conf)
	conf = conf.WithCache(status.Placement)

	meta := func(name string, labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: status.Namespace, Name: name,
			Labels: labels, Annotations: map[string]string{nameAnnotation: toolscache.MetaObjectToName(vc).String()},
		}
	}
	secret := &corev1.Secret{ObjectMeta: meta(sharedName(vc.Name), ownerLabels(vc)), Data: secretData(conf, url, stored)}
	set := func(role string, replicas int32, own corev1.PodTemplateSpec, container corev1.Container) *appsv1.StatefulSet {
		container.Name, container.ImagePullPolicy = role, needs.PullPolicy
		if container.ImagePullPolicy == "" {
			container.ImagePullPolicy = corev1.PullIfNotPresent
		}
		template := podTemplate(vc, role, container, secret)
		template = merge(own, template)
		spark.PlacePod(&template.Spec, status.Placement, spark.PodOptions{RunAsUser: settings.RunAsUser})
		main := &template.Spec.Containers[0]
		main.Command = sparkpod.WithUserName(main.Command...)
		sparkpod.MountLocalDirs(&template.Spec, main, conf["spark.local.dir"], status.Placement.Scratch)
		template.Annotations[hashAnnotation] = digest.JSON(template)
		return &appsv1.StatefulSet{ObjectMeta: meta(roleName(vc.Name, role), labelsOf(vc, role)), Spec: appsv1.StatefulSetSpec{
			ServiceName: roleName(vc.Name, role),
			Replicas:    &replicas,
			Selector:    &metav1.LabelSelector{MatchLabels: labelsOf(vc, role)},
			Template:    template,
			// In order, a pod with a bad image would hold up its own repair.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			// A slow roll would take workers from applications that start meanwhile.
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		}}
	}

	return desired{
		url:     url,
		secret:  secret,
		policy:  networkPolicy(meta(sharedName(vc.Name), ownerLabels(vc))),
		workers: int(settings.Standalone.Workers),
		service: &corev1.Service{ObjectMeta: meta(roleName(vc.Name, master), labelsOf(vc, master)), Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Selector:  labelsOf(vc, master),
			Ports: []corev1.ServicePort{
				{Name: "spark", Port: masterPort, TargetPort: intstr.FromInt32(masterPort)},
				{Name: uiPortName, Port: 8080, TargetPort: intstr.FromString(uiPortName)},
			},
		}},
		sets: []*appsv1.StatefulSet{
			set(master, 1, masterTemplate, masterContainer(settings, needs.DriverImage)),
			set(worker, settings.Standalone.Workers, workerTemplate, corev1.Container{
				Image:     needs.ExecutorImage,
				Command:   daemon("worker.Worker", "--work-dir", "/var/spark-work", url),
				Resources: *settings.Standalone.WorkerResources.DeepCopy(),
			}),
		},
	}
}

// networkPolicy lets only the pods of their own namespace reach the master and the workers.
func networkPolicy(meta metav1.ObjectMeta) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: meta, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: maps.Clone(meta.Labels)},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}}},
	}}
}

// sharedName is that of the Secret and of the NetworkPolicy, which serve both roles.
func sharedName(cluster string) string { return sparkpod.StandaloneName(cluster) }

func roleName(cluster, role string) string { return sharedName(cluster) + "-" + role }

func ownerLabels(vc *v1alpha1.VirtualCluster) map[string]string {
	return map[string]string{ownerLabel: string(vc.UID)}
}

func labelsOf(vc *v1alpha1.VirtualCluster, role string) map[string]string {
	return map[string]string{ownerLabel: string(vc.UID), roleLabel: role}
}

func daemon(class string, args ...string) []string {
	command := []string{
		"/opt/spark/bin/spark-class", "org.apache.spark.deploy." + class,
		"--host", "$(POD_IP)", "--properties-file", path.Join(confDir, daemonFile),
	}
	return append(command, args...)
}

func masterContainer(settings *v1alpha1.Spark, image string) corev1.Container {
	return corev1.Container{
		Image:     image,
		Command:   daemon("master.Master", "--port", strconv.Itoa(masterPort)),
		Resources: *settings.Standalone.MasterResources.DeepCopy(),
		Ports:     []corev1.ContainerPort{{Name: "spark", ContainerPort: masterPort}, {Name: uiPortName, ContainerPort: settings.UIPort()}},
		// Every number is given, since a default would look like drift.
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString(uiPortName)}},
			PeriodSeconds: 1, TimeoutSeconds: 5, SuccessThreshold: 1, FailureThreshold: 10,
		},
	}
}

func podTemplate(vc *v1alpha1.VirtualCluster, role string, container corev1.Container, secret *corev1.Secret) corev1.PodTemplateSpec {
	container.Env = []corev1.EnvVar{{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"},
	}}}
	container.VolumeMounts = []corev1.VolumeMount{
		{Name: "conf", MountPath: confDir, ReadOnly: true},
		{Name: "work", MountPath: "/var/spark-work"},
	}
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	files := &corev1.SecretVolumeSource{
		SecretName: secret.Name,
		Items:      []corev1.KeyToPath{{Key: driverFile, Path: driverFile}, {Key: daemonFile, Path: daemonFile}},
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      labelsOf(vc, role),
			Annotations: map[string]string{nameAnnotation: toolscache.MetaObjectToName(vc).String(), revisionAnnotation: revisionOf(secret)},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container},
			Volumes: []corev1.Volume{
				{Name: "conf", VolumeSource: corev1.VolumeSource{Secret: files}},
				{Name: "work", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
			// Whoever reaches the master runs code here, and gets no token by it.
			AutomountServiceAccountToken: ptr.To(false),
			// A Service named spark-master would set SPARK_MASTER_PORT to a URL.
			EnableServiceLinks: ptr.To(false),
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
				LabelSelector: &metav1.LabelSelector{MatchLabels: labelsOf(vc, role)},
			}},
		},
	}
}
