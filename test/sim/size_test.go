//go:build !race

package sim

// sample is 1 to run everything.
const sample = 1
