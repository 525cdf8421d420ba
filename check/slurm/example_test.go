package slurm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/slurm"
	"github.com/paddock/paddock/lifecycle"
)

func Example() {
	checker, err := slurm.New(slurm.Options{URL: "https://slurm.example.com:6820", TokenFile: "/etc/slurm-token/token"})
	if err != nil {
		log.Fatal(err)
	}
	backends := lifecycle.Backends{Checkers: map[string]check.Checker{check.BackendSlurm: checker}}
	options := lifecycle.Options{Manager: "platform", Checks: check.Fixed{{Name: "gpu", Spec: check.Spec{
		Slurm:     &check.Slurm{Script: "#!/bin/sh\nnvidia-smi"},
		Required:  true,
		Reactions: check.Reactions{Quarantine: true},
	}}}}
	_, _ = backends, options // With the other backends added, these make an engine.
}

func ExampleChecker_Jobs() {
	checker, err := slurm.New(slurm.Options{URL: "unix:///run/slurmrestd.socket", TokenFile: "/etc/slurm-token/token"})
	if err != nil {
		log.Fatal(err)
	}
	jobs, err := checker.Jobs(context.Background(), 42)
	if err != nil {
		log.Fatal(err)
	}
	for _, job := range jobs {
		fmt.Println(job.Task, job.State, job.Nodes, job.ExitCode)
	}
}
