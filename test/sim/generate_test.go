package sim

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

type text = *rapid.Generator[string]

// oneOf draws from space-separated words, in which "-" stands for none.
func oneOf(words string) text {
	var choices []text
	for word := range strings.FieldsSeq(words) {
		if word == "-" {
			word = ""
		}
		choices = append(choices, rapid.Just(word))
	}
	return anyOf(choices...)
}

// line fills each %s of a format from a generator.
func line(format string, parts ...text) text {
	if len(parts) == 0 {
		return rapid.Just(format)
	}
	return rapid.Custom(func(t *rapid.T) string {
		args := make([]any, len(parts))
		for i, part := range parts {
			args[i] = part.Draw(t, "")
		}
		return strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	})
}

// anyOf gives each generator about the same chance, where rapid would favour the first.
func anyOf(choices ...text) text {
	return rapid.Custom(func(t *rapid.T) string {
		i, precision := 0, bits.Len(uint(len(choices)))+2
		for range precision {
			if i *= 2; rapid.Bool().Draw(t, "") {
				i++
			}
		}
		return choices[i*len(choices)>>precision].Draw(t, "")
	})
}

var (
	node      = oneOf("n1 n2 n3 n4")
	name      = oneOf("etl ml etl team/etl")
	namespace = oneOf("paddock-etl paddock-ml team web shared")
	podName   = oneOf("a b c")
	replicas  = oneOf("- - on=twin")
	labels    = line("zone=%s disk=%s", oneOf("a b"), oneOf("ssd hdd"))
	warmups   = anyOf(
		line("[{name: jars, image: tools, mountPath: /jars, command: [%s], files: [{configMap: list, mountPath: /in}]}]", oneOf("a b")),
		line("[{name: %s, image: tools, mountPath: /data, runAsUser: %s, timeout: 20s}, {name: jars, image: tools, mountPath: /jars, command: [a]}]", oneOf("data models"), oneOf("1 2")),
		line("null"),
	)
	steps = anyOf(line("null"), line("[{name: tune}]"), line("[{name: fabric, inputs: {id: %s}}, {name: tune}]", oneOf("a b")))
	nodes = anyOf(
		line("{count: %s, names: null}", oneOf("1 2 3 0")),
		line("{count: %s, names: null}", oneOf("1 2")),
		line("{names: [%s, %s], count: null, selector: null, sameTopologyKey: null, replaceAfter: null}", node, node),
		line("{count: %s, names: null, selector: %s}", oneOf("1 2"), anyOf(line("null"), line("{matchLabels: {disk: %s}}", oneOf("ssd hdd")))),
		line("{count: 2, names: null, sameTopologyKey: %s}", oneOf("zone null")),
		line("{count: %s, names: null, replaceAfter: %s, minReady: %s}", oneOf("1 2"), oneOf("5s null"), oneOf("1 null")),
	)
	spec = line("{nodes: %s, prePull: {images: %s}, warmups: %s, scaleInPolicy: %s}",
		nodes, oneOf("null [spark]"), warmups, oneOf("BlockIfRunning Drain Force"))
	create = line("apply %s %s %s", name, oneOf("- - - on=rival"), spec)
	edit   = line("edit %s {%s}", name, anyOf(
		line("nodes: %s", nodes),
		line("nodes: %s", nodes),
		line("nodes: {count: %s, names: null}", oneOf("-1 99 null")),
		line("desiredState: %s", oneOf("Released Active")),
		line("nodes: {tolerations: %s}", anyOf(line("null"), line("[{key: spark, operator: Exists}]"))),
		line("paused: %s", oneOf("false true")),
		line("ttl: %s", oneOf("null 30s")),
		line("namespace: %s", oneOf("null shared paddock-ml")),
		line("deleteNamespace: %s", oneOf("true false")),
		line("scaleInPolicy: %s, drainAfter: %s, failStrandedPods: %s", oneOf("BlockIfRunning Drain Force"), oneOf("null 10s"), oneOf("null true")),
		line("prePull: {images: %s}", oneOf("[spark] [spark,torch] null")),
		line("prePull: {%s}", anyOf(line("refresh: %s", oneOf("a b null")), line("pullPolicy: Always, pullSecrets: [s]"), line("timeout: 20s, parallelism: 1"))),
		line("warmups: %s", warmups),
		line("steps: %s", steps),
		line("steps: %s", steps),
		line("checks: %s", oneOf("[gpu] null")),
	))
	checks = anyOf(
		line("check gpu {pod: {image: diag}, required: %s, when: %s, every: %s, onlyWhenEmpty: %s, timeout: 20s, recoverAfter: %s, reactions: {setCondition: %s, quarantine: %s}, repair: null, validFor: null}",
			yes, moments, oneOf("null 20s null 20s 500ms"), oneOf("false true"), oneOf("1 2"), yes, yes),
		line(`check disk {slurm: {script: "#!/bin/sh"}, required: true, when: %s, every: %s, timeout: 20s, reactions: {quarantine: %s}}`, moments, oneOf("null 20s"), yes),
		line("tasks fail node=%s step=Check/%s", node, oneOf("gpu disk")),
		line("tasks fail step=Check/%s", oneOf("gpu disk")),
		anyOf(line("check %s", oneOf("gpu disk")), line("unquarantine %s", node), line("node drain-outside %s", node)),
	)
	yes     = oneOf("true false")
	moments = oneOf("null [BeforeOpen,AfterRelease] [AfterRelease]")

	nodeEvent = anyOf(
		line("node add %s %s", node, labels),
		line("node %s %s", oneOf("reboot down up delete cordon uncordon"), node),
		line("node %s %s", oneOf("reboot down up terminate leave-pool join-pool untaint kill-tasks future-record drop-caches empty-caches"), node),
		line("node taint %s %s", node, oneOf("spark=only maintenance=soon:PreferNoSchedule maintenance=now:NoExecute ToBeDeletedByClusterAutoscaler=1")),
		line("node %s %s", oneOf("strip-label strip-taints strip-annotations strip-conditions strip-record"), node),
		line("node label %s %s", node, labels),
	)
	podEvent = anyOf(
		line("schedule %s %s %s", name, podName, oneOf("- - stuck daemonset")),
		line("schedule %s %s", name, podName),
		line("pod %s/%s %s %s", namespace, podName, node, oneOf("- - stuck daemonset static controller=ReplicaSet/web")),
		line("finish %s/%s", namespace, podName),
	)
	outside = anyOf(
		line("tasks %s %s %s", oneOf("fail abort stall refuse linger"), anyOf(line(""), line("node=%s", node)), oneOf("- step=PrePull step=CacheDirs step=Warmup/jars step=ShowCaches step=Wipe step=Step/fabric step=Undo/fabric")),
		line("tasks succeed"),
		line("quota %s %s", namespace, oneOf("0 1 2 -1")),
		line("collect %s", oneOf("0 1")),
		input,
		line("slow %s %s", oneOf("Images.Start Caches.Start Drainer.Evict Workspace.Ensure"), oneOf("10s 0s")),
		line("budget %s %s", namespace, oneOf("0 1 -1")),
		line("namespace %s %s", namespace, oneOf("- delete exempt")),
		line("break %s %s", name, oneOf("workspace guard volumes")),
	)
	input   = line("input %s/list %s", oneOf("paddock-etl paddock-etl team team paddock-ml"), oneOf("a b c -"))
	removal = line("%s %s", oneOf("delete delete vanish"), name)
	onePass = line("pass %s %s", oneOf("etl ml team/etl pool"), replicas)
	call    = rapid.Map(rapid.IntRange(1, 60), func(n int) string { return fmt.Sprint(n) })
	trouble = anyOf(
		line("at %s %s", call, oneOf("error lost crash stale lost+stale")),
		line("at %s %s", call, anyOf(nodeEvent, podEvent, edit, onePass, onePass, line("step"), line("collect 0"))),
		line("stall %s %s", oneOf("all nodes records pods tasks specs workspaces guards volumes tickets machines"), replicas),
		anyOf(line("resume"), line("resume"), line("crash"), line("stop on=twin"), line("steps %s", oneOf("on off"))),
	)
	progress = anyOf(line("settle"), line("settle"), line("round"), line("step"), onePass, line("probe"), line("%s %s", oneOf("wait advance"), oneOf("20s 1s 6m")))

	// themes are what a run can be about. One that keeps to a few gets much deeper into them.
	themes = []text{anyOf(create, edit, edit, removal), edit, nodeEvent, podEvent, outside, checks, trouble, trouble}

	// script mixes some themes with up to three features.
	script = rapid.Custom(func(t *rapid.T) []string {
		chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(slices.Sorted(maps.Keys(features))), 0, 3, rapid.ID).Draw(t, "")
		if *only != "" {
			chosen = strings.Split(*only, ",")
		}
		options := line("options %s %s %s %s %s foreign=%s budget=%s",
			oneOf("- - no-lease"), oneOf("- steps"), oneOf("- inventory"), oneOf("- guard"), oneOf("- release-orphans"), oneOf("Wait Evict Ignore"), oneOf("1 2")).Draw(t, "")
		lines := []string{options, "node add n1 n2 zone=a disk=ssd", "node add n3 zone=b disk=hdd"}
		mix := append(rapid.Permutation(themes).Draw(t, "")[:rapid.IntRange(2, 5).Draw(t, "")], anyOf(themes...))
		for _, name := range chosen {
			f := features[name]
			lines[0] += " " + f.option
			lines = append(lines, f.events.Draw(t, ""), f.events.Draw(t, ""))
			mix = append(mix, f.events, f.events)
		}
		lines = append(lines, line("apply etl %s", spec).Draw(t, ""), create.Draw(t, ""))
		return append(lines, some(t, anyOf(anyOf(mix...), anyOf(mix...), progress))...)
	})
)

// some draws slices of slices, which are long on average, and still shrink to nothing.
func some(t *rapid.T, commands text) []string {
	return slices.Concat(rapid.SliceOfN(rapid.SliceOfN(commands, 1, 30), 3, 15).Draw(t, "")...)
}
