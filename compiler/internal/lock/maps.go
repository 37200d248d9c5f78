package lock

import "maps"

// put sets an entry of a map that may be nil, as an empty part of a lock is.
func put[V any](m *map[string]V, key string, value V) {
	next := map[string]V{}
	maps.Copy(next, *m) // the old lock may share the map, so it is not changed in place
	next[key] = value
	*m = next
}

// lookUp returns the entry of the first map, or else that of the second.
func lookUp[V any](key string, first, second map[string]V) (V, bool) {
	if value, ok := first[key]; ok {
		return value, true
	}
	value, ok := second[key]
	return value, ok
}
