package v1alpha1

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/sparkpod"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/warmup"
)

// The operator can give a driver only the rights that it has itself.
// +kubebuilder:rbac:groups="",resources=pods,verbs=create;get;list;watch;patch;delete;deletecollection
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=create;deletecollection
// +kubebuilder:rbac:groups="",resources=services,verbs=deletecollection
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=create;get;list;delete;deletecollection

// ConditionSparkReady is true once the standalone master and all its workers run
// the spec of the condition's generation. It is absent without spec.spark.standalone.
const ConditionSparkReady = "SparkReady"

// Spark prepares a cluster's nodes for Spark.
type Spark struct {
	// Conf has Spark's properties. Every value is a string, so numbers and booleans need quotes. Paddock reads images and
	// packages from it before any job runs, so those cannot have a variable such as ${env:REGISTRY}.
	// +optional
	Conf map[string]string `json:"conf,omitempty"`
	// Version replaces {{SPARK_VERSION}} in image names.
	// +optional
	Version string `json:"version,omitempty"`
	// SkipPrePull leaves the conf's images to be pulled by the jobs.
	// +optional
	SkipPrePull bool `json:"skipPrePull,omitempty"`
	// SkipWarmup leaves the conf's packages to be downloaded by the jobs.
	// +optional
	SkipWarmup bool `json:"skipWarmup,omitempty"`
	// WarmupTimeout ends one attempt to resolve the packages on one node. The default is 10m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	WarmupTimeout *metav1.Duration `json:"warmupTimeout,omitempty"`
	// Keep leaves the packages on each node for this long after its release, for the next cluster of the same namespace.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Keep *metav1.Duration `json:"keep,omitempty"`
	// Size is how much disk the packages need. A node with less free does not download them.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`
	// RunAsUser is the image's user. The default is 185. Hadoop's login needs a name for it: from /etc/passwd, or else
	// through the image's nss_wrapper or /opt/entrypoint.sh.
	// +optional
	// +kubebuilder:validation:Minimum=1
	RunAsUser int64 `json:"runAsUser,omitempty"`
	// IvyFiles are mounted for the warm-up, to supply spark.jars.ivySettings.
	// +optional
	// +listType=atomic
	IvyFiles []warmup.Files `json:"ivyFiles,omitempty"`
	// IgnoreChanges names the ConfigMaps and Secrets that the warm-up reads only as credentials.
	// A change to the contents of any other resolves the packages again.
	// +optional
	// +listType=atomic
	IgnoreChanges []string `json:"ignoreChanges,omitempty"`
	// Refresh resolves the packages again whenever it changes, as for a new snapshot.
	// +optional
	Refresh string `json:"refresh,omitempty"`
	// Standalone runs a Spark master and workers on the cluster's nodes. The condition SparkReady says how they stand, and
	// has the master's address.
	// +optional
	Standalone *Standalone `json:"standalone,omitempty"`
}

// Standalone is a Spark master, which runs the driver's image, and its workers, which run the executor's.
type Standalone struct {
	// Workers is how many workers run. They spread over the nodes.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	Workers int32 `json:"workers"`
	// WorkerResources bound a worker and its executors. Without limits a worker offers its whole node.
	// +optional
	WorkerResources corev1.ResourceRequirements `json:"workerResources,omitzero"`
	// MasterResources bound the master.
	// +optional
	MasterResources corev1.ResourceRequirements `json:"masterResources,omitzero"`
	// WorkerTemplate is a pod template for the workers. Its container named "worker" runs Spark, and any other is a
	// sidecar. A volume named "work" replaces the one that holds the applications' logs.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	WorkerTemplate *runtime.RawExtension `json:"workerTemplate,omitempty"`
	// MasterTemplate is a pod template for the master. Its container named "master" runs Spark, and any other is a sidecar.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	MasterTemplate *runtime.RawExtension `json:"masterTemplate,omitempty"`
}

// MasterPort is where the standalone master takes workers and applications.
const MasterPort = sparkpod.MasterPort

