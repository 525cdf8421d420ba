// Package slurm runs checks as Slurm jobs, for pools whose nodes are Slurm workers.
//
// A [Checker] submits one job for each run, on a node or on a group, through
// slurmrestd, and drains a quarantined node in Slurm too. Give it to the engine under the name
// [check.BackendSlurm]. It finds the API version by itself: v0.0.38, or v0.0.41
// to v0.0.44.
//
// A job's name and comment say which run it is, so a new process goes on where
// the last one stopped. Only jobs of the checker's own Slurm user count.
//
// A job passes if it, or every task of its array, ends COMPLETED, and fails if any ends FAILED. It is inconclusive if
// Slurm could not launch it, which shows as a signal from 32 up or the reason JobLaunchFailure; if it is cancelled,
// pre-empted, or out of time or memory; if it runs on another node or is purged before it is read; and if the worker or
// Slurm is down. Redirects and proxy variables are not followed.
//
// A drain's reason lists the checks that hold the worker, and the last to let go undrains it. An edited reason is
// somebody else's, but text after " : " is no edit, since Slurm adds its own notes so.
package slurm

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/utils/keymutex"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/slurm/internal/rest"
)

// NodeLabel gives a Node's name in Slurm. Without it the names are the same.
const NodeLabel = "paddock.dev/slurm-node"

// Options say how to reach Slurm. URL and TokenFile are required.
type Options struct {
	// URL is slurmrestd's: "http://HOST:PORT", "https://HOST:PORT" or "unix:///PATH".
	URL string
	// TokenFile holds a JWT, bare or as "scontrol token" prints it. It is read for each operation.
	TokenFile string
	// User runs the jobs. The default is the user that the token names.
	User string
	// TLS replaces the defaults for an https URL.
	TLS *tls.Config
	// Timeout bounds each operation. The default is 10 seconds.
	Timeout time.Duration
	// PollInterval is how often unfinished jobs are looked at. The default is 5 seconds.
	PollInterval time.Duration
	// MaxReplyBytes bounds a reply. The largest lists all jobs of all users. The default is 64 MiB.
	MaxReplyBytes int64
	// Scontrol is the program that drains where the API cannot, which is in
	// v0.0.38. It inherits the environment. The default is "scontrol" in PATH.
	Scontrol string
}

// Checker runs checks on one Slurm cluster.
type Checker struct {
	client   *rest.Client
	interval time.Duration
	ledger   *ledger
	// Slurm has no conditional writes, so changes to one node's reason take turns.
	nodes keymutex.KeyMutex
}

var (
	_ check.GroupChecker = (*Checker)(nil)
	_ check.Drainer      = (*Checker)(nil)
	_ paddock.Poller     = (*Checker)(nil)
)

// New checks the options and the token file. Slurm need not be up.
func New(opts Options) (*Checker, error) {
	if opts.TokenFile == "" {
		return nil, errors.New("slurm: a token file is required")
	}
	if opts.Timeout < 0 || opts.PollInterval < 0 || opts.MaxReplyBytes < 0 {
		return nil, errors.New("slurm: Timeout, PollInterval and MaxReplyBytes must not be negative")
	}
	timeout, interval := cmp.Or(opts.Timeout, 10*time.Second), cmp.Or(opts.PollInterval, 5*time.Second)
	client, err := rest.New(rest.Config{
		URL: opts.URL, TokenFile: opts.TokenFile, User: opts.User, TLS: opts.TLS, Timeout: timeout,
		MaxReplyBytes: cmp.Or(opts.MaxReplyBytes, 64<<20), Scontrol: cmp.Or(opts.Scontrol, "scontrol"),
	})
	if err != nil {
		return nil, fmt.Errorf("slurm: %w", err)
	}
	return &Checker{
		client:   client,
		interval: interval,
		ledger:   &ledger{client: client, now: time.Now, maxAge: interval / 2, patience: 3 * timeout},
		nodes:    keymutex.NewHashed(64),
	}, nil
}

// PollInterval implements [paddock.Poller].
func (c *Checker) PollInterval() time.Duration { return c.interval }

// Job is one of Slurm's records: a plain job, one task of an array, or all of
// an array's tasks that have not started.
type Job struct {
	// ID is the record's own. One task of an array has the array's.
	ID int64
	// Task is the index in an array, or -1 for a record that has none.
	Task int
	Name string
	// State is Slurm's word, such as PENDING, RUNNING, COMPLETED or FAILED. It is never empty.
	State string
	// Nodes are where it runs or ran, one name each.
	Nodes []string
	// ExitCode and Signal say how it ended. They are also 0 for a job that
	// waits or runs, so decide by State.
	ExitCode, Signal int
	Submitted        time.Time
}

// Jobs returns all records for a job ID, whoever submitted it, in the order of
// their tasks. If Slurm does not know the ID, or no longer, the error is [paddock.ErrGone].
func (c *Checker) Jobs(ctx context.Context, id int64) ([]Job, error) {
	if id <= 0 {
		return nil, fmt.Errorf("%d is no Slurm job ID; they start at 1", id)
	}
	records, err := c.client.Jobs(ctx, id)
	if rest.Is(err, rest.ReasonUnknownJob) {
		return nil, fmt.Errorf("read Slurm job %d: %w", id, paddock.ErrGone)
	}
	var jobs []Job
	for _, r := range records {
		jobs = append(jobs, Job{
			ID: r.ID, Task: r.Task, Name: r.Name, State: r.State, Nodes: r.Nodes,
			ExitCode: r.ExitCode, Signal: r.Signal, Submitted: r.Submit,
		})
	}
	return jobs, err
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// workerName refuses a name that Slurm would take for several nodes.
func workerName(node paddock.NodeRef, labels map[string]string) (string, error) {
	name := cmp.Or(labels[NodeLabel], node.Name)
	if !plainName.MatchString(name) || strings.EqualFold(name, "ALL") {
		return "", refuse(rest.ReasonUnknownNode, "%q is not the name of one Slurm node; set label %s on node %q", name, NodeLabel, node)
	}
	return name, nil
}

// worker reads a node, and adds the remedy if Slurm does not know it.
func (c *Checker) worker(ctx context.Context, name string, node paddock.NodeRef) (rest.Node, error) {
	worker, err := c.client.Node(ctx, name)
	if rest.Is(err, rest.ReasonUnknownNode) {
		return worker, refuse(rest.ReasonUnknownNode, "Slurm has no node %q; set label %s on node %q", name, NodeLabel, node)
	}
	return worker, definite(err)
}

func refuse(reason, format string, args ...any) error {
	return &paddock.RefusedError{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// definite turns a failure that changed nothing into a refusal.
func definite(err error) error {
	var failure *rest.Error
	if errors.As(err, &failure) && !failure.MayHaveHappened {
		return refuse(failure.Reason, "%s", failure.Message)
	}
	return err
}
