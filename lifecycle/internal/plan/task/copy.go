package task

// This file has the attempts of a warm-up. Each runs the command or, if it fills once, may copy another node's result.

import (
	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/warmup"
)

// Copies reports whether the attempt that counts is a copy.
func (g *Progress) Copies() bool { return g.Stored.By == allocator.ByCopy }

// AttemptID identifies the attempt that counts, even before it is known whether that copies.
func (g *Progress) AttemptID() string {
	key := g.Key
	key.Namespace = g.Namespace
	return key.Hash()
}

// FallBack has the attempt that is about to start run the command, because no copy could be had.
func (g *Progress) FallBack(reason, message string) {
	g.Stored.By, g.Stored.Reason, g.Stored.Message = allocator.ByFallback, reason, text.Head(message, base.MaxStoredMessage)
}

// Abandon goes on to the next attempt, and counts no failure. A task of this one may exist that no cache shows yet.
func (g *Progress) Abandon(d *base.Draft) {
	g.Stored.Attempt++
	g.Stored.By = ""
	d.SetStep(g.Name, g.Stored)
	d.Note(g.Name, "there is nothing to copy after all")
}

// StartCopy begins the next attempt as a copy.
func (g *Progress) StartCopy(d *base.Draft, request *warmup.RelayRequest) {
	g.Stored.By, g.Key.Namespace = allocator.ByCopy, ""
	start := d.Starting(base.Runner{Kind: base.Relay}, g.Key, base.Work{Relay: request}, refusal{*g})
	g.commit(d, base.Write{Verb: base.VerbStart, Step: g.Name, Call: start})
}

// StartServer begins, on another node, the server that the next attempt is to copy from. A refusal counts as a failed copy.
func (g *Progress) StartServer(d *base.Draft, holder *base.Node, key paddock.TaskKey, request *warmup.RelayRequest) {
	copying := *g
	copying.Stored.By, copying.Key.Namespace = allocator.ByCopy, ""
	start := d.Starting(base.Runner{Kind: base.Relay}, key, base.Work{Relay: request}, refusal{copying})
	start.Task.Node = holder.NodeRef
	d.Calls = append(d.Calls, base.Write{Verb: base.VerbStart, Node: holder.String(), Step: key.Step, Call: start})
}

// commit makes a start once the record says how the attempt fills its version. Of two passes that disagree,
// one loses. And a later manager knows that the directory may have been written to, even if the task has gone.
func (g *Progress) commit(d *base.Draft, start base.Write) {
	if g.Fills == "" || d.Node.Record.Steps[g.Name].By == g.Stored.By {
		d.Call(start)
		return
	}
	g.Stored.Fingerprint = g.Key.Fingerprint
	d.SetStep(g.Name, g.Stored)
	d.Store(start.Verb, start.Step, "")
	d.Save.Call, d.Save.ChangeFirst = start.Call, true
}
