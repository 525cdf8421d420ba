package spark

// This file caches the URLs among a job's Python files and archives.
//
// Only the driver's own spark-submit may be told of the cached files. One that submits in cluster mode would try to
// upload a file: URL, and with a local: URL no executor unpacks an archive. The driver then sends them to its executors.

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/internal/sparkfiles"
	"github.com/paddock/paddock/warmup"
)

// fileList is a key, and the option of spark-submit that outranks it.
type fileList struct{ key, option string }

var fileLists = []fileList{{keyPyFiles, "--py-files"}, {keyArchives, "--archives"}}

func (c Conf) downloads() sparkfiles.Set {
	return sparkfiles.Among(slices.Concat(c.list(keyPyFiles), c.list(keyArchives)))
}

// filesWarmup returns the warm-up that downloads them as the driver would.
func (c Conf) filesWarmup(image string, opts Options, path *field.Path) (warmup.Spec, field.ErrorList) {
	w := c.downloads().Warmup()
	w.Image, w.RunAsUser, w.Keep = image, ptr.To(cmp.Or(opts.RunAsUser, ivy.DefaultUser)), opts.Keep
	var errs field.ErrorList
	w.Env, w.Files, errs = c.driverInputs(opts, path)
	return w, errs
}

// useCachedFiles rewrites the lists, if spark-submit is sure to run the driver in its own pod or on a standalone worker.
func (c Conf) useCachedFiles(p paddock.Placement) {
	master := c.get(keyMaster)
	onKubernetes := master == "" || strings.HasPrefix(master, "k8s://")
	downloads := c.downloads()
	if onKubernetes && c.get(keyDeployMode) != "client" || !downloads.In(p) {
		return
	}
	for _, list := range fileLists {
		entries := c.list(list.key)
		for i := range entries {
			entries[i], _ = downloads.Local(entries[i])
		}
		c.setList(list.key, entries)
	}
}

// fileOptions returns those that give a driver the cached files. An option replaces its whole list,
// so a list is left alone if the submitter may rewrite an entry, or if one may hold a credential.
func (c Conf) fileOptions(p paddock.Placement) (options []string) {
	downloads := c.downloads()
	if !downloads.In(p) {
		return nil
	}
	for _, list := range fileLists {
		entries := c.list(list.key)
		anyCached, allSafe := false, true
		for i, entry := range entries {
			var cached bool
			entries[i], cached = downloads.Local(entry)
			anyCached = anyCached || cached
			allSafe = allSafe && (cached || strings.HasPrefix(entry, "local:"))
		}
		if anyCached && allSafe {
			options = append(options, list.option, literal(strings.Join(entries, ",")))
		}
	}
	return options
}

// giveCachedFiles adds those options to the driver's arguments, unless it has a command line of its own.
func (c Conf) giveCachedFiles(container *corev1.Container, p paddock.Placement) {
	options := c.fileOptions(p)
	switch {
	case len(options) == 0, len(container.Command) > 0, c.get(keyDeployMode) == "client":
	case len(container.Args) == 0:
		container.Args = inDriverArgs(options...)
	case resolvesFromCache(container.Args):
		container.Args = slices.Insert(container.Args, len(container.Args)-1, options...)
	}
}

// takeBackFiles undoes [Conf.giveCachedFiles].
func takeBackFiles(container *corev1.Container) {
	for _, list := range fileLists {
		args := container.Args
		i := slices.Index(args, list.option)
		if i < 0 || i+1 == len(args) || !strings.Contains(args[i+1], "file://"+sparkfiles.Root) || args[len(args)-1] != lastDriverArg {
			continue
		}
		if container.Args = slices.Delete(args, i, i+2); slices.Equal(container.Args, inDriverArgs()) {
			container.Args = nil
		}
	}
}

// namesFiles reports whether a command line of spark-submit has a list of its own.
func namesFiles(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--conf="), "=")
		return slices.ContainsFunc(fileLists, func(list fileList) bool { return name == list.option || name == list.key })
	})
}
