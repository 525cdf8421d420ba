package sim

import (
	"fmt"
	"strings"

	"pgregory.net/rapid"
)

// feature is something that a platform may turn on, and what can then happen.
type feature struct {
	option string
	events text
}

var (
	limits = line("queue %s {max: %s, guaranteed: %s, maxDuration: %s}", oneOf("default default a b"), oneOf("null 1 2 3"), oneOf("null null 0 1 2"), oneOf("null null 5m"))
	terms  = line("queue: %s, priority: %s, duration: %s, preemptible: %s", oneOf("null null a b"), oneOf("0 0 1 2"), oneOf("null 30s 2m 5m"), consent)

	consent = anyOf(line("null"), line("{notice: %s, after: %s}", oneOf("5s 20s"), oneOf("null null 30s")))
	keeping = anyOf(
		line("[{name: jars, image: tools, mountPath: /jars, command: [%s], files: [{secret: list, mountPath: /in}], keep: %s, size: %s}]", oneOf("a a b"), oneOf("1m 10m 10m null"), oneOf("null 1Gi")),
		line("[{name: data, image: tools, mountPath: /data, keep: 10m, parallelism: 1}, {name: jars, image: tools, mountPath: /jars, command: [a]}]"),
	)
	once = anyOf(
		line("[{name: jars, image: tools, mountPath: /jars, command: [%s], files: [{configMap: list, mountPath: /in}], fill: %s, keep: %s}]",
			oneOf("a a b"), oneOf("Once Once Once EachNode"), oneOf("10m null")),
		line("[{name: data, image: tools, mountPath: /data, fill: Once, parallelism: 1, timeout: 20s}, {name: jars, image: tools, mountPath: /jars, command: [a], fill: Once}]"),
	)
	teammate = oneOf("team/etl team/etl team/spare team/spare etl ml")
	anyNode  = anyOf(node, node, oneOf("@1 @2"))
	ladder   = anyOf(line("null"), line("[{pod: {image: fix}, timeout: 20s}, {pod: {image: boot}, reboots: true, timeout: 20s}]"))

	typeLimits = line("types: {ssd: {max: %s, guaranteed: %s}}, weight: %s", oneOf("null 1 2"), oneOf("null null 0 1"), oneOf("1 2"))
	booking    = line("reserve %s {in: %s, duration: %s, %s}", oneOf("r1 r2"), oneOf("0s 30s 3m"), oneOf("1m 5m"), anyOf(
		line("nodes: {names: [%s, %s]}, queues: %s", node, node, oneOf("[] [b]")),
		line("nodes: {count: %s}, queues: [b]", oneOf("1 2")),
	))

	features = map[string]feature{
		"queue": {"", anyOf(
			limits, limits, line("queue %s", oneOf("default a")),
			line("apply %s %s {nodes: %s, %s}", oneOf("etl ml web team/etl"), oneOf("- - on=rival"), nodes, terms),
			line("apply %s %s {nodes: {count: %s, names: null, minReady: %s}, %s}", oneOf("etl ml web"), oneOf("- - on=rival"), oneOf("1 2 3"), oneOf("null 1"), terms),
			line("edit %s {%s}", name, anyOf(terms, line("duration: %s", oneOf("null 30s 10m")), line("prepareDeadline: %s", oneOf("null 15s")))),
			line("delete web"),
		)},
		"sharing": {"reservations", anyOf(
			line("queue %s {%s}", oneOf("default b"), typeLimits),
			booking, booking, line("reserve %s", oneOf("r1 r2")),
			line("apply %s %s {nodes: {count: %s, names: null, minReady: %s}, %s}", oneOf("etl ml web"), oneOf("- - on=rival"), oneOf("1 2 3"), oneOf("null 1"), terms),
			line("apply %s {nodes: {count: %s, names: null, replaceAfter: 5s}, queue: b, duration: %s}", oneOf("etl ml web"), oneOf("1 2"), oneOf("null 2m")),
		)},
		"warm": {"", anyOf(
			line("apply %s %s {nodes: {count: %s, names: null}, warmups: %s}", teammate, oneOf("- - - on=rival"), oneOf("1 2"), keeping),
			line("apply %s {desiredState: Standby, nodes: {count: %s, names: null}, warmups: %s}", teammate, oneOf("1 2"), anyOf(keeping, warmups)),
			line("edit %s {%s}", teammate, anyOf(line("desiredState: %s", oneOf("Active Standby Released")), line("warmups: %s", keeping), line("steps: %s", steps))),
			line("edit %s {scratch: %s}", teammate, anyOf(line("null"), line("[{name: tmp, mountPath: /tmp}]"))),
			line("delete %s", teammate),
			input,
			anyOf(line("schedule %s %s", teammate, podName), line("finish %s/%s", namespace, podName), line("node %s %s", oneOf("add delete empty-caches drop-caches"), node)),
			anyOf(line("namespace team %s", oneOf("- delete")), line("node disk %s size=%s", node, oneOf("1Gi 2Gi")),
				line("node taint %s node.kubernetes.io/disk-pressure=", node), line("tasks %s step=Purge", oneOf("fail stall linger"))),
		)},
		"once": {"relay", anyOf(
			line("apply %s %s {nodes: {count: %s, names: null}, warmups: %s}", teammate, oneOf("- - - on=rival"), oneOf("1 2 3"), once),
			line("apply %s {desiredState: %s, nodes: {count: %s, names: null}, warmups: %s}", teammate, oneOf("Active Standby"), oneOf("1 2"), once),
			line("edit %s {%s}", teammate, anyOf(line("warmups: %s", once), line("nodes: {count: %s, names: null}", oneOf("1 2 3")))),
			anyOf(line("delete %s", teammate), input),
			line("tasks %s %s", oneOf("fail stall abort refuse linger succeed"),
				anyOf(line("step=Serve/jars"), line("node=%s step=Serve/jars", node), line("only=copies reason=PeerUnreachable"), line("node=%s only=copies", node))),
			line("node %s %s", oneOf("down up reboot add delete kill-tasks empty-caches drop-caches"), node),
			line("round"), line("step"),
		)},
		"size": {"provision=2", anyOf(
			line("apply %s {nodes: {count: %s, names: null, autoscale: {max: %s, idleAfter: 10s}}}", name, oneOf("0 1"), oneOf("2 4")),
			line("submit %s %s cpu=%s", name, podName, oneOf("1 3 3 64")),
			line("submit etl %s cpu=3", podName),
			line("edit %s {nodes: {count: %s, names: null, autoscale: null}}", name, oneOf("1 4 5")),
			anyOf(line("finish %s/%s", namespace, podName), line("pod web/%s %s", podName, anyNode)),
			anyOf(line("outage %s", oneOf("- - full")), line("node %s %s", oneOf("down up reboot cordon"), oneOf("@1 @2"))),
		)},
		"usage": {"usage", anyOf(
			line("apply %s %s {nodes: {count: %s, names: null}}", name, oneOf("- on=rival"), oneOf("1 2")),
			removal, line("crash"), line("advance %s", oneOf("6m 25h")),
			line("at %s %s", oneOf("Usage.Write Usage.Archive Store.Update"), oneOf("crash crash error lost")),
		)},
		"exclusive": {"exclusive", anyOf(
			line("exclusive %s", oneOf("on on off")),
			line("node %s %s", oneOf("leave-pool join-pool strip-taints"), node),
			line("apply %s %s {nodes: {count: 1, names: null}}", name, oneOf("- on=rival")),
			removal,
		)},
		"health": {"", anyOf(
			line("check links {pod: {image: diag}, group: {size: %s, topologyKey: %s, ifAlone: %s}, required: true, when: [BeforeOpen], every: %s, timeout: 20s, recoverAfter: 1, reactions: {quarantine: true}, repair: %s}",
				oneOf("2 2 3"), oneOf("null zone"), oneOf("Wait Wait Open"), oneOf("null null 1m"), ladder),
			line("check xid {condition: {type: GpuXid, for: %s}, required: true, recoverAfter: 1, reactions: {quarantine: true}, repair: %s}", oneOf("0s 10s"), ladder),
			line("check gpu {pod: {image: diag}, required: true, when: [BeforeOpen], validFor: %s, timeout: 20s, reactions: {quarantine: true}, repair: %s}", oneOf("null 1m"), ladder),
			line("tasks %s node=%s step=Check/%s", oneOf("fail fail stall succeed"), anyNode, oneOf("links links gpu")),
			line("tasks fail node=%s peer=%s step=Check/links", oneOf("n1 n1 n4"), oneOf("n2 n3")),
			line("node report %s GpuXid=%s", anyNode, oneOf("True True True False Unknown")),
			anyOf(line("%s %s", oneOf("quarantine unquarantine"), node), line("check %s", oneOf("links xid")), line("node add n4 n5 zone=b"),
				line("tasks %s step=Repair/%s", oneOf("fail stall"), oneOf("links xid gpu"))),
		)},
	}

	// calmQueue has clusters come and go on a healthy pool, through calls that fail and programs that crash.
	calmQueue = rapid.Custom(func(t *rapid.T) []string {
		lines := []string{
			line("options reservations %s", oneOf("- usage inventory guard")).Draw(t, ""), "node add n1 n2 disk=ssd", "node add n3 n4 disk=hdd",
			line("queue default {max: %s}", oneOf("null null 3")).Draw(t, ""),
			line("queue b {guaranteed: %s, %s}", oneOf("1 2 null"), anyOf(line("weight: 1"), typeLimits)).Draw(t, ""),
			anyOf(line("settle"), line("settle"), booking).Draw(t, ""),
		}
		arrival := line("apply NEW %s {nodes: {count: %s, minReady: %s}, queue: %s, priority: %s, duration: %s, preemptible: %s}", oneOf("- on=rival"),
			oneOf("1 1 2 3 4"), oneOf("null null 1"), oneOf("null null b"), oneOf("0 0 0 0 1"), oneOf("30s 1m 2m 5m"), anyOf(line("null"), consent))
		other := oneOf("c0 c1 c2 c3 c4 c5")
		events := anyOf(
			arrival, arrival, line("settle"), line("wait %s", oneOf("10s 40s")), line("round"),
			anyOf(line("schedule %s job", other), line("delete %s", other), line("edit %s {duration: 10m}", other)),
			line("at %s %s", call, oneOf("error lost crash")),
		)
		arrivals := 0
		for _, command := range rapid.SliceOfN(events, 10, 30).Draw(t, "") {
			lines = append(lines, strings.Replace(command, "NEW", fmt.Sprint("c", arrivals), 1))
			arrivals += strings.Count(command, "NEW")
		}
		return lines
	})
)
