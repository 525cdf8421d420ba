package plan

// This file keeps idle nodes closed, for a manager that has the pool to itself.
//
// The record names that manager, and the idle fence follows from the record like any other. So every
// manager's release ends in it, with no gap and no write of its own. Only the one that is named takes
// the name away, so that managers which differ in the option or in their pools do not undo each other's work.

import "github.com/paddock/paddock/lifecycle/step"

// closedBy returns the manager that is to keep the node closed while it is idle, or "" for none.
func (m *move) closedBy() string {
	switch manager := m.record.ClosedBy; {
	case manager != "" && manager != m.Owner.Manager:
		return manager
	case m.Exclusive && m.node.InPool:
		return m.Owner.Manager
	}
	return ""
}

// keepIdleFence closes or opens an idle node, and reports whether there was need to.
func (m *move) keepIdleFence() bool {
	switch manager := m.closedBy(); {
	case manager != m.record.ClosedBy:
		m.edit().ClosedBy = manager
		if manager == "" {
			m.store(VerbFence, step.Fence, "open while idle")
		} else {
			m.store(VerbFence, step.Fence, "closed while idle")
		}
		return true
	case manager != "" && manager != m.Owner.Manager:
		return false
	case m.node.Fence.Fence != m.record.Fence():
		m.refence()
		return true
	}
	return false
}
