// Package guest is the first process in a sandbox.
//
// In a container it starts as user 0 of the sandbox, which is the caller on the host. It runs
// the command in a nested user namespace that maps an ordinary id to that same
// user. That is the one arrangement in which every runtime gives the command a
// non-root id and files that belong to the caller, with no subordinate ids.
//
// Under Seatbelt or in a whole operating system it is hosted: an ordinary process
// that keeps to one directory, its [inside.Root], and confines nothing itself.
//
// The guest holds no authority: the runner assumes that the command controls it.
package guest
