package warmup

import (
	"maps"
	"time"
)

// Sites says, by a Node's name, where caches may lie. It is stored apart from the Nodes, because
// a Node can be deleted and register again with an empty record and a full disk.
type Sites map[string]Site

// Site is what is known of the caches on one node.
type Site struct {
	// Tenant is the directory under the cache root that holds them.
	Tenant string
	// Claim is the ID of the claim that noted the site, and Noted says when, to the second.
	Claim string
	Noted time.Time
}

// SiteChange adds and removes sites.
type SiteChange struct {
	// Note replaces any site of the same name.
	Note Sites
	// Forget removes a site only if its claim is still the same, so that a late call removes no newer one.
	Forget Sites
}

// Apply returns the sites after the change. It leaves its argument alone.
func (c SiteChange) Apply(before Sites) Sites {
	after := make(Sites, len(before)+len(c.Note))
	maps.Copy(after, before)
	for name, site := range c.Forget {
		if after[name].Claim == site.Claim {
			delete(after, name)
		}
	}
	maps.Copy(after, c.Note)
	return after
}
