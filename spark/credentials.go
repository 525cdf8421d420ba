package spark

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

// spark-submit copies its conf to a ConfigMap, and the variables in it to the pods, where
// anyone who may view the namespace reads them. So credentials go around it, through a Secret.
var (
	credentialKey   = regexp.MustCompile(`(?i)secret|passw|token|credential|(access|account|api|private)[._-]?key`)
	credentialValue = regexp.MustCompile(`(?i)(secret|passw(or)?d|pwd|token|sig)=|://[^/\s]*:[^/\s]*@`)
	// aboutCredentials matches the keys that only say where a credential is, or of which kind.
	aboutCredentials = regexp.MustCompile(`(?i)^spark\.kubernetes\.(container|(driver|executor)\.secret)|[._-](provider|type|enabled|file|path|endpoint|class|impl|uri|url)$`)
	// readBeforeTheDriver matches the keys that spark-submit or the driver's launcher must find in the conf itself.
	readBeforeTheDriver = regexp.MustCompile(`^spark\.(kubernetes|kerberos|security|driver|executor|jars|files|archives|submit|app|master|paddock)(\.|$)`)

	// With these, spark-submit opens Hadoop's file systems itself.
	hadoopKey    = regexp.MustCompile(`^spark\.((jars|files|archives|submit\.pyFiles|kubernetes\.file\.upload\.path)$|(kubernetes\.)?kerberos\.)`)
	hadoopOption = regexp.MustCompile(`^--(jars|files|archives|py-files|principal)(=|$)`)
)

// Credentials returns the settings that look like a password, a key or a token, or that hold one.
func (c Conf) Credentials() Conf {
	found := Conf{}
	for key, value := range c {
		named := credentialKey.MatchString(key) && !aboutCredentials.MatchString(key)
		if named || credentialValue.MatchString(value) {
			found[key] = value
		}
	}
	return found
}

// driverOptions is the variable from which Spark's launcher takes options for the driver's JVM.
const driverOptions = "SPARK_SUBMIT_OPTS"

// hiddenConf is a conf whose credentials are in a Secret.
type hiddenConf struct {
	conf   Conf
	secret string
	// data belongs in that Secret.
	data map[string]string
}

// hideCredentials moves the job's credentials to the named Secret. The args are spark-submit's.
func (s Submission) hideCredentials(secret string, args []string) hiddenConf {
	h := hiddenConf{conf: s.Conf.clone(), secret: secret, data: map[string]string{}}
	submitterUsesHadoop := slices.ContainsFunc(s.Conf.keys(), hadoopKey.MatchString) || slices.ContainsFunc(args, hadoopOption.MatchString)

	var properties []string
	for _, key := range s.Conf.Credentials().keys() {
		value := s.Conf.get(key)
		r, variable, setsVariable := variableOf(key)
		switch {
		case setsVariable && strings.Contains(value, "$("):
			// The kubelet expands that only in a plain value.
		case setsVariable:
			delete(h.conf, key)
			h.setVariable(variable, value, r)
		case readBeforeTheDriver.MatchString(key):
		case strings.ContainsFunc(value, isNotASCII):
			// A JVM with no locale would garble it on the way through a variable.
		case submitterUsesHadoop && strings.HasPrefix(key, "spark.hadoop."):
			// Hadoop expands this wherever it reads the key, so it reaches spark-submit too.
			variable = fmt.Sprint("PADDOCK_CREDENTIAL_", len(h.data))
			h.conf[key] = "${env." + variable + "}"
			h.setVariable(variable, value, roles...)
		case !s.setsDriverOptions():
			// The driver takes a system property into its conf, and sends that to the executors.
			delete(h.conf, key)
			properties = append(properties, quoteOption("-D"+key+"="+value))
		}
	}
	if len(properties) > 0 {
		h.setVariable(driverOptions, strings.Join(properties, " "), driver)
	}
	return h
}

// setVariable leaves a variable alone that the conf already takes from a Secret.
func (h hiddenConf) setVariable(name, value string, of ...role) {
	key := fmt.Sprint("credential-", len(h.data))
	h.data[key] = value
	for _, r := range of {
		h.conf.setDefault(r.key("secretKeyRef."+name), h.secret+":"+key)
	}
}

// setsDriverOptions reports whether the job has a use of its own for that variable.
func (s Submission) setsDriverOptions() bool {
	pod := s.job.template(driver)
	inTemplate := pod != nil && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, isDriverOptions)
	})
	return inTemplate || slices.ContainsFunc(s.Conf.env(driver), isDriverOptions)
}

func isDriverOptions(v corev1.EnvVar) bool { return v.Name == driverOptions }

// variableOf returns the variable that a key sets, if it sets one.
func variableOf(key string) (of role, name string, ok bool) {
	for _, r := range roles {
		if name, ok := strings.CutPrefix(key, r.envPrefix()); ok {
			return r, name, true
		}
	}
	return "", "", false
}

func isNotASCII(r rune) bool { return r > unicode.MaxASCII }

// quoteOption makes one word of s for Spark's launcher, which splits options much as a shell does.
func quoteOption(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s) + `"`
}
