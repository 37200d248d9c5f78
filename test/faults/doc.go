// Package faults breaks things under agentspec, and checks that nothing is lost and nothing is left.
// Its tests are short, unless the variable LONG is set.
package faults
