// Package credentials tests git, gh, AWS, Google Cloud and private registries: real clients in a sandbox, against servers
// in a network namespace with no way out. Each test also searches the sandbox for the real credential.
package credentials
