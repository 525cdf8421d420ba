package ivy_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/warmup"
)

func Example() {
	w, faults := ivy.Warmup(ivy.Spec{Image: "registry.example.com/spark:4.1.2", Packages: []string{"com.example:lib:1.0"}})
	if len(faults) > 0 {
		panic(faults)
	}
	// With w among a cluster's warm-ups, its status has this placement.
	placement := paddock.Placement{Caches: []paddock.Cache{{Name: w.Name, ClaimName: "etl-ivy", MountPath: w.MountPath}}}

	cache, _ := ivy.Find(placement)
	fmt.Println(cache.Holds([]string{"com.example:lib:1.0"}, nil), cache.Holds([]string{"com.example:lib:2.0"}, nil))
	// Output: true false
}

func valid() ivy.Spec {
	return ivy.Spec{Image: "spark:4.1.2", Packages: []string{"com.example:lib:1.0"}}
}

func build(t *testing.T, edit func(*ivy.Spec)) warmup.Spec {
	t.Helper()
	s := valid()
	edit(&s)
	w, faults := ivy.Warmup(s)
	require.Empty(t, faults)
	return w
}

func TestTheCacheLayoutNeverChanges(t *testing.T) {
	const key = "4272a37648515bdc-5d10152ec74a18a2"
	w := build(t, func(*ivy.Spec) {})
	assert.Equal(t, "/var/cache/paddock-ivy/"+key, w.MountPath)

	cache, ok := ivy.Find(paddock.Placement{Caches: []paddock.Cache{{MountPath: "/models"}, {MountPath: "/var/cache/paddock-ivy/" + key}}})
	require.True(t, ok)
	dir := "/var/cache/paddock-ivy/" + key + "/" + key
	assert.Equal(t, []string{dir + "/offline.xml", dir + "/fallback.xml", dir + "/jars/*"},
		[]string{cache.OfflineSettings(), cache.FallbackSettings(), cache.ClassPath()})
}

// The engine hashes a warm-up's JSON form, but for its fill. These are the hashes of released clusters.
func TestAnUpgradeWarmsNoNodeAgain(t *testing.T) {
	inputs := func(w warmup.Spec) string {
		w.Fill = ""
		return digest.JSON(w)
	}
	assert.Equal(t, "17b234ed11633e8f", inputs(build(t, func(*ivy.Spec) {})))
	assert.Equal(t, "e6b28f77b99799ee", inputs(build(t, func(s *ivy.Spec) {
		s.Excludes, s.Repositories = []string{"com.example:*"}, []string{"https://maven.example.com"}
		s.SettingsFile, s.Files = "/etc/ivy/settings.xml", []warmup.Files{{Secret: "ivy", MountPath: "/etc/ivy"}}
		s.Env, s.RunAsUser = []corev1.EnvVar{{Name: "PROXY", Value: "proxy.example.com"}}, 1001
	})))
}

func TestAUsersOwnWarmupIsNotTakenForTheCache(t *testing.T) {
	_, ok := ivy.Find(paddock.Placement{Caches: []paddock.Cache{{Name: "ivy", MountPath: "/cache"}}})
	assert.False(t, ok)
}

func TestEachInputGetsItsOwnDirectory(t *testing.T) {
	seen := map[string]string{}
	for name, edit := range map[string]func(*ivy.Spec){
		"none":         func(*ivy.Spec) {},
		"image":        func(s *ivy.Spec) { s.Image = "spark:3.5.7" },
		"packages":     func(s *ivy.Spec) { s.Packages = append(s.Packages, "com.example:more:1") },
		"excludes":     func(s *ivy.Spec) { s.Excludes = []string{"com.example:*"} },
		"repositories": func(s *ivy.Spec) { s.Repositories = []string{"https://maven.example.com"} },
		"settings":     func(s *ivy.Spec) { s.SettingsFile = "/etc/ivy/settings.xml" },
	} {
		path := build(t, edit).MountPath
		assert.Empty(t, seen[path], "shares a directory with %s", name)
		seen[path] = name
	}
}

func TestCredentialsNeverReachThePod(t *testing.T) {
	plain := build(t, func(s *ivy.Spec) { s.Repositories = []string{"https://maven.example.com/feed@Local/v1"} })
	for _, userinfo := range []string{"me:hunter2", "hunter2", "me@example.com:hunter2", "me:hunter%2F2"} {
		assert.Equal(t, plain, build(t, func(s *ivy.Spec) {
			s.Repositories = []string{"https://" + userinfo + "@maven.example.com/feed@Local/v1"}
		}))
	}
	assert.Contains(t, plain.Command, "https://maven.example.com/feed@Local/v1")
}

func TestEveryFormOfCoordinateIsAccepted(t *testing.T) {
	for _, p := range []string{"a.b:c-d_2.13:1.0.0-RC1", "a/b:1", "a:b:1.+", "a:b:latest.release", "a:b:1.0-SNAPSHOT", "a:b:1+build.5"} {
		assert.Contains(t, build(t, func(s *ivy.Spec) { s.Packages = []string{p} }).Command, p)
	}
}

func TestBadInputIsRefusedByField(t *testing.T) {
	check := func(field string, edit func(*ivy.Spec)) {
		t.Helper()
		s := valid()
		edit(&s)
		_, faults := ivy.Warmup(s)
		if assert.Len(t, faults, 1, "%+v", s) {
			assert.Equal(t, field, faults[0].Field)
			assert.NotContains(t, faults[0].Error(), "hunter")
		}
	}
	for _, p := range []string{"", "a:b", "a:b:", "a::1", "a:b:1:jar", "a:b:1,c:d:2", "a:b:1\n", `"a:b:1"`, "a:b:$(id)", "--help:b:1", "..:b:1", "a:b:[1.0"} {
		check("packages[0]", func(s *ivy.Spec) { s.Packages = []string{p} })
	}
	for _, e := range []string{"a", "a:b:1", "a: b"} {
		check("excludes[0]", func(s *ivy.Spec) { s.Excludes = []string{e} })
	}
	for _, r := range []string{"maven.example.com", "me:hunter2@maven.example.com", "https://me:hunter/2@maven.example.com", "https://maven.example.com?token=hunter2"} {
		check("repositories[0]", func(s *ivy.Spec) { s.Repositories = []string{r} })
	}
	for _, f := range []string{"ivy.xml", "https://me:hunter2@example.com/ivy.xml", "/my files/ivy.xml"} {
		check("settingsFile", func(s *ivy.Spec) { s.SettingsFile = f })
	}
	check("image", func(s *ivy.Spec) { s.Image = "" })
	check("packages", func(s *ivy.Spec) { s.Packages = nil })
	check("runAsUser", func(s *ivy.Spec) { s.RunAsUser = -1 })
}
