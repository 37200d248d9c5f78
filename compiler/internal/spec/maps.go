package spec

import "maps"

// merged returns a new map with the entries of both. It is never nil.
func merged[V any](below, above map[string]V) map[string]V {
	m := map[string]V{}
	maps.Copy(m, below)
	maps.Copy(m, above)
	return m
}
