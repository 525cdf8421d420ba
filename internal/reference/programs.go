package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

// help returns what one of the examples prints for --help. "go run" keeps the program for the next call.
func help(example string, command ...string) (string, error) {
	args := append([]string{"run", "-ldflags=-s -w", "./examples/" + example}, command...)
	cmd := exec.CommandContext(context.Background(), "go", append(args, "--help")...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return string(out), nil
}

var (
	// goFlag matches a flag's name and its usage, as package flag prints them.
	goFlag      = regexp.MustCompile(`(?m)^  -([\w-]+).*\n    \t(.*)`)
	flagDefault = regexp.MustCompile(` \(default "?(.*?)"?\)$`)
	// subcommands matches the list of them, as cobra prints it.
	subcommands = regexp.MustCompile(`Available Commands:\n((?:  .*\n)+)`)
)

func writeFlags(p *page) error {
	operator, err := help("operator")
	if err != nil {
		return err
	}
	ctl, err := help("paddockctl")
	if err != nil {
		return err
	}
	values, err := os.ReadFile("examples/operator/chart/values.yaml")
	if err != nil {
		return err
	}
	flags := goFlag.FindAllStringSubmatch(operator, -1)
	if flags == nil {
		return errors.New("the operator's help shows no flag")
	}
	table := func(shared bool) {
		p.table("Flag", "Default", "Meaning")
		for _, flag := range flags {
			name, usage, byDefault := "--"+flag[1], flag[2], ""
			if strings.Contains(ctl, " "+name+" ") != shared {
				continue
			}
			if found := flagDefault.FindStringSubmatch(usage); found != nil {
				usage, byDefault = strings.TrimSuffix(usage, found[0]), found[1]
			}
			p.row(code(name), code(byDefault), prose(strings.TrimSuffix(usage, ".")+"."))
		}
	}
	p.paragraph("# Flags and chart values")
	p.paragraph("A list has commas between its values, or repeats the flag.")
	p.paragraph("## The pool's flags")
	p.paragraph("The operator publishes the pool's settings, and [other managers follow them](../operating.md#other-managers). `paddockctl` has these flags too, for a pool with no operator.")
	table(true)
	p.paragraph("## The operator's own flags")
	table(false)
	p.paragraph("## The chart's values")
	p.paragraph("The chart gives the operator rights only for the parts that are on. It is tested with Helm 4.2.")
	p.block("text", string(values))
	return nil
}

func writeCommands(p *page) error {
	p.paragraph("# paddockctl")
	p.paragraph("Install it with `go install ./examples/paddockctl`. It has kubectl's flags for the connection, and [the pool's](flags.md#the-pools-flags).\n" +
		"`--timeout` says how long it waits. The exit status is 0 on success, 130 after an interruption, and otherwise 1.")
	return writeCommand(p, nil)
}

// writeCommand shows a command's help or, if it has subcommands, theirs.
func writeCommand(p *page, path []string) error {
	text, err := help("paddockctl", path...)
	if err != nil {
		return err
	}
	list := subcommands.FindStringSubmatch(text)
	if list == nil {
		own, _, _ := strings.Cut(text, "Global Flags:")
		p.paragraph("## %s", strings.Join(path, " "))
		p.block("text", own)
		return nil
	}
	for line := range strings.Lines(list[1]) {
		name := strings.Fields(line)[0]
		if name == "help" || name == "completion" { // These are cobra's own.
			continue
		}
		if err := writeCommand(p, append(path, name)); err != nil {
			return err
		}
	}
	return nil
}
