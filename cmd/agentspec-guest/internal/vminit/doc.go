// Package vminit is the first process of a virtual machine. It builds what a
// container runtime would have, finds the channel, and becomes the guest.
package vminit
