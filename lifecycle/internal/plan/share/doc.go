// Package share fills the caches that are filled once: it says which node runs the command, and from whom the others copy.
//
// A node that is due to fill such a version does the first of these that applies:
//
//  1. If its copies keep failing, it runs the command, and a problem says so.
//  2. If some node of the pool holds that version for the tenant, it copies from a server on that holder, which it starts if need be.
//  3. If no server will run anywhere, it runs the command as in 1.
//  4. If no other node runs the command, it does. A problem says so if there is a holder on which no server starts.
//  5. It waits.
//
// The copiers of one server pass the data on among themselves; that is the backend's concern.
//
// Its invariants:
//
//   - The record says whether an attempt runs the command or copies before it starts, so that the two never write to one directory.
//   - A holder's record calls its version filled. One that is not the cluster's own may be deleting it, so its version must have been shown.
//   - Each further failure of a node takes it to a server that those with fewer do not use. So a retry disturbs nobody, and
//     a holder that has died is told from one that cannot be reached: no new server starts on it.
//   - A server runs only while some node copies, or waits to.
package share
