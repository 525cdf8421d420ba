//go:build e2e

package spark_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/test/labtest"
)

const (
	user     = "reader"
	password = "hunter2"
	realm    = "maven"
)

// repository is a Maven repository, open under /public/ and behind a password
// under /private/. Each jar has the resource NAME.txt, which reads "NAME VERSION",
// and the Python module NAME, whose TEXT is the same.
//
//	app:1.0 -> dep:[1.0,2.0), which is 1.5; unpublished:1.0, which is missing
//	extra:1.0
//	loose:1.0, for jobs that name its URL
type repository struct {
	address  string
	files    map[string][]byte
	requests atomic.Int64
	held     sync.RWMutex
	// damaged cuts the jar of dep in half, and alters a byte in that of app.
	damaged atomic.Bool
	// revoked refuses the right password too.
	revoked atomic.Bool
}

// serveRepository pads the jar of dep with this many bytes that do not compress.
func serveRepository(t testing.TB, padding int64) *repository {
	t.Helper()
	r := &repository{files: map[string][]byte{}}
	r.publish(t, "app", "1.0", 0, dependency("dep", "[1.0,2.0)")+dependency("unpublished", "1.0"))
	r.publish(t, "dep", "1.5", padding, "")
	r.publish(t, "extra", "1.0", 0, "")
	r.publish(t, "loose", "1.0", 0, "")

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(labtest.Host(), "0"))
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r}}
	server.Start()
	t.Cleanup(server.Close)
	r.address = listener.Addr().String()
	return r
}

func dependency(name, version string) string {
	return fmt.Sprintf("<dependency><groupId>com.example</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", name, version)
}

func (r *repository) publish(t testing.TB, name, version string, padding int64, dependencies string) {
	var jar bytes.Buffer
	archive := zip.NewWriter(&jar)
	for path, content := range map[string]io.Reader{
		name + ".txt": strings.NewReader(name + " " + version),
		name + ".py":  strings.NewReader(fmt.Sprintf("TEXT = '%s %s'", name, version)),
		"padding":     io.LimitReader(rand.NewChaCha8([32]byte{}), padding),
	} {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: path, Method: zip.Store})
		require.NoError(t, err)
		_, err = io.Copy(w, content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())

	dir := "com/example/" + name + "/"
	base := dir + version + "/" + name + "-" + version
	r.files[base+".jar"] = jar.Bytes()
	r.files[base+".pom"] = fmt.Appendf(nil, "<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId>"+
		"<artifactId>%s</artifactId><version>%s</version><dependencies>%s</dependencies></project>", name, version, dependencies)
	r.files[dir+"maven-metadata.xml"] = fmt.Appendf(nil, "<metadata><versioning><versions><version>%s</version></versions></versioning></metadata>", version)
}

func (r *repository) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.requests.Add(1)
	r.held.RLock()
	defer r.held.RUnlock()
	area, path, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/"), "/")
	if u, p, _ := req.BasicAuth(); area != "public" && (u != user || p != password || r.revoked.Load()) {
		w.Header().Set("WWW-Authenticate", `Basic realm="`+realm+`"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	content, ok := r.files[path]
	if !ok {
		http.NotFound(w, req)
		return
	}
	if r.damaged.Load() && strings.HasSuffix(path, "/dep-1.5.jar") {
		content = content[:len(content)/2]
	}
	if r.damaged.Load() && strings.HasSuffix(path, "/app-1.0.jar") {
		content = bytes.Replace(content, []byte("app 1.0"), []byte("app 9.0"), 1)
	}
	http.ServeContent(w, req, path, time.Time{}, bytes.NewReader(content))
}

// hold leaves requests unanswered until release is called. Its function
// waitForRequest returns once there is one.
func (r *repository) hold(t testing.TB) (waitForRequest, release func()) {
	r.held.Lock()
	before := r.requests.Load()
	release = sync.OnceFunc(r.held.Unlock)
	t.Cleanup(release)
	return func() {
		t.Helper()
		labtest.Eventually(t, "a warm-up asks the repository", func() error {
			if r.requests.Load() == before {
				return io.ErrNoProgress
			}
			return nil
		})
	}, release
}

func (r *repository) publicURL() string { return "http://" + r.address + "/public/" }

// ivySettings logs in to the private area. The password is in the URL too, where Ivy would print it.
func (r *repository) ivySettings() string {
	return fmt.Sprintf(`<ivysettings>
  <settings defaultResolver="company"/>
  <credentials host="%[1]s" realm="%[2]s" username="%[3]s" passwd="%[4]s"/>
  <resolvers><ibiblio name="company" m2compatible="true" root="http://%[3]s:%[4]s@%[5]s/private/"/></resolvers>
</ivysettings>`, labtest.Host(), realm, user, password, r.address)
}
