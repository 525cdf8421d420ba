// Package relay copies a directory from one machine to many, in about the time of one copy.
// It needs only the standard library, and examples/agent is its binary.
//
// One machine, the holder, calls [Serve], and each of the others calls [Copy] with its address. The holder lines
// the copiers up as they arrive. Each reads from the one before it, and serves the one behind it from what it
// has written so far. So every link carries the data once, and a slow copier never holds up those ahead of it.
//
// What travels is one stream of bytes, which is the same from whomever it comes:
//
//	head       the sizes of the two parts below, and a digest of the first
//	manifest   each directory, file and link, with its owner, mode and time
//	contents   those of the files, one after another
//
// It is cut into blocks, and each goes with the digest that the holder gave it. A copier whose source dies,
// crawls or sends a wrong byte therefore goes on at the same block with another, further up the line.
//
// Its invariants:
//
//   - No block is written or passed on before it has matched the holder's digest.
//   - Nothing is read or written outside the directory, whatever the stream says.
//   - A copier reads only from those who came before it, so none waits for itself.
//   - Both ends of a connection prove that they have the transfer's key.
//   - Memory does not grow with the data: the manifest and the digests are in temporary files.
package relay
