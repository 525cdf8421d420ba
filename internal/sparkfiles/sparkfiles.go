// Package sparkfiles builds the warm-up that downloads the URLs among a Spark job's Python files
// and archives, and tells a placed job where they are. It needs only what every Spark image has.
package sparkfiles

import (
	_ "embed" // for the program
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/warmup"
)

// Name is the warm-up's.
const Name = "spark-files"

// Root is where such caches are mounted. The mount path ends in a hash of the URLs, which is how a placement tells what is warm.
const Root = "/var/cache/paddock-files/"

var (
	//go:embed Fetch.java
	fetch string

	// A URL with a login or a query is left to Spark, since a warm-up's command is no place for a
	// credential. So is one whose file's name Spark might read differently in a file: URL.
	plainURL = regexp.MustCompile(`^https?://[^/@?#\s]+/([^?#\s]*/)?\w[-\w.+]*$`)
)

const launcher = `umask 022; exec "${SPARK_HOME:-/opt/spark}/bin/spark-class" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
	org.codehaus.janino.SimpleCompiler /dev/stdin Fetch "${@:2}" <<<"$1"`

// Set is the downloads of a job.
type Set struct{ urls []string }

// Among returns those among the entries of Spark's lists, where an archive's may end in #NAME.
func Among(entries []string) Set {
	var urls []string
	for _, entry := range entries {
		if url, _, _ := strings.Cut(entry, "#"); plainURL.MatchString(url) {
			urls = append(urls, url)
		}
	}
	slices.Sort(urls)
	return Set{slices.Compact(urls)}
}

// Empty reports whether there is nothing to download.
func (s Set) Empty() bool { return len(s.urls) == 0 }

func (s Set) mountPath() string { return Root + digest.Of(s.urls...) }

func (s Set) pathOf(url string) string {
	return path.Join(s.mountPath(), digest.Of(url), path.Base(url))
}

// Warmup returns one that still needs an image, and whatever else concerns its pod.
func (s Set) Warmup() warmup.Spec {
	w := warmup.Spec{Name: Name, MountPath: s.mountPath(), Fill: warmup.Auto, Command: []string{"bash", "-c", launcher, Name, fetch}}
	for _, url := range s.urls {
		w.Command = append(w.Command, url, s.pathOf(url))
	}
	return w
}

// In reports whether a placement has the cache of just these downloads.
func (s Set) In(p paddock.Placement) bool {
	return slices.ContainsFunc(p.Caches, func(c paddock.Cache) bool { return c.MountPath == s.mountPath() })
}

// Local returns an entry as a pod that mounts the cache names it, and whether it is one of the set.
func (s Set) Local(entry string) (string, bool) {
	url, _, _ := strings.Cut(entry, "#")
	if !slices.Contains(s.urls, url) {
		return entry, false
	}
	return "file://" + s.pathOf(url) + entry[len(url):], true
}
