// Command paddockctl brings virtual clusters up and down with nothing installed
// in Kubernetes, runs workloads on them, and looks after the pool. It is built on
// package lifecycle/service. Its help is also docs/reference/paddockctl.md.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
)

// manager is this program's name in the claims that it makes. It never changes.
const manager = "paddockctl"

func main() {
	// What the client libraries log would tear the display. Their errors are returned too.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) (exitCode int) {
	root := &cobra.Command{
		Use:           "paddockctl",
		Short:         "Turn nodes of a shared Kubernetes pool into a virtual cluster",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	s := newSettings(root.PersistentFlags())
	root.AddCommand(
		upCommand(s), releaseCommand(s), placeCommand(s), sparkCommand(s), clustersCommand(s),
		nodesCommand(s), timelineCommand(s), usageCommand(s), quarantineCommand(s), unquarantineCommand(s), purgeCommand(s), doctorCommand(s),
	)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if err == nil {
		return 0
	}
	prefix := "error: "
	for line := range strings.Lines(err.Error()) {
		_, _ = fmt.Fprintln(stderr, prefix+progress.Line(line))
		prefix = "  "
	}
	var exit exitError
	switch {
	case errors.As(err, &exit):
		return exit.status
	case errors.Is(err, errInterrupted):
		return interruptedStatus
	}
	return 1
}

// interruptedStatus is what a shell gives for a program that Ctrl-C has ended.
const interruptedStatus = 130

// exitError is a command's last word: nothing is added to it, and it sets the exit status.
type exitError struct {
	status int
	error
}
