// Package library holds the test that a Go program in another module can do the whole job, and is refused wherever the command is.
package library
