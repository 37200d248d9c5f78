// Package manual holds the tests that keep the README, docs/ and specs/ true, and writes docs/spec.md.
package manual
