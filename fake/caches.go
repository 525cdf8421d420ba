package fake

import "github.com/paddock/paddock/internal/world"

// SetInput replaces the contents of a ConfigMap or Secret that warm-ups read. Until then, one of any name exists and is empty.
func (k *Kubernetes) SetInput(namespace, name, contents string) {
	k.world.SetInput(namespace, name, contents)
}

// DeleteInput deletes such a ConfigMap or Secret.
func (k *Kubernetes) DeleteInput(namespace, name string) {
	k.world.SetInput(namespace, name, world.NoInput)
}

// EmptyCaches removes the files of the caches that a node has shown, as an outsider would, and leaves their directories.
func (k *Kubernetes) EmptyCaches(node string) {
	k.world.EditNode(k.existing(node), (*world.Machine).EmptyCaches)
}
