package testenv

import (
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// An NPM is a small npm registry on loopback. It lists a package's versions, and cannot be asked for one alone.
type NPM struct {
	URL string

	t        testing.TB
	mu       sync.Mutex
	packages map[string]*npmPackage
	archives map[string][]byte
	login    string
}

type npmPackage struct {
	Tags     map[string]string         `json:"dist-tags"`
	Versions map[string]map[string]any `json:"versions"`
}

// NewNPM starts a registry that lasts as long as the test. It wants login as each request's Authorization.
func NewNPM(t testing.TB, login string) *NPM {
	n := &NPM{t: t, packages: map[string]*npmPackage{}, archives: map[string][]byte{}, login: login}
	n.URL = fmt.Sprintf("http://127.0.0.1:%d/npm/", Serve(t, n.serve))
	return n
}

func (n *NPM) serve(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch name := strings.TrimPrefix(r.URL.Path, "/npm/"); {
	case r.Header.Get("Authorization") != n.login:
		w.WriteHeader(http.StatusUnauthorized)
	case n.archives[name] != nil:
		_, _ = w.Write(n.archives[name])
	case n.packages[name] != nil:
		_ = json.NewEncoder(w).Encode(n.packages[name])
	default:
		http.NotFound(w, r)
	}
}

// Publish adds a version, or replaces it, and makes it the latest. fields are more of its manifest, in JSON.
func (n *NPM) Publish(name, version, fields string, files ...Entry) {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, err := z.Write(Tar(n.t, files...))
	Check(n.t, err)
	Check(n.t, z.Close())
	manifest := map[string]any{}
	Check(n.t, json.Unmarshal([]byte("{"+fields+"}"), &manifest))
	sum, file := sha512.Sum512(packed.Bytes()), name+"/-/"+version+".tgz"
	manifest["version"], manifest["dist"] = version, map[string]string{"tarball": n.URL + file, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.packages[name] == nil {
		n.packages[name] = &npmPackage{map[string]string{}, map[string]map[string]any{}}
	}
	n.packages[name].Tags["latest"], n.packages[name].Versions[version], n.archives[file] = version, manifest, packed.Bytes()
}
