package artifact

import (
	"encoding/json"

	"github.com/opencontainers/go-digest"
)

// What one run keeps for another is named by all that could have shaped it, so that a run with fewer
// rights never writes what one with more rights reads. Each key starts from the whole of run.json and
// takes out what is known to be harmless. So a field that is added later is part of every key.

// cacheVersion is the format of caches and of the layers of setup and prepare. They hold no metadata, so it
// goes into their names: a release never finds those of another format, and makes its own.
const cacheVersion = 1

// CacheKey names something that is kept between runs by the plain values that it was made from.
func CacheKey(parts ...any) digest.Digest {
	data, _ := json.Marshal(append(parts, cacheVersion)) // Plain values cannot fail.
	return digest.FromBytes(data)
}

// ForCacheKey returns r without what only says which of the user's own runtimes starts it, and for how long.
func (r Run) ForCacheKey() Run {
	r.Target = ""
	r.Commands = Commands{}
	r.HostPaths = nil
	r.Waive = nil
	r.Limits.Time = 0
	r.Limits.Tokens = 0
	return r
}
