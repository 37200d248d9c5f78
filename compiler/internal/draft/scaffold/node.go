package scaffold

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
)

func (r repository) node() language {
	version := r.version(r.version("lts", `"node" *: *"[~^]?(\d\d)`, "package.json"), `^v?(\d\d)`, ".nvmrc", ".node-version")
	l := language{
		name:    "Node",
		image:   library + "node:" + version,
		program: "node",
		preset:  "npm",
		prepare: []string{"npm install --no-package-lock"},
	}
	switch {
	case r.has("pnpm-lock.yaml"):
		pnpm := r.version("latest", `"packageManager" *: *"pnpm@([\d.]+)`, "package.json")
		l.prepare = []string{"npx --yes pnpm@" + pnpm + " install --frozen-lockfile"}
	case r.has("yarn.lock") && r.has(".yarnrc.yml"):
		l.prepare = []string{"npx --yes corepack yarn install --immutable"}
	case r.has("yarn.lock"):
		l.prepare = []string{"yarn install --frozen-lockfile"}
	case r.has("bun.lock", "bun.lockb"):
		l.prepare = []string{"npx --yes bun install --frozen-lockfile"}
	case r.has("package-lock.json", "npm-shrinkwrap.json") && r.npmLockIsCurrent():
		l.prepare = []string{"npm ci"}
	case r.has("package-lock.json", "npm-shrinkwrap.json"):
		l.prepare = []string{"npm install --no-save"}
	}
	return l
}

// An npmPackage is what package.json asks for, or the lock file's record of that.
type npmPackage struct {
	Dependencies, DevDependencies, OptionalDependencies map[string]string
	Workspaces                                          json.RawMessage
}

func (p npmPackage) wanted() map[string]string {
	all := map[string]string{}
	maps.Copy(all, p.Dependencies)
	maps.Copy(all, p.DevDependencies)
	maps.Copy(all, p.OptionalDependencies)
	return all
}

func (r repository) npmPackage() (p npmPackage) {
	_ = json.Unmarshal([]byte(r.read("package.json")), &p) // One that cannot be read asks for nothing.
	return p
}

// maxNPMLock is the size up to which a lock file is compared with package.json.
const maxNPMLock = 64 << 20

// npmLockIsCurrent reports whether the lock file was made for this package.json. npm ci refuses any other.
func (r repository) npmLockIsCurrent() bool {
	var lock struct {
		Packages map[string]npmPackage
	}
	data := cmp.Or(r.readUpTo("npm-shrinkwrap.json", maxNPMLock), r.readUpTo("package-lock.json", maxNPMLock))
	if json.Unmarshal([]byte(data), &lock) != nil {
		return false
	}
	return maps.Equal(lock.Packages[""].wanted(), r.npmPackage().wanted())
}

// installNodeModules gives an imported container, if it prepares nothing itself, the packages of a Node project.
// That container found them in a mount of the work tree, but the workspace's copy has no ignored files.
func (r repository) installNodeModules(d *draft.Draft) {
	manifest := r.npmPackage()
	needsPackages := len(manifest.wanted()) > 0 || manifest.Workspaces != nil
	if !needsPackages || !d.At("prepare").Empty() {
		return
	}
	l := r.node()
	tool, _, _ := strings.Cut(l.prepare[0], " ")
	// The image may be for another of the repository's languages.
	l.prepare[0] = fmt.Sprintf("if command -v %s >/dev/null; then %s; fi", tool, l.prepare[0])
	writePrepare(d, l)
}
