package slurm

import "time"

// SetClock replaces the clock of a checker that has not been used yet.
func (c *Checker) SetClock(now func() time.Time) { c.ledger.now = now }

// Remembered counts the keys in memory.
func (c *Checker) Remembered() int {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	return len(c.ledger.runs)
}