const (
	keyUIPort = "spark.master.ui.port"
	keyMaster = "spark.master"
	keyREST   = "spark.master.rest.enabled"
)

func confPath() *field.Path { return field.NewPath("spec", "spark", "conf") }

// Requirements returns what the settings ask of a cluster, or what is wrong with them.
func (s *Spark) Requirements() (spark.Requirements, field.ErrorList) {
	path := confPath()
	needs, faults := spark.Require(s.Conf, spark.Options{
		Version: s.Version, SkipPrePull: s.SkipPrePull, SkipWarmup: s.SkipWarmup, RunAsUser: s.RunAsUser, IvyFiles: s.IvyFiles,
		Keep: s.Keep, Size: s.Size,
	}, path)
	for i := range needs.Warmups {
		w := &needs.Warmups[i]
		w.Timeout, w.IgnoreChanges, w.Refresh = s.WarmupTimeout, s.IgnoreChanges, s.Refresh
	}
	if s.Standalone == nil || len(faults) > 0 {
		return needs, faults
	}
	master, worker, faults := s.Standalone.Templates()
	s.addPulls(&needs, &master)
	s.addPulls(&needs, &worker)
	if needs.DriverImage == "" || needs.ExecutorImage == "" {
		faults = append(faults, field.Required(path.Key("spark.kubernetes.container.image"), "the master and the workers need an image"))
	}
	if s.UIPort() == 0 {
		faults = append(faults, field.Invalid(path.Key(keyUIPort), s.Conf[keyUIPort], "must be a port from 1024 to 65535, other than the master's own 7077"))
	}
	if strings.EqualFold(s.value(keyREST), "true") && !strings.EqualFold(s.value("spark.authenticate"), "false") {
		faults = append(faults, field.Forbidden(path.Key(keyREST),
			"the REST port takes jobs with no secret; remove the key and submit to port 7077, or set spark.authenticate to false"))
	}
	const blinds = "the operator could no longer ask the master for its applications; remove the key"
	if s.value("spark.ui.filters") != "" {
		faults = append(faults, field.Forbidden(path.Key("spark.ui.filters"), blinds))
	}
	tls := "spark.ssl.standalone.enabled"
	if s.value(tls) == "" {
		tls = "spark.ssl.enabled"
	}
	if strings.EqualFold(s.value(tls), "true") {
		faults = append(faults, field.Forbidden(path.Key(tls), blinds+", or set spark.ssl.standalone.enabled to false"))
	}
	return needs, faults
}

// UIPort returns the port of the master's web pages, or 0 if the conf's is unusable.
func (s *Spark) UIPort() int32 {
	if s.value(keyUIPort) == "" {
		return 8080
	}
	port, err := strconv.ParseUint(s.value(keyUIPort), 10, 16)
	if err != nil || port < 1024 || port == MasterPort {
		return 0
	}
	return int32(port)
}

func (s *Spark) value(key string) string { return strings.TrimSpace(s.Conf[key]) }

// addTo does nothing to the spec for a nil s.
func (s *Spark) addTo(c *lifecycle.Cluster) {
	// The engine is shown only its own conditions.
	c.Status.Conditions = slices.DeleteFunc(slices.Clone(c.Status.Conditions), func(c metav1.Condition) bool {
		return c.Type == ConditionSparkReady
	})
	if s == nil {
		return
	}
	needs, faults := s.Requirements()
	needs.AddTo(c)
	c.Faults = slices.Concat(c.Faults, faults, s.masterFaults(c.Owner.Name, c.Spec.NamespaceFor(c.Owner)))
}

// masterFaults refuses a spark.master that would send the drivers past the standalone master.
func (s *Spark) masterFaults(cluster, namespace string) field.ErrorList {
	given := s.value(keyMaster)
	if s.Standalone == nil || given == "" || sparkpod.IsMasterURL(given, cluster, namespace) {
		return nil
	}
	detail := "the standalone master is " + sparkpod.MasterURL(cluster, namespace) + "; remove the key"
	return field.ErrorList{field.Invalid(confPath().Key(keyMaster), text.Redact(given), detail)}
}
