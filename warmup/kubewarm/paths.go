package kubewarm

// The paths of a request come from a Node's record, which that Node's kubelet can
// write. Nothing reaches a pod or a volume before it has the form of a cache's.

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/paddock/paddock/warmup"
)

// maxRoot is far beyond any real root, and keeps a cache's path within the kernel's limit.
const maxRoot = 1024

const (
	// A label value has no slash or space, and does not start with a dot or a dash.
	labelValue = `[A-Za-z0-9][-A-Za-z0-9_.]{0,62}`
	version    = `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/[a-z0-9][-a-z0-9]{0,45}-[0-9a-f]{8,16}`
)

var (
	tenantPath = regexp.MustCompile(`^` + labelValue + `$`)
	cachePath  = regexp.MustCompile(`^` + labelValue + `/` + labelValue + `$`)
	// versionPath is all that may be deleted under another root than the program's own.
	versionPath   = regexp.MustCompile(`^` + version + `$`)
	withinVersion = regexp.MustCompile(`/` + version + `(/|$)`)
)

func checkCachePath(p string) error {
	if !cachePath.MatchString(p) {
		return fmt.Errorf("cache path %.200q is not a UID, a slash and a name", p)
	}
	return nil
}

func checkTenantOrCachePath(p string) error {
	if tenantPath.MatchString(p) {
		return nil
	}
	return checkCachePath(p)
}

func (o Options) checkPaths(r warmup.Request) error {
	paths := slices.Clone(r.Spare)
	for _, dir := range r.Dirs {
		paths = append(paths, dir.Path)
		if !dir.Scratch {
			paths = append(paths, dir.Link)
		}
	}
	for _, dir := range r.Show {
		paths = append(paths, dir.Path, dir.Link)
	}
	for _, p := range paths {
		if err := checkCachePath(p); err != nil {
			return err
		}
	}
	for _, p := range r.Keep {
		if err := checkTenantOrCachePath(p); err != nil {
			return err
		}
	}
	for _, at := range r.Purge {
		if err := o.checkLocation(at); err != nil {
			return err
		}
	}
	return nil
}

// checkLocation makes sure that the way to a location has no link of a tenant's, who can make them only inside a cache.
func (o Options) checkLocation(at warmup.Location) error {
	switch root := at.Root; {
	case root == o.CacheRoot:
		return checkTenantOrCachePath(at.Path)
	case !versionPath.MatchString(at.Path):
		return fmt.Errorf("cache path %.200q is not a namespace's UID, a slash, and a name that ends in a hash", at.Path)
	case !path.IsAbs(root) || path.Clean(root) != root || root == "/" || len(root) > maxRoot || strings.ContainsFunc(root, unicode.IsControl):
		return fmt.Errorf("cache root %.200q is not a plain absolute path other than /", root)
	case o.isInCache(root):
		return fmt.Errorf("cache root %.200q lies inside a cache", root)
	}
	return nil
}

// isInCache knows the caches under this root by their depth, and those under any other by their form.
func (o Options) isInCache(dir string) bool {
	below, under := strings.CutPrefix(dir, o.CacheRoot+"/")
	return under && strings.Contains(below, "/") || withinVersion.MatchString(dir)
}
