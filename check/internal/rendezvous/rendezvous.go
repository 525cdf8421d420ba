// Package rendezvous has the variables by which the ranks of a group find each other.
// They are those of PyTorch's env:// method, and of its launcher.
package rendezvous

import (
	"strconv"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
)

// The names of the variables.
const (
	Rank    = "RANK"
	Size    = "WORLD_SIZE"
	Address = "MASTER_ADDR"
	Port    = "MASTER_PORT"
)

// Torchrun reads none of those, and without its own each node would be a job by itself.
// These are its names for the same values. Its workers then get ranks of their own.
const (
	TorchrunRank    = "PET_NODE_RANK"
	TorchrunSize    = "PET_NNODES"
	TorchrunAddress = "PET_MASTER_ADDR"
	TorchrunPort    = "PET_MASTER_PORT"
)

// These ports lie below PyTorch's own defaults, the node ports and the ephemeral ones.
const firstPort, ports = 20000, 9000

// PortFor returns a port that differs from run to run. On a node's own network a
// fixed one would collide with a job, or with another check.
func PortFor(key paddock.TaskKey) string {
	return strconv.Itoa(firstPort + int(digest.Fraction(key.Hash())*ports))
}
