// Package addresses makes a sandbox that has only a loopback look as if it had IPv4 and IPv6.
//
// Under AI_ADDRCONFIG, glibc finds no name in a family whose only address is 127.0.0.1 or ::1.
package addresses
