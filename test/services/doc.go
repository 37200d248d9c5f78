// Package services tests a run's services through the built programs, on runc and gVisor.
package services
