// Package containers runs Docker's real clients, unmodified, inside real sandboxes. scripts/clients.sh installs them.
package containers
