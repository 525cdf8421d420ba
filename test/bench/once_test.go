//go:build e2e

package bench

// This file has the rows in which nodes copy a cache from each other.

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/paddock/paddock/internal/agent"
	"github.com/paddock/paddock/test/labtest"
)

const (
	onceNodes = 8
	// originRate is what the origin sends to all nodes together, in bytes: 80 Mbit/s. peerRate is what each node can receive.
	originRate = 80e6 / 8
	peerRate   = "400mbit"
	smallFiles = 50_000
)

// pacedReader gives random bytes, at a rate that all its readers share.
type pacedReader struct{ *rate.Limiter }

func (r pacedReader) Read(p []byte) (int, error) {
	p = p[:min(len(p), r.Burst())]
	if err := r.WaitN(context.Background(), len(p)); err != nil {
		return 0, err
	}
	return rand.Read(p)
}

func (b *bench) once() {
	origin, sent := b.serveModel(pacedReader{rate.NewLimiter(originRate, 256<<10)})
	unthrottled, _ := b.serveModel(rand.Reader)
	for i := range onceNodes + 1 {
		labtest.ThrottleLink(b.t, fmt.Sprintf("node-%d", i+1), peerRate)
	}
	// The floor is one bare download and one bare copy, with no pod.
	transfer := func(from string) time.Duration {
		return b.time(func() { labtest.Run(b.t, "ip", "netns", "exec", "node-1", "curl", "-fsSo", os.DevNull, from) }).took
	}
	download, oneCopy := transfer(origin), transfer(unthrottled)
	spec := func(fill string, nodes int) string {
		return fmt.Sprintf(`{nodes: {count: %d, selector: %s}, warmups: [{name: model, fill: %s, image: %q,
  command: [wget, -qO, /model/weights, %q], mountPath: /model, runAsUser: 1000}]}`, nodes, onReal, fill, labtest.Busybox(), origin)
	}
	downloads := func() string { return fmt.Sprintf("%.2f downloads", float64(sent.Swap(0))/float64(*imageMB<<20)) }
	life := func(fill string, nodes int) sample {
		name := b.name()
		defer b.down(name)
		return b.measure(func() { b.up(name, spec(fill, nodes)) })
	}
	b.withOperator(func() {
		life("Once", onceNodes+1) // The nodes pull their images.
		alone := life("EachNode", 1)
		var got, grown samples
		var first, ninth []string
		for range *rounds {
			name := b.name()
			sent.Store(0)
			got = append(got, b.measure(func() { b.up(name, spec("Once", onceNodes)) }))
			first = append(first, downloads())
			grown = append(grown, b.measure(func() { b.up(name, spec("Once", onceNodes+1)) }))
			ninth = append(ninth, downloads())
			b.down(name)
		}
		work := fmt.Sprintf("%d nodes fill %d MB once", onceNodes, *imageMB)
		b.compare(work, got, "a bare download and copy", samples{{took: download + oneCopy}}, "1.25")
		b.compare(work, got, "a 1-node cluster and a bare copy", samples{{took: alone.took + oneCopy}}, "")
		b.report("what that cost the origin", strings.Join(first, ", "), "", "", "1")
		b.compare("a ninth node", grown, "a bare copy", samples{{took: oneCopy}}, "")
		b.report("what that cost the origin", strings.Join(ninth, ", "), "", "", "0")
		b.compare(work, got, "EachNode", samples{life("EachNode", onceNodes)}, "0.25")
	}, "--agent-image", labtest.AgentImage(b.t))
}

// writeFiles makes a tree like a Python environment's: files of up to 8 KiB, fifty to a directory.
func (b *bench) writeFiles(count int) string {
	root, data := b.t.TempDir(), make([]byte, 8<<10)
	_, _ = rand.Read(data)
	for i := range count {
		dir := filepath.Join(root, fmt.Sprint("package", i/2500), fmt.Sprint("module", i/50))
		if i%50 == 0 {
			require.NoError(b.t, os.MkdirAll(dir, 0o755))
		}
		require.NoError(b.t, os.WriteFile(filepath.Join(dir, fmt.Sprint("file", i)), data[:i*37%len(data)], 0o644))
	}
	return root
}

// copyByAgents returns the most memory, in MiB, that either had resident.
func (b *bench) copyByAgents(from, to string) (peak int) {
	address, key := net.JoinHostPort("127.0.0.1", agent.Port), agent.KeyVariable+"="+rand.Text()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(b.t.Context(), labtest.Binary("agent"), args...)
		cmd.Env, cmd.Stderr = []string{key}, os.Stderr
		return cmd
	}
	server, copier := command("serve", "--dir", from, "--listen", address), command("copy", "--dir", to, "--from", address, "--listen", "127.0.0.1:0")
	require.NoError(b.t, server.Start())
	defer server.Wait()         //nolint:errcheck // It is killed.
	defer server.Process.Kill() //nolint:errcheck // The copy says whether it ran.
	require.NoError(b.t, copier.Start())
	done := make(chan error)
	go func() { done <- copier.Wait() }()
	// What the kernel reports of a child that has ended includes the memory of its parent.
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-tick:
			peak = max(peak, b.peakOf(copier.Process.Pid))
		case err := <-done:
			require.NoError(b.t, err)
			return max(peak, b.peakOf(server.Process.Pid))
		}
	}
}

func (b *bench) files() {
	from := b.writeFiles(smallFiles)
	timeCopy := func(copyTo func(dir string)) sample {
		to := b.t.TempDir()
		labtest.Run(b.t, "sync", "-f", to)
		return b.time(func() { copyTo(to) })
	}
	var got, floor samples
	for range *rounds {
		floor = append(floor, timeCopy(func(to string) { labtest.Run(b.t, "sh", "-c", `tar -C "$0" -c . | tar -C "$1" -x`, from, to) }))
		got = append(got, timeCopy(func(to string) { b.copyByAgents(from, to) }))
	}
	b.compare(fmt.Sprintf("a copy of %d small files", smallFiles), got, "tar through a pipe", floor, "1.5")
	peak := b.copyByAgents(b.writeFiles(10*smallFiles), b.t.TempDir())
	b.report("the agent's peak memory, with ten times as many", fmt.Sprint(peak, " MiB"), "", "", "64 MiB")
}
