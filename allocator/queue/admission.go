package queue

// This file does as it is told where another system keeps the quotas.

import "slices"

// isAdmitted reports whether a cluster's request has the other system's leave, or needs none.
func (s *snapshot) isAdmitted(c *cluster) bool {
	return s.Admissions == nil || c.Request.Standby || s.Admissions[c.Owner.UID].Nodes >= c.Request.Count
}

// obeyAdmissions gives notice to those that must give up nodes, and has tickets written again where that is asked for.
func (s *snapshot) obeyAdmissions() {
	if s.Admissions == nil {
		return
	}
	for _, c := range s.clusters {
		admission := s.Admissions[c.Owner.UID]
		if admission.Rewrite {
			s.edit(c)
		}
		if admission.GiveUp == 0 || c.Notice != nil || c.Ended == DurationOver {
			continue
		}
		if safe := c.Started.Add(c.Terms.After.Duration); s.Now.Before(safe) {
			s.again(safe.Sub(s.Now))
			continue
		}
		nodes := slices.Clone(c.held)
		s.sortByLoss(nodes)
		goesOn := admission.GiveUp < len(nodes) && admission.GiveUp <= s.canSpare(c, nodes, nodes)
		s.giveNotice(c, nodes[:min(admission.GiveUp, len(nodes))], !goesOn)
	}
}
