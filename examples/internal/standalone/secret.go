package standalone

import (
	"cmp"
	"crypto/rand"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/spark"
)

// The keys of the Secret.
const (
	// driverFile is the conf with all that a driver needs to connect.
	driverFile = "spark-defaults.conf"
	// daemonFile is the conf of the master and the workers.
	daemonFile = "daemon.conf"
	// secretKey is the secret that they all share, unless the conf has one. The tenant may replace it.
	secretKey = "secret"
	// saltKey goes into the revision, so that whoever reads that cannot try guesses of the conf against it.
	saltKey = "salt"
)

const keyAuthSecret = "spark.authenticate.secret"

// secretData returns the contents of the Secret. It makes only the random values that the stored one, or nil, lacks.
func secretData(own spark.Conf, url string, stored *corev1.Secret) map[string][]byte {
	kept := func(key string) string {
		if stored == nil {
			return ""
		}
		// Spark trims a value, and a secret that came from a file ends in a newline.
		return strings.TrimSpace(string(stored.Data[key]))
	}
	// The conf's own secret is not kept here, so that removing it from the conf ends it.
	secret := cmp.Or(kept(secretKey), rand.Text())

	driver := maps.Clone(own)
	for key, value := range map[string]string{
		"spark.master":       url,
		"spark.authenticate": "true",
		// These three ask for no secret.
		"spark.master.rest.enabled":               "false",
		"spark.ui.killEnabled":                    "false",
		"spark.master.ui.decommission.allow.mode": "DENY",
		// The master's address changes when it moves.
		"spark.worker.preferConfiguredMasterAddress": "true",
	} {
		if strings.TrimSpace(driver[key]) == "" {
			driver[key] = value
		}
	}
	// With a secret, even an unused one, the master refuses to open the REST port.
	authenticates := !strings.EqualFold(strings.TrimSpace(driver["spark.authenticate"]), "false")
	if authenticates && strings.TrimSpace(driver[keyAuthSecret]) == "" {
		driver[keyAuthSecret] = secret
	}

	// Their pages and logs would show each value that Spark does not take for a password.
	daemon := maps.Clone(driver)
	daemon["spark.redaction.regex"] = "."

	return map[string][]byte{
		driverFile: []byte(driver.Properties()),
		daemonFile: []byte(daemon.Properties()),
		secretKey:  []byte(secret),
		saltKey:    []byte(cmp.Or(kept(saltKey), rand.Text())),
	}
}

// revisionOf changes whenever the Secret's files do.
func revisionOf(secret *corev1.Secret) string {
	return digest.Of(string(secret.Data[saltKey]), string(secret.Data[driverFile]), string(secret.Data[daemonFile]))
}
