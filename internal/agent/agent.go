// Package agent is what the program examples/agent and the pods that run it agree on.
package agent

const (
	// Path is where an image has the program.
	Path = "/paddock-agent"
	// Port is where it listens.
	Port = "7070"
	// KeyVariable names the variable that has the transfer's key.
	KeyVariable = "PADDOCK_RELAY_KEY"
	// ProgressFormat is that of the lines on a copy's standard output: the bytes done, in all, and in a second.
	ProgressFormat = "copied %d of %d bytes, %d a second\n"
)

// The exit statuses that have a meaning.
const (
	ExitDiskFull    = 28
	ExitDamaged     = 30
	ExitUnreachable = 31
)
