package queue

import "context"

// Lease says which engine schedules the pool. Nothing unsafe rests on it: two engines that
// both believe they hold it only waste work. As a [paddock.Notifier] it sends an event
// with Pool set when it has been gained.
type Lease interface {
	// Term returns 0 unless this engine holds the lease. Otherwise it returns a number
	// that is different each time the lease has been gained. It answers from memory.
	Term(ctx context.Context) (int64, error)
}
