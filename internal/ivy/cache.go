package ivy

import (
	"path"
	"regexp"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
)

// The mount path ends in the key, which is how a placement tells what is warm.
const mountRoot = "/var/cache/paddock-ivy"

var mountPath = regexp.MustCompile(`^` + mountRoot + `/([0-9a-f]{16}-[0-9a-f]{16})$`)

// Cache is what a [Warmup] has resolved, as a placed pod sees it. Its files
// exist on a node once the warm-up is done there.
type Cache struct{ key string }

// Find returns the cache that a [Warmup] put in the placement, if there is one.
func Find(p paddock.Placement) (Cache, bool) {
	for _, c := range p.Caches {
		if match := mountPath.FindStringSubmatch(c.MountPath); match != nil {
			return Cache{key: match[1]}, true
		}
	}
	return Cache{}, false
}

// Holds reports whether the cache was resolved for exactly these packages and
// excludes. Order counts, since it decides which descriptors Ivy asks for.
func (c Cache) Holds(packages, excludes []string) bool {
	return strings.HasPrefix(c.key, packagesKey(packages, excludes)+"-")
}

// OfflineSettings is the path of Ivy settings that read the cache and nothing
// else. They are enough for what the cache [Cache.Holds].
func (c Cache) OfflineSettings() string { return path.Join(c.dir(), "offline.xml") }

// FallbackSettings is the path of Ivy settings that read the cache, and ask
// $DEFAULT_ARTIFACT_REPOSITORY, or else Maven Central, for what it lacks.
func (c Cache) FallbackSettings() string { return path.Join(c.dir(), "fallback.xml") }

// ClassPath is a class path entry for all the resolved jars.
func (c Cache) ClassPath() string { return path.Join(c.dir(), "jars", "*") }

func (c Cache) dir() string { return path.Join(mountRoot, c.key, c.key) }

func packagesKey(packages, excludes []string) string {
	return digest.Of(strings.Join(packages, ","), strings.Join(excludes, ","))
}
