package lease

import (
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/paddock/paddock/internal/digest"
)

// newIdentity returns HOST_PID_TABLE_RANDOM, of which all but the host have no underscore.
func newIdentity() string {
	host, _ := os.Hostname() // It is only for people to read.
	return strings.Join([]string{host, strconv.Itoa(os.Getpid()), processTable(), rand.Text()[:8]}, "_")
}

// processTable names the set of processes that this one can see: a PID namespace on one
// boot of one machine. It is empty on a system that does not say.
var processTable = sync.OnceValue(func() string {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	if bootErr != nil || namespaceErr != nil {
		return ""
	}
	return digest.Of(string(boot), namespace)
})

// hasDied reports whether a holder is known to be gone, as a command is that was
// killed on this machine. Of any other holder, only the end of its Lease tells.
func hasDied(identity string) bool {
	parts := strings.Split(identity, "_")
	if len(parts) < 4 {
		return false
	}
	pid, err := strconv.Atoi(parts[len(parts)-3])
	if table := parts[len(parts)-2]; err != nil || pid <= 0 || table == "" || table != processTable() {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // It only frees a handle.
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
