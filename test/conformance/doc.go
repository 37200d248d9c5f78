// Package conformance is the sandbox's promises, as tests that every target must pass.
// They go through the real programs and the real runtime. For one target:
//
//	go test ./test/conformance -target gvisor
package conformance
