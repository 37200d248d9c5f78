// Package state holds what is stored of runs: each one's record, its states, and the locks that guard them.
// Begin with [Workspace], which makes and finds a [Run].
//
// # States
//
// Only the methods in transitions.go change a record's state.
//
//	(none)                    Create          Preparing
//	any but Running           Start           Running
//	Running, Unrecorded       End             Unrecorded
//	Unrecorded                Recorded        Unchanged, Unapplied or Applied
//	Unrecorded                NeverBegan      Unchanged
//	any after Unrecorded      NoteApplied     Unchanged, Unapplied or Applied
//	Unapplied, Applied        NoteBranched    Applied
//	Unapplied, Applied        NoteUnbranched  Unapplied or Applied
//
// A run that is Running or Unrecorded stays so when changes of it are applied. A run that is found Preparing
// with its lock free is removed.
//
// # Locks
//
// Whoever holds one of these waits only for those below it.
//
//  1. A run's lock, [Run.Lock]. Its supervisor holds it from start to end, and another command while it works on a run
//     that has ended. An owner's comes before those of its parts.
//  2. The workspace's lock, to make a run or to add a rule. The lock of the run that is being made is taken
//     within it, which cannot wait, since no one else knows that run yet.
//  3. In the supervisor's process: the mutex of its recording, and then that of a sandbox's streams.
//  4. A run's edit lock, [Run.LockEdit], to change the record of a run that others can see.
//  5. The tree's lock, [Workspace.LockTree]: exclusive to write the user's files, and shared to copy them.
//  6. The lock of a pool of snapshots or caches.
//
// Recovery and pruning only try a run's lock, and pass over a run that someone holds.
package state
