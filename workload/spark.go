package workload

// This file works out the pods that Spark makes from its templates, its conf and its operator's fields.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
)

// sparkJob is an application as spark-submit sees it.
type sparkJob struct {
	conf map[string]string
	// offHeap says that it is written in Python or R, for which Spark leaves more memory outside the JVM.
	offHeap   bool
	templates map[string]*corev1.PodTemplateSpec
}

var sparkRoles = []string{"driver", "executor"}

func newSparkJob() *sparkJob {
	return &sparkJob{conf: map[string]string{}, templates: map[string]*corev1.PodTemplateSpec{"driver": {}, "executor": {}}}
}

// SparkPodSets returns the driver and the executors that spark-submit makes of a conf and of templates, which may be nil.
func SparkPodSets(conf map[string]string, driver, executor *corev1.PodTemplateSpec) ([]PodSet, error) {
	j := newSparkJob()
	maps.Copy(j.conf, conf)
	j.templates["driver"] = cmp.Or(driver.DeepCopy(), j.templates["driver"])
	j.templates["executor"] = cmp.Or(executor.DeepCopy(), j.templates["executor"])
	return j.podSets()
}

func apacheSpark(root location) ([]PodSet, error) {
	spec, j := root.get("spec"), newSparkJob()
	j.setAll("", spec.get("sparkConf"))
	j.offHeap = spec.text("pyFiles") != "" || spec.text("sparkRFiles") != ""
	for _, role := range sparkRoles {
		if err := read(spec.get(role+"Spec.podTemplateSpec"), j.templates[role]); err != nil {
			return nil, err
		}
	}
	return j.podSets()
}

// kubeflowSpark is an application of Kubeflow's operator, given the paths of its spec and, within that, of its driver.
func kubeflowSpark(path, driver string) func(location) ([]PodSet, error) {
	return func(root location) ([]PodSet, error) {
		spec, j := root.get(path), newSparkJob()
		j.offHeap = spec.text("type") == "Python" || spec.text("type") == "R"
		j.setAll("", spec.get("sparkConf"))
		j.setAll("spark.kubernetes.node.selector.", spec.get("nodeSelector"))
		j.set("spark.kubernetes.memoryOverheadFactor", spec.get("memoryOverheadFactor"))
		j.set("spark.executor.instances", spec.get("executor.instances"))
		if dynamic := spec.get("dynamicAllocation"); dynamic.get("enabled").value == true {
			j.setAll("spark.dynamicAllocation.", dynamic)
		}
		if err := errors.Join(j.addKubeflowPod("driver", spec.get(driver)), j.addKubeflowPod("executor", spec.get("executor"))); err != nil {
			return nil, err
		}
		return j.podSets()
	}
}

// addKubeflowPod does with a role's fields what the operator and its webhook do.
func (j *sparkJob) addKubeflowPod(role string, fields location) error {
	for name, key := range map[string]string{
		"cores": "spark.%s.cores", "coreRequest": "spark.kubernetes.%s.request.cores",
		"memory": "spark.%s.memory", "memoryOverhead": "spark.%s.memoryOverhead",
	} {
		j.set(fmt.Sprintf(key, role), fields.get(name))
	}
	j.setAll("spark.kubernetes."+role+".node.selector.", fields.get("nodeSelector"))
	j.setAll("spark.kubernetes."+role+".label.", fields.get("labels"))

	var added struct {
		Tolerations    []corev1.Toleration `json:"tolerations"`
		Affinity       *corev1.Affinity    `json:"affinity"`
		InitContainers []corev1.Container  `json:"initContainers"`
		Sidecars       []corev1.Container  `json:"sidecars"`
		GPU            struct {
			Name     corev1.ResourceName `json:"name"`
			Quantity resource.Quantity   `json:"quantity"`
		} `json:"gpu"`
	}
	if err := errors.Join(read(fields.get("template"), j.templates[role]), read(fields, &added)); err != nil {
		return err
	}
	if added.GPU.Name != "" {
		j.requests(role)[added.GPU.Name] = added.GPU.Quantity
	}
	j.requests(role) // Spark's own container comes before the sidecars.
	pod := &j.templates[role].Spec
	pod.Tolerations = append(pod.Tolerations, added.Tolerations...)
	pod.Affinity = cmp.Or(added.Affinity, pod.Affinity)
	pod.InitContainers = append(pod.InitContainers, added.InitContainers...)
	pod.Containers = append(pod.Containers, added.Sidecars...)
	return nil
}

func (j *sparkJob) set(key string, from location) {
	if from.value != nil {
		j.conf[key] = fmt.Sprint(from.value)
	}
}

func (j *sparkJob) setAll(prefix string, from location) {
	for key, value := range from.fields() {
		j.set(prefix+key, location{value: value})
	}
}

func (j *sparkJob) get(key string) string { return strings.TrimSpace(j.conf[key]) }

// under returns the settings whose keys have a prefix, without it.
func (j *sparkJob) under(prefix string) map[string]string {
	found := map[string]string{}
	for key := range j.conf {
		if rest, has := strings.CutPrefix(key, prefix); has {
			found[rest] = j.get(key)
		}
	}
	return found
}

// requests returns those of the container that runs Spark, to be edited. It adds that container if there is none.
func (j *sparkJob) requests(role string) corev1.ResourceList {
	pod := &j.templates[role].Spec
	name := cmp.Or(j.get("spark.kubernetes."+role+".podTemplateContainerName"), "spark-kubernetes-"+role)
	if len(pod.Containers) == 0 {
		pod.Containers = []corev1.Container{{Name: name}}
	}
	named := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name })
	resources := &pod.Containers[max(named, 0)].Resources
	if resources.Requests == nil {
		resources.Requests = corev1.ResourceList{}
	}
	return resources.Requests
}

