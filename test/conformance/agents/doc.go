// Package agents holds the tests that run the real coding agents, each in a real
// sandbox and against a stand-in for its vendor's API. They have a network
// namespace of their own, so nothing in them can reach a vendor.
package agents
