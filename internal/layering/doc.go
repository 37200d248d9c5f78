// Package layering holds the tests of the project's shape: the direction of imports, and what is public.
package layering
