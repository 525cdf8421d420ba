//go:build race

package sim

// sample thins the work out under the race detector, which makes a run many times
// slower and finds nothing in one that has a single goroutine. "make sim" runs all of it.
const sample = 41
