// Package sparkjob turns a command line of spark-submit into a job on a cluster, and runs it.
package sparkjob

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/paddock/paddock/spark"
)

const (
	keyMaster = "spark.master"
	keyMode   = "spark.submit.deployMode"
)

var (
	// confOptions decide how a job is placed, so they are taken into its conf.
	confOptions = map[string]string{
		"--master":           keyMaster,
		"--deploy-mode":      keyMode,
		"--packages":         "spark.jars.packages",
		"--exclude-packages": "spark.jars.excludes",
		"--py-files":         "spark.submit.pyFiles",
		"--archives":         "spark.archives",
		"--repositories":     "spark.jars.repositories",
	}
	// switches are the options that have no value.
	switches = []string{"--verbose", "-v", "--supervise", "--load-spark-defaults"}
	// commands are the options with which spark-submit starts no job.
	commands = []string{"--help", "-h", "--version", "--kill", "--status", "--remote", "--usage-error"}
)

// CommandLine is that of spark-submit.
type CommandLine struct {
	// conf has what the options and their files set.
	conf spark.Conf
	// options are those that only Spark reads.
	options []string
	// application is its file and its arguments, or empty.
	application []string
}

// Parse reads the arguments as spark-submit does, and the file of --properties-file
// from this machine. Its errors quote no value, since one may be a password.
func Parse(args []string) (CommandLine, error) {
	var line CommandLine
	var fromFile spark.Conf
	fromConf, fromOptions := spark.Conf{}, spark.Conf{}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		name, value, used, err := nextOption(args)
		if err != nil {
			return line, err
		}
		switch key, setsKey := confOptions[name]; {
		case setsKey:
			fromOptions[key] = value
		case name == "--conf" || name == "-c":
			key, value, ok := strings.Cut(value, "=")
			if !ok {
				return line, fmt.Errorf("a value of %s has no =; give KEY=VALUE", name)
			}
			fromConf[key] = value
		case name == "--properties-file":
			if fromFile, err = readConf(value); err != nil {
				return line, err
			}
		default:
			line.options = append(line.options, args[:used]...)
		}
		args = args[used:]
	}
	line.conf, line.application = overlay(fromFile, fromConf, fromOptions), args
	return line, nil
}

// nextOption reads the option that the arguments start with, and says how many of them it used.
func nextOption(args []string) (name, value string, used int, err error) {
	name, value, joined := strings.Cut(args[0], "=")
	switch {
	case slices.Contains(commands, name):
		return "", "", 0, fmt.Errorf("spark-submit %s starts no job; run it with a Spark of your own", name)
	case joined || slices.Contains(switches, name):
		return name, value, 1, nil
	case len(args) == 1:
		return "", "", 0, fmt.Errorf("%s needs a value", name)
	}
	return name, args[1], 2, nil
}

// Rest returns the arguments that are not taken into the conf.
func (l CommandLine) Rest() []string { return slices.Concat(l.options, l.application) }

func readConf(path string) (spark.Conf, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--properties-file: %w", err)
	}
	defer file.Close()
	conf, err := spark.ReadConf(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return conf, nil
}

// overlay returns a new conf, in which the later of those given wins.
func overlay(confs ...spark.Conf) spark.Conf {
	all := spark.Conf{}
	for _, conf := range confs {
		maps.Copy(all, conf)
	}
	return all
}