func (j *sparkJob) podSets() ([]PodSet, error) {
	executors, most, err := j.executors()
	if err = errors.Join(err, j.complete("driver"), j.complete("executor")); err != nil {
		return nil, err
	}
	return []PodSet{
		{Name: "the driver", Count: 1, Most: 1, Template: *j.templates["driver"]},
		{Name: "the executor", Count: executors, Most: most, Template: *j.templates["executor"]},
	}, nil
}

// executors returns how many Spark starts with, and may come to have. With none at first, it still needs room for one.
func (j *sparkJob) executors() (count, most int, err error) {
	var errs []error
	number := func(key string, otherwise int) int {
		n, err := strconv.ParseUint(cmp.Or(j.get(key), strconv.Itoa(otherwise)), 10, 31)
		if err != nil {
			errs = append(errs, j.invalid(key, "a whole number"))
		}
		return int(n)
	}
	const instances, dynamic = "spark.executor.instances", "spark.dynamicAllocation."
	if !strings.EqualFold(j.get(dynamic+"enabled"), "true") {
		count = number(instances, 2)
		return count, count, errors.Join(errs...)
	}
	count = max(1, number(instances, 0), number(dynamic+"minExecutors", 0), number(dynamic+"initialExecutors", 0))
	most = max(count, number(dynamic+"maxExecutors", math.MaxInt32))
	return count, most, errors.Join(errs...)
}

// complete puts into a role's template what Spark takes from the conf.
func (j *sparkJob) complete(role string) error {
	pod, own := j.templates[role], "spark.kubernetes."+role+"."
	pod.Labels = labels.Merge(labels.Merge(pod.Labels, j.under(own+"label.")), labels.Set{"spark-role": role})
	selector := labels.Merge(j.under("spark.kubernetes.node.selector."), j.under(own+"node.selector."))
	pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, selector)

	keys := map[corev1.ResourceName]string{corev1.ResourceCPU: j.firstSet(own+"request.cores", "spark."+role+".cores")}
	devices := "spark." + role + ".resource."
	for key, vendor := range j.under(devices) {
		if device, isVendor := strings.CutSuffix(key, ".vendor"); isVendor {
			keys[corev1.ResourceName(vendor+"/"+device)] = devices + device + ".amount"
		}
	}
	requests := j.requests(role)
	for name, key := range keys {
		amount, err := resource.ParseQuantity(cmp.Or(j.get(key), "1"))
		if err != nil {
			return j.invalid(key, "a number")
		}
		requests[name] = amount
	}
	memory, err := j.memory(role)
	requests[corev1.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
	return err
}

// firstSet returns the first of two keys if it has a value, and otherwise the second.
func (j *sparkJob) firstSet(key, fallback string) string {
	if j.get(key) != "" {
		return key
	}
	return fallback
}

const mebibyte = 1 << 20

// memory returns the bytes of a role's heap, and of all that Spark asks for beside it.
func (j *sparkJob) memory(role string) (int64, error) {
	own := "spark." + role + "."
	factor := 0.1
	if j.offHeap {
		factor = 0.4
	}
	if key := j.firstSet(own+"memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor"); j.get(key) != "" {
		var err error
		if factor, err = strconv.ParseFloat(j.get(key), 64); err != nil {
			return 0, j.invalid(key, "a number")
		}
	}
	var errs []error
	size := func(key string, unit, otherwise int64) int64 {
		bytes, err := j.size(key, unit, otherwise)
		errs = append(errs, err)
		return bytes
	}
	heap := size(own+"memory", mebibyte, 1024*mebibyte)
	overhead := max(int64(factor*float64(heap/mebibyte))*mebibyte, size(own+"minMemoryOverhead", mebibyte, 384*mebibyte))
	total := heap + size(own+"memoryOverhead", mebibyte, overhead)
	if role == "executor" && j.offHeap {
		total += size("spark.executor.pyspark.memory", mebibyte, 0)
	}
	if role == "executor" && strings.EqualFold(j.get("spark.memory.offHeap.enabled"), "true") {
		total += size("spark.memory.offHeap.size", 1, 0)
	}
	return total, errors.Join(errs...)
}

var javaSize = regexp.MustCompile(`^([0-9]+)(b|[kmgt]b?)?$`)

// size reads bytes as Spark spells them. A bare number is in the given unit.
func (j *sparkJob) size(key string, unit, otherwise int64) (int64, error) {
	if j.get(key) == "" {
		return otherwise, nil
	}
	const spelling, most = "a size such as 512m or 4g", 1 << 50
	parts := javaSize.FindStringSubmatch(strings.ToLower(j.get(key)))
	if parts == nil {
		return 0, j.invalid(key, spelling)
	}
	if suffix := parts[2]; suffix != "" {
		unit = 1 << (10 * strings.IndexByte("bkmgt", suffix[0]))
	}
	n, err := strconv.ParseInt(parts[1], 10, 64)
	if err != nil || n > most/unit {
		return 0, j.invalid(key, spelling)
	}
	return n * unit, nil
}

func (j *sparkJob) invalid(key, want string) error {
	return fmt.Errorf("%s is %q, and must be %s", key, j.get(key), want)
}
