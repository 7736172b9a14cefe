// Package persistence is hostd's journal: event streams, snapshots and keyed
// rows in one Badger database.
//
// Every change is a [Commit]. It is atomic, stays inside one partition, and is
// on disk before [Journal.Commit] returns. One writer merges the commits that
// are waiting into one synced transaction, so the cost of a sync is shared and
// nobody waits on a timer. A commit's expectations are checked in commit order,
// against earlier commits of the same group too, which is how a revoke fences
// an effect that is already on its way.
//
// Readers see a consistent point that holds only synced commits, and never
// wait for the writer.
//
// A mark beside Badger's files says what they hold at the least, and each start
// checks them against it, so that damage does not pass for a crash.
//
// In a cluster each shard has a [Log], and the writer appends a group to that in
// place of syncing it. Badger is then a node's [Copy] of the log.
package persistence
