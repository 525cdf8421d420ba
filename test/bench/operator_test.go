//go:build e2e

package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/test/labtest"
)

const (
	profileAddress = "127.0.0.1:6060"
	// clockTick is the unit of CPU time in /proc.
	clockTick = 10 * time.Millisecond
)

// withOperator runs fn beside an operator that has filled its cache. None runs
// at other times, so that its watches do not slow the floor.
func (b *bench) withOperator(fn func(), flags ...string) {
	if *profiles != "" {
		flags = append(flags, "--pprof-bind-address", profileAddress)
	}
	b.operator = labtest.StartOperator(b.t, flags...)
	probe := b.name()
	b.up(probe, fenceOnly(0))
	b.down(probe)
	fn()
	b.operator.Stop(b.t)
	b.operator = nil
}

// measure times fn once the lab is quiet.
func (b *bench) measure(fn func()) sample {
	b.settle()
	if *profiles != "" && b.operator != nil {
		defer b.profile()()
	}
	return b.time(fn)
}

func (b *bench) time(fn func()) sample {
	audit, others := labtest.StartAudit(b.t, labtest.OperatorUser), labtest.StartAudit(b.t, "admin")
	before, began := b.cpuByProgram(), time.Now()
	fn()
	ended := time.Now()
	s := sample{took: ended.Sub(began), cpu: b.cpuByProgram()}
	for program := range s.cpu {
		s.cpu[program] -= before[program]
	}
	later := func(r labtest.Request) bool { return r.Time.After(ended) }
	s.requests, s.others = slices.DeleteFunc(audit.Requests(b.t), later), slices.DeleteFunc(others.Requests(b.t), later)
	return s
}

// settle waits until the API server has answered next to nothing for a while.
func (b *bench) settle() { b.settleWithin(labtest.Patience) }

func (b *bench) settleWithin(patience time.Duration) {
	const period, fewLines = 500 * time.Millisecond, 4 << 10
	last := int64(-fewLines)
	for range patience / period {
		info, err := os.Stat(filepath.Join(labtest.Dir(), "log", "audit.jsonl"))
		require.NoError(b.t, err)
		if info.Size()-last < fewLines {
			return
		}
		last = info.Size()
		time.Sleep(period)
	}
	b.t.Fatal("the lab does not come to rest")
}

func (b *bench) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(b.t, err)
	return n
}

// cpuByProgram returns the CPU time of each program that runs in the lab.
func (b *bench) cpuByProgram() cpuTimes {
	const user, system = 11, 12 // counted from after the program's name
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(b.t, err)
	times := cpuTimes{}
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil {
			_, rest, _ := strings.Cut(string(text), "(")
			name, rest, _ := strings.Cut(rest, ") ")
			fields := strings.Fields(rest)
			times[name] += time.Duration(b.number(fields[user])+b.number(fields[system])) * clockTick
		}
	}
	return times
}

// operatorPeak returns the most memory, in MiB, that the operator has had resident.
func (b *bench) operatorPeak() int { return b.peakOf(b.operator.PID()) }

// peakOf returns zero for a process that has ended.
func (b *bench) peakOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, found := strings.Cut(string(status), "VmHWM:")
	if !found {
		return 0
	}
	return b.number(strings.Fields(rest)[0]) >> 10
}

// profile saves one CPU profile after another until stop is called, since the
// length of each is fixed in advance. "go tool pprof" merges them.
func (b *bench) profile() (stop func()) {
	require.NoError(b.t, os.MkdirAll(*profiles, 0o755))
	ctx, cancel := context.WithCancel(b.t.Context())
	done, prefix := make(chan error, 1), filepath.Join(*profiles, b.name())
	go func() {
		var err error
		for i := 0; err == nil && ctx.Err() == nil; i++ {
			err = download(b.t.Context(), "http://"+profileAddress+"/debug/pprof/profile?seconds=3", fmt.Sprintf("%s-%d.pprof", prefix, i))
		}
		done <- err
	}()
	return func() {
		cancel()
		require.NoError(b.t, <-done)
	}
}

func download(ctx context.Context, url, path string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, data)
	}
	return os.WriteFile(path, data, 0o644)
}
