// Package lives puts a run through random steps, as a user and an agent might take them, and after each step
// compares the work tree and the sandbox with a three-way model. It drives the built programs.
//
// The lives are seeded. They are few and short unless the variable LONG is set, or these flags are given:
//
//	go test ./test/lives -seed 100 -seeds 20 -steps 200 -run Lives/overlay
//
// A failure prints the steps that led to it. The seed in the test's name gives the same steps again.
package lives
