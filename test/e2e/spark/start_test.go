//go:build e2e

package spark_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// BenchmarkJobStart times a job of one task, from the creation of its submitter to
// the success of its driver, on one node behind a slow link. A node is cold only
// once, so it needs -benchtime 1x and a lab that has run nothing else.
func BenchmarkJobStart(b *testing.B) {
	const (
		rate        = "100mbit"
		packageSize = 100 << 20
	)
	for _, tc := range []struct{ name, node, settings string }{
		{"cold", "node-1", "skipPrePull: true, skipWarmup: true"},
		{"warm", "node-2", ""},
	} {
		b.Run(tc.name, func(b *testing.B) {
			require.Equal(b, 1, b.N, "pass -benchtime 1x")
			conf, _ := start(b, tc.name)
			conf["spark.kubernetes.driverEnv.DEFAULT_ARTIFACT_REPOSITORY"] = serveRepository(b, packageSize).publicURL()
			labtest.ThrottleLink(b, tc.node, rate)

			began := time.Now()
			apply(b, tc.name, []string{tc.node}, conf, tc.settings)
			status := labtest.WaitPhase(b, tc.name, lifecycle.PhaseReady)
			b.ReportMetric(time.Since(began).Seconds(), "s-to-ready")

			for _, job := range []string{"first", "second"} {
				began = time.Now()
				submitInPod(b, status, conf, job, tc.node)
				waitForDriver(b, tc.name, job)
				b.ReportMetric(time.Since(began).Seconds(), "s-"+job+"-job")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
