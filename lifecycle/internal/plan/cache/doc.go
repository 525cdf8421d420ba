// Package cache keeps the versions of caches on a node: which are wanted, when they are
// filled and shown, when they make room, and the list of the nodes on which any may lie.
//
// A version is in the record before its directory exists, and stays there until that is gone:
//
//	filling -> filled -> kept, with an expiry, once the node leaves -> filled again, for the same tenant
//	                  -> hidden, once it is replaced or damaged, until the pods that may read it have ended
//	from any of them  -> doomed -> purged by package debt, and struck from the record
//
// Its invariants:
//
//   - One attempt of a warm-up fills a version, and no other ever writes to it.
//   - A version is doomed before its purge starts, so nobody takes up one that is half deleted.
//   - One that pods may have got is doomed only after an uncached read has found none of them left.
//   - No node shows a new version until every open node that could follow has filled it.
//   - Only one of the caches' tasks runs on a node at a time, so that no link is moved under another.
//   - A node is listed as a site after its record has a version and before that has a directory. It is struck off after
//     its last version is deleted and before the record says so. So a listed node whose record has none has lost that record.
package cache
