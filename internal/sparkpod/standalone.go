package sparkpod

import (
	"net"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock/internal/digest"
)

// MasterPort is where a standalone master takes workers and applications.
const MasterPort = 7077

// StandaloneName starts the name of each object of a cluster's standalone Spark. It leaves
// room for a role, and for what a StatefulSet appends to that.
func StandaloneName(cluster string) string {
	if len(cluster) > 36 || len(validation.IsDNS1035Label(cluster)) > 0 {
		cluster = "vc-" + digest.Of(cluster)
	}
	return cluster + "-spark"
}

// MasterURL returns the address of a cluster's standalone master.
func MasterURL(cluster, namespace string) string {
	return "spark://" + net.JoinHostPort(masterHost(cluster, namespace), strconv.Itoa(MasterPort))
}

// IsMasterURL reports whether a URL leads from the namespace to that master, by any of its Service's names.
func IsMasterURL(url, cluster, namespace string) bool {
	address, isStandalone := strings.CutPrefix(url, "spark://")
	host, port, err := net.SplitHostPort(address)
	if !isStandalone || err != nil || port != strconv.Itoa(MasterPort) {
		return false
	}
	given, own := strings.ToLower(host)+".", masterHost(cluster, namespace)+"."
	isShortForm, hasDomain := strings.HasPrefix(own, given), strings.HasPrefix(given, own)
	return isShortForm || hasDomain
}

func masterHost(cluster, namespace string) string {
	return StandaloneName(cluster) + "-master." + namespace + ".svc"
}
