// Package layering holds the tests of the project's shape: the direction of imports, and that the runner names no target.
package layering
