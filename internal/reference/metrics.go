package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// catcher is a registry that keeps what is registered, since a real one shows only the metrics that have a value.
type catcher struct {
	prometheus.Registerer
	collectors []prometheus.Collector
}

func (c *catcher) Register(collector prometheus.Collector) error {
	c.collectors = append(c.collectors, collector)
	return nil
}

// metricDescription matches the string of a [prometheus.Desc], which has no other way to be read.
var metricDescription = regexp.MustCompile(`fqName: "(\w+)", help: "(.*)", constLabels: .*, variableLabels: \{(.*?)\}`)

func writeMetrics(p *page) error {
	var registry catcher
	// New makes no request.
	_, err := kubeengine.New(&rest.Config{}, kubeengine.Options{Lifecycle: lifecycle.Options{Manager: "reference"}, Metrics: &registry})
	if err != nil {
		return err
	}
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		for _, collector := range registry.collectors {
			collector.Describe(descriptions)
		}
	}()
	var metrics []string
	for description := range descriptions {
		metrics = append(metrics, description.String())
	}
	slices.Sort(metrics)

	p.paragraph("# Metrics")
	p.paragraph("Each also has the label `manager`, and only the leader's move. Those that end in `_total` are counters, those in `_seconds` histograms, and the others gauges.\n" +
		"[Operating](../operating.md#watch-it) has the alerts.")
	p.table("Metric", "Labels", "Meaning")
	for _, metric := range metrics {
		found := metricDescription.FindStringSubmatch(metric)
		if found == nil {
			return fmt.Errorf("cannot read %s", metric)
		}
		p.row(code(found[1]), code(strings.Split(found[3], ",")...), prose(found[2]))
	}
	return nil
}
