// Package root tests setup, sudo and exec --root through the built programs, on runc and gVisor.
package root
