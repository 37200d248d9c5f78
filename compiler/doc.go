// Package compiler turns an agent.cue into a [plan.Plan].
//
// Use [Load] to check a spec or to see what it grants, and [LoadPinned] for a Plan that a target can
// lower. Neither uses the network, reads a secret or writes in the workspace.
//
// [Open] gives a [Spec], whose methods are the further steps: the lock, the user's own grants, the
// administrator's policy and the checks against this host. To run a spec, use package project,
// which takes those steps in the right order and asks for approval.
//
// # The child process
//
// A spec is not trusted, and two lines of CUE can exhaust time or memory. So it is
// evaluated in a child process, within a deadline and a memory cap, and can read no
// other file. The child is the calling program itself, by [os.Executable], which
// importing this package takes over before main runs. That needs no set-up, but:
//
//   - the program must be a Go executable, not a plugin or a library for another language;
//   - the initializers of its other packages may run in the child too, with no
//     environment, and must not fail or read standard input there.
//
// If the user has run agentspec, the result for an unchanged spec is kept in its cache directory.
package compiler
