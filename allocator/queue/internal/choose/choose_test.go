package choose_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

func of(nodes ...int) nodeset.Set { return nodeset.New(5, nodes...) }

func TestWhichNodesAreBest(t *testing.T) {
	type wishes = []nodeset.Set
	racks := &nodeset.Domains{Of: []int{0, 0, 0, 1, 1}, Members: []nodeset.Set{of(0, 1, 2), of(3, 4)}}
	for name, c := range map[string]struct {
		need choose.Need
		want []int
	}{
		"the first, with no wishes":          {choose.Need{Least: 1, Most: 2}, []int{0, 1}},
		"an earlier wish outweighs the rest": {choose.Need{Least: 1, Most: 9, Weighty: wishes{of(3, 4)}, Slight: wishes{of(2, 4), of(1, 2)}}, []int{4, 3, 2, 1, 0}},
		"those that meet the most":           {choose.Need{Least: 1, Most: 3, Slight: choose.AsManyAs(wishes{of(2, 4), of(3, 4), of(3, 4)})}, []int{4, 3, 2}},
		"no more of some than a cap allows":  {choose.Need{Least: 3, Most: 9, Caps: []nodeset.Cap{{Nodes: of(0, 1, 2), Most: 1}}}, []int{0, 3, 4}},
		"none if that leaves too few":        {choose.Need{Least: 4, Most: 4, Caps: []nodeset.Cap{{Nodes: of(0, 1, 2), Most: 1}}}, nil},
		"the smallest rack that fits":        {choose.Need{Least: 2, Most: 2, Domains: racks, Slight: wishes{of(0)}}, []int{3, 4}},
		"unless a weighty wish is met":       {choose.Need{Least: 2, Most: 2, Domains: racks, Weighty: wishes{of(2)}}, []int{2, 0}},
		"or a cap rules it out":              {choose.Need{Least: 2, Most: 2, Domains: racks, Caps: []nodeset.Cap{{Nodes: of(3)}}}, []int{0, 1}},
		"none if no rack fits":               {choose.Need{Least: 4, Most: 4, Domains: racks}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			c.need.Nodes = of(0, 1, 2, 3, 4)
			assert.Equal(t, c.want, c.need.Best())
		})
	}
}
