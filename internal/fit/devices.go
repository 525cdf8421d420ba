package fit

// This file has the rule of devices that come through dynamic resource allocation. The scheduler's own allocator decides.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/isolation"
)

// searchLimit ends the search for a node's devices, which a tenant's claim can make exponential.
const searchLimit = 2 * time.Second

// The API server drops the fields of a feature that is off, so it does no harm to allow for these.
var deviceFeatures = structured.Features{AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true}

// compiled has the selectors that were last used.
var compiled = sync.OnceValue(func() *cel.Cache { return cel.NewCache(100, cel.Features{}) })

type devices struct {
	claims  map[types.NamespacedName]*resourcev1.ResourceClaim
	classes deviceClasses
	// local has the slices of each node, and shared those that several can reach.
	local  map[string][]*resourcev1.ResourceSlice
	shared []*resourcev1.ResourceSlice
	// sharedPools has their pools, as devices with no name. sharedTaken are those of their devices that are allocated.
	sharedPools, sharedTaken sets.Set[structured.DeviceID]
	// allocated has what each claim has been given, really or by this snapshot.
	allocated map[types.NamespacedName]*resourcev1.AllocationResult
}

// deviceClasses is a [structured.DeviceClassLister].
type deviceClasses map[string]*resourcev1.DeviceClass

func (c deviceClasses) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

func (c deviceClasses) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := c[name]; class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("the DeviceClass %q is not found", name)
}

func newDevices(around *isolation.Surroundings) devices {
	d := devices{
		claims: map[types.NamespacedName]*resourcev1.ResourceClaim{}, classes: byName(around.DeviceClasses),
		local: map[string][]*resourcev1.ResourceSlice{}, allocated: map[types.NamespacedName]*resourcev1.AllocationResult{},
		sharedPools: sets.New[structured.DeviceID](), sharedTaken: sets.New[structured.DeviceID](),
	}
	for _, slice := range around.DeviceSlices {
		if node := ptr.Deref(slice.Spec.NodeName, ""); node != "" {
			d.local[node] = append(d.local[node], slice)
		} else {
			d.shared = append(d.shared, slice)
			d.sharedPools.Insert(structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, ""))
		}
	}
	for _, claim := range around.DeviceClaims {
		d.claims[keyOf(claim)] = claim
		if claim.Status.Allocation != nil {
			d.note(claim, claim.Status.Allocation)
		}
	}
	return d
}

func keyOf(claim *resourcev1.ResourceClaim) types.NamespacedName {
	return types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
}

func (d *devices) note(claim *resourcev1.ResourceClaim, result *resourcev1.AllocationResult) {
	d.allocated[keyOf(claim)] = result
	for _, id := range heldBy(result) {
		if d.sharedPools.Has(structured.MakeDeviceID(id.Driver.String(), id.Pool.String(), "")) {
			d.sharedTaken.Insert(id)
		}
	}
}

// heldBy returns the devices that an allocation, which may be nil, keeps from others.
func heldBy(result *resourcev1.AllocationResult) (ids []structured.DeviceID) {
	if result == nil {
		return nil
	}
	for _, r := range result.Devices.Results {
		if !ptr.Deref(r.AdminAccess, false) {
			ids = append(ids, structured.MakeDeviceID(r.Driver, r.Pool, r.Device))
		}
	}
	return ids
}

// claimsOf returns what a pod's claims have been given and those that have yet to be, or why no node would do.
func (d *devices) claimsOf(pod *Pod) (given []*resourcev1.AllocationResult, pending []*resourcev1.ResourceClaim, blocked string) {
	for _, name := range pod.DeviceClaims {
		key := types.NamespacedName{Namespace: pod.Namespace, Name: name}
		switch claim := d.claims[key]; {
		case name == "":
			return nil, nil, "its ResourceClaim has not been made from its template"
		case claim == nil:
			return nil, nil, fmt.Sprintf("its ResourceClaim %q is not found", name)
		case claim.DeletionTimestamp != nil:
			return nil, nil, fmt.Sprintf("its ResourceClaim %q is being deleted", name)
		case d.allocated[key] != nil:
			given = append(given, d.allocated[key])
		case !slices.Contains(pending, claim):
			pending = append(pending, claim)
		}
	}
	return given, pending, ""
}

func (d *devices) rule(pod *Pod) (_ rule, blocked string) {
	given, pending, blocked := d.claimsOf(pod)
	if blocked != "" {
		return nil, blocked
	}
	for _, name := range classesOf(pending) {
		if _, err := d.classes.Get(name); err != nil {
			return nil, err.Error()
		}
	}
	// As in the scheduler, a fault of the claim ends the search on all nodes.
	var fault error
	return func(n *Node) string {
		if slices.ContainsFunc(given, func(r *resourcev1.AllocationResult) bool { return !n.selectedBy(r.NodeSelector) }) {
			return "its ResourceClaim has the devices of another node"
		}
		if len(pending) == 0 || n.Unborn && n.Like == "" {
			return ""
		}
		var results []resourcev1.AllocationResult
		if fault == nil {
			results, fault = d.allocate(pending, n)
		}
		switch {
		case fault != nil:
			return "its ResourceClaims cannot be allocated: " + fault.Error()
		case results == nil:
			return "too few of the devices that it claims are to be had"
		}
		return ""
	}, ""
}

func classesOf(claims []*resourcev1.ResourceClaim) (names []string) {
	for _, claim := range claims {
		for _, request := range claim.Spec.Devices.Requests {
			if request.Exactly != nil {
				names = append(names, request.Exactly.DeviceClassName)
			}
			for _, choice := range request.FirstAvailable {
				names = append(names, choice.DeviceClassName)
			}
		}
	}
	return names
}

// allocate returns a result for each claim, or none. A node's own devices are free unless a pod that is counted on it has them.
func (d *devices) allocate(claims []*resourcev1.ResourceClaim, n *Node) ([]resourcev1.AllocationResult, error) {
	taken := d.sharedTaken.Clone()
	for _, pod := range n.pods {
		for _, name := range pod.DeviceClaims {
			taken.Insert(heldBy(d.allocated[types.NamespacedName{Namespace: pod.Namespace, Name: name}])...)
		}
	}
	node := n.object()
	node.Name = cmp.Or(n.Like, n.Name)

	ctx, cancel := context.WithTimeout(context.Background(), searchLimit)
	defer cancel()
	allocator, err := structured.NewAllocator(ctx, deviceFeatures, structured.AllocatedState{AllocatedDevices: taken},
		d.classes, slices.Concat(d.local[node.Name], d.shared), compiled())
	if err != nil {
		return nil, err
	}
	results, err := allocator.Allocate(ctx, node, claims)
	if errors.Is(err, structured.ErrFailedAllocationOnNode) {
		return nil, nil
	}
	return results, err
}

func (d *devices) grant(pod *Pod, n *Node) {
	_, pending, _ := d.claimsOf(pod)
	if len(pending) == 0 {
		return
	}
	results, _ := d.allocate(pending, n) // What cannot be allocated takes nothing.
	for i := range results {
		if n.Like != "" {
			results[i].NodeSelector = nil // It names the node that this one is like.
		}
		d.note(pending[i], &results[i])
	}
}
