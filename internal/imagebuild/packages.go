package imagebuild

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/npm"
)

// packagesDir is where the cache has the agents' packages.
const packagesDir = "packages"

func (b Builder) mayUseNPMLogin(name string) bool {
	return b.mayUseLogin(plan.Private{Registry: plan.NPMRegistry, Name: name})
}

// packageKey names a package in the cache. By its digest alone, a lock could put any
// package that is there in the agent's place, or get one that took a login without that grant.
func (b Builder) packageKey(pkg plan.Package) string {
	return fmt.Sprint(pkg, b.mayUseNPMLogin(pkg.Name))
}

// fetchPackage returns the directory of the cache that holds a package, which it fetches once.
func (b Builder) fetchPackage(ctx context.Context, pkg plan.Package) (string, error) {
	dir := filepath.Join(b.CacheDir, packagesDir, fmt.Sprintf("%.16x", sha256.Sum256([]byte(b.packageKey(pkg)))))
	err := fsutil.Once(ctx, dir, func(scratch string) error {
		client, err := npm.NewClient(ctx, b.NPMRegistry, b.mayUseNPMLogin)
		if err != nil {
			return err
		}
		return client.Fetch(ctx, pkg, scratch, b.Host.Progress())
	})
	if err != nil {
		return "", fmt.Errorf("cannot fetch agent %s: %w", b.Artifact.Run.Agent.Name, err)
	}
	return dir, os.Chtimes(dir, time.Time{}, time.Now())
}

// A Package is an agent's package in the cache.
type Package struct {
	Dir     string
	LastUse time.Time
}

// Packages lists those below agentspec's cache directory.
func Packages(cacheDir string) []Package {
	dir := filepath.Join(cacheDir, packagesDir)
	entries, _ := os.ReadDir(dir) // There may be none yet.
	var all []Package
	for _, e := range entries {
		info, err := e.Info()
		if err == nil && !strings.Contains(e.Name(), ".") {
			all = append(all, Package{filepath.Join(dir, e.Name()), info.ModTime()})
		}
	}
	return all
}

// Remove deletes the package, and reports whether it is gone from the cache.
func (p Package) Remove() (bool, error) {
	// It is renamed first, since a part of one must never be taken for the whole.
	partial := p.Dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return false, err
	}
	if err := os.Rename(p.Dir, partial); err != nil {
		return false, err
	}
	return true, os.RemoveAll(partial)
}
