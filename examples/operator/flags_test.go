package main

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

const nodeClaim = "--karpenter-nodeclaim=../../allocator/provision/karpenter/testdata/nodeclaim.yaml"

func options(t *testing.T, args string) (kubeengine.Options, error) {
	t.Helper()
	var s settings
	set := flag.NewFlagSet("operator", flag.ContinueOnError)
	s.bind(set)
	require.NoError(t, set.Parse(strings.Fields(args)))
	return s.engineOptions()
}

func TestThePoolGrowsOnlyWithANodeClaim(t *testing.T) {
	opts, err := options(t, "")
	require.NoError(t, err)
	assert.Nil(t, opts.KarpenterNodeClaim)

	opts, err = options(t, nodeClaim+" --provision-max=3 --provision-timeout=1h")
	require.NoError(t, err)
	assert.Equal(t, "NodeClaim", opts.KarpenterNodeClaim.GetKind())
	assert.Equal(t, provision.Options{Max: 3, Idle: 10 * time.Minute, JoinTimeout: time.Hour}, opts.Lifecycle.Provisioning)
}

func TestBadProvisioningFlagsAreRefusedByName(t *testing.T) {
	for args, want := range map[string]string{
		nodeClaim:                                                "needs --provision-max",
		nodeClaim + " --provision-max=-1":                        "needs --provision-max",
		nodeClaim + " --provision-max=5001":                      "from 1 to 5000",
		"--provision-max=3":                                      "needs --karpenter-nodeclaim",
		nodeClaim + " --provision-max=3 --provision-idle=0":      "--provision-idle is 0s",
		nodeClaim + " --provision-max=3 --provision-timeout=-1m": "--provision-timeout is -1m0s",
		"--karpenter-nodeclaim=absent.yaml --provision-max=3":    "--karpenter-nodeclaim: NodeClaim template absent.yaml: open absent.yaml",
	} {
		_, err := options(t, args)
		assert.ErrorContains(t, err, want, args)
	}
}
