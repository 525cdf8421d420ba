package spark

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/text"
)

const (
	defaultDir = "/etc/paddock-spark"
	confFile   = "spark-defaults.conf"
)

// Job is the input of [Submit].
type Job struct {
	// Namespace is the tenant's, from the cluster's status.
	Namespace string
	// Conf is usually the one that the cluster was prepared for, and the job's own keys.
	Conf Conf
	// Version is Spark's. It replaces {{SPARK_VERSION}} in image names, and tells
	// whether the job has a [Submitter.NetworkPolicy].
	Version string
	// Driver and Executor are the user's own pod templates, if any. Spark takes
	// one for each role, so they go here and not in the conf.
	Driver, Executor *corev1.PodTemplateSpec
	// Remote says that spark-submit runs where it cannot see the cache. Only the
	// driver then resolves the cluster's packages; other packages are left to
	// Spark to download.
	Remote bool
	// Dir is where spark-submit will find the files. It is absolute, and
	// /etc/paddock-spark by default.
	Dir string
	// Pods applies to the driver, the executors and the submitter.
	Pods PodOptions

	// ownFiles says that spark-submit's command line replaces the conf's Python files or archives.
	ownFiles bool
}

// Submission is all that spark-submit needs to start a job on a cluster.
type Submission struct {
	// Conf is the job's, complete. Files has it too.
	Conf Conf
	// Files, by name, belong in the job's Dir: the conf and both pod templates.
	// The Ivy settings that the conf names are in the cache.
	Files map[string]string
	// Args come first on spark-submit's command line.
	Args []string
	// Rules are the rights that spark-submit needs in the namespace.
	Rules []rbacv1.PolicyRule
	// References are what the job needs in the namespace, and Paddock does not create.
	References []Reference

	job       Job
	placement paddock.Placement
}

// Submit prepares a job to run in cluster mode on the placement. It changes none of its input.
//
// spark-submit exits 0 even when the driver fails: read the driver pod's phase.
//
// From version 4.2, spark-submit guards the executors with a NetworkPolicy. The right to make it would cover every
// policy of the namespace, so that step is switched off, and a [Submitter] has an equal policy. With [Job.Remote] the
// step stays on, and spark-submit needs create and patch on networkpolicies beside [Submission.Rules].
func Submit(job Job, p paddock.Placement) (Submission, error) {
	if len(p.NodeSelector) == 0 {
		return Submission{}, errNoPlacement
	}
	if job.Namespace == "" {
		return Submission{}, errors.New("the job has no namespace; take it from the cluster's status")
	}
	if job.Dir = cmp.Or(job.Dir, defaultDir); !path.IsAbs(job.Dir) {
		return Submission{}, fmt.Errorf("the job's directory %q is relative; give an absolute path", job.Dir)
	}
	conf, err := job.conf(p)
	if err != nil {
		return Submission{}, err
	}

	files := map[string]string{}
	var pods []*rolePod
	for _, r := range roles {
		pod := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
		key := r.key("podTemplateFile")
		if own := job.template(r).DeepCopy(); own != nil {
			pod.ObjectMeta, pod.Spec = own.ObjectMeta, own.Spec
		} else if conf.get(key) != "" {
			return Submission{}, fmt.Errorf("%s would be replaced; read that file and give it as the job's %s template", key, r)
		}
		container := conf.container(&pod.Spec, r)
		if job.Remote && r == driver {
			conf = conf.withCacheInDriver(container, p)
		}
		if r == driver && !job.ownFiles {
			conf.giveCachedFiles(container, p)
		}
		PlacePod(&pod.Spec, forRole(p, r, conf.account), job.Pods)
		conf.offerScratch(&pod.Spec, container, r, p, nil)
		pods = append(pods, newRolePod(&pod.Spec, container, r, conf))
		data, err := yaml.Marshal(pod)
		if err != nil {
			return Submission{}, fmt.Errorf("write the %s template: %w", r, err)
		}
		name := string(r) + ".yaml"
		files[name], conf[key] = string(data), path.Join(job.Dir, name)
	}
	files[confFile] = conf.Properties()

	return Submission{
		Conf:       conf,
		Files:      files,
		Args:       []string{"--properties-file", path.Join(job.Dir, confFile)},
		Rules:      conf.submitterRules(),
		References: referencesOf(p, pods...),
		job:        job,
		placement:  p,
	}, nil
}

func (j Job) template(r role) *corev1.PodTemplateSpec {
	if r == driver {
		return j.Driver
	}
	return j.Executor
}

func (j Job) conf(p paddock.Placement) (Conf, error) {
	at := field.NewPath("conf")
	needs, errs := Require(j.Conf, Options{Version: j.Version, SkipWarmup: true}, at)
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	if needs.DriverImage == "" || needs.ExecutorImage == "" {
		return nil, field.Required(at.Key(keyImage), "the driver and the executors need an image")
	}

	if master := j.Conf.get(keyMaster); master != "" && !strings.HasPrefix(master, "k8s://") {
		return nil, field.Invalid(at.Key(keyMaster), text.Redact(master), "would not start the job's pods on the cluster; remove it, or give a k8s:// URL")
	}

	conf := j.Conf.clone()
	if !j.Remote {
		conf = conf.WithCache(p)
		conf.setList(keyExcludedSteps, union(conf.list(keyExcludedSteps), networkPolicyStep))
	}
	conf.placeKeys(p)
	conf.authenticate()
	conf[conf.imageKey(driver)], conf[conf.imageKey(executor)] = needs.DriverImage, needs.ExecutorImage
	conf["spark.kubernetes.namespace"] = j.Namespace
	conf.setDefault(keyMaster, "k8s://https://kubernetes.default.svc")
	conf.setDefault(keyDeployMode, "cluster")
	return conf, nil
}
