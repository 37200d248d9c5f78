package specfile

import "maps"

// merged returns a new map with the entries of both. It is never nil.
func merged[V any](below, above map[string]V) map[string]V {
	m := map[string]V{}
	maps.Copy(m, below)
	maps.Copy(m, above)
	return m
}

// put sets an entry of a map that may be nil, as an empty part of a lock is.
func put[V any](m *map[string]V, key string, value V) {
	*m = merged(*m, map[string]V{key: value})
}

// lookUp returns the entry of the first map, or else that of the second.
func lookUp[V any](key string, first, second map[string]V) (V, bool) {
	if value, ok := first[key]; ok {
		return value, true
	}
	value, ok := second[key]
	return value, ok
}
