// Package sim runs the real engine on an in-memory Kubernetes, under faults, and
// checks Paddock's promises against the truth after every write.
//
// A [Sim] plays the embedding operator. It runs a pass only when a real one
// would: after an edit, a wake-up from the engine, or the time that the last pass
// asked for. All that happens to it is a line of text given to [Sim.Do], so a
// scenario file, a fault schedule and a random run are the same thing, and a
// failure of any of them prints as a script that replays it. The commands are
// listed in testdata/README.md.
//
// The oracle knows the specs and the world, and none of the engine's logic.
// No controller can act on what it cannot have seen, so where a promise rests on
// a read, the oracle objects only if it was broken at every moment that the read
// could have come from: the whole pass for what the engine must read uncached,
// and back to the stall of a cache for the rest.
package sim
