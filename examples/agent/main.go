// The agent copies a version of a cache between nodes. Paddock runs it, in a pod on each of them, for as long as a copy takes.
//
//	paddock-agent serve --dir DIR [--seal FILE [--must-be-sealed]]
//	paddock-agent copy --dir DIR --from HOST:PORT
//
// Both take the transfer's key from PADDOCK_RELAY_KEY. Package warmup/relay says how they work.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/paddock/paddock/internal/agent"
	"github.com/paddock/paddock/warmup/relay"
)

// softMemoryLimit has garbage collected early while a very large directory's names are in memory.
const softMemoryLimit = 40 << 20

type options struct {
	dir, listen, from, seal, errorFile string
	mustBeSealed                       bool
}

func main() {
	debug.SetMemoryLimit(softMemoryLimit)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var o options
	flags := flag.NewFlagSet("paddock-agent serve|copy", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.dir, "dir", "", "The directory to serve, or the empty one to copy into.")
	flags.StringVar(&o.listen, "listen", ":"+agent.Port, "Where other nodes reach this one.")
	flags.StringVar(&o.from, "from", "", "For copy: the address of the node that serves.")
	flags.StringVar(&o.seal, "seal", "", "For serve: a `file` with the directory's count of files and bytes. If it exists, they must match.")
	flags.BoolVar(&o.mustBeSealed, "must-be-sealed", false, "For serve: fail if that file does not exist.")
	flags.StringVar(&o.errorFile, "error-file", "", "A `file` that gets the error too, such as /dev/termination-log.")
	if len(args) == 0 || args[0] != "serve" && args[0] != "copy" {
		flags.Usage()
		return 2
	}
	if flags.Parse(args[1:]) != nil {
		return 2
	}
	if copies := args[0] == "copy"; o.dir == "" || copies != (o.from != "") || flags.NArg() > 0 {
		fmt.Fprintln(stderr, "give serve --dir DIR, or copy --dir DIR --from HOST:PORT")
		return 2
	}
	err := o.transfer(ctx, stdout)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, err)
	if o.errorFile != "" {
		_ = os.WriteFile(o.errorFile, []byte(err.Error()), 0o600) // On a full disk the status has to do.
	}
	return statusOf(err)
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return agent.ExitDiskFull
	case errors.Is(err, relay.ErrDamaged):
		return agent.ExitDamaged
	case errors.Is(err, relay.ErrUnreachable):
		return agent.ExitUnreachable
	}
	return 1
}

func (o *options) transfer(ctx context.Context, stdout io.Writer) error {
	want, err := o.readSeal()
	if err != nil {
		return fmt.Errorf("%w: its seal cannot be read: %w", relay.ErrDamaged, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.listen)
	if err != nil {
		return err
	}
	t := relay.Transfer{Dir: o.dir, Key: os.Getenv(agent.KeyVariable), Listener: listener}
	if o.from == "" {
		return relay.Serve(ctx, t, want)
	}
	return relay.Copy(ctx, t, o.from, printEverySecond(stdout))
}

// readSeal returns nil if there is none, and need be none.
func (o *options) readSeal() (*relay.Measure, error) {
	text, err := os.ReadFile(o.seal)
	if errors.Is(err, fs.ErrNotExist) && !o.mustBeSealed {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var m relay.Measure
	_, err = fmt.Sscan(string(text), &m.Files, &m.Bytes)
	return &m, err
}

func printEverySecond(out io.Writer) func(done, total int64) {
	var last time.Time
	var lastDone int64
	return func(done, total int64) {
		elapsed := time.Since(last)
		if elapsed < time.Second && done < total {
			return
		}
		// The first line has no rate, since the time before it is the wait for a source.
		fmt.Fprintf(out, agent.ProgressFormat, done, total, int64(float64(done-lastDone)/elapsed.Seconds()))
		last, lastDone = time.Now(), done
	}
}
