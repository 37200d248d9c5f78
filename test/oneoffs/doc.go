// Package oneoffs tests the flags that grant something to one run, on runc and gVisor.
package oneoffs
