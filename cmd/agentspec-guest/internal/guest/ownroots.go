package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/certs"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// This file is for the clients that bring a file of roots with them, and read no variable: Java and Python's certifi.

// prefixes returns patterns for the directories in which the image may have Python or Java installed.
func prefixes(env []string) []string {
	all := []string{"/usr", "/usr/local", "/opt/*", "/usr/lib/jvm/*"}
	for _, e := range env {
		switch name, value, _ := strings.Cut(e, "="); name {
		case "JAVA_HOME":
			all = append(all, value)
		case "PATH":
			for _, dir := range filepath.SplitList(value) {
				all = append(all, filepath.Dir(dir))
				if java := filepath.Join(dir, "java"); exists(java) {
					all = append(all, filepath.Dir(filepath.Dir(fsutil.RealPath(java))))
				}
			}
		}
	}
	all = slices.DeleteFunc(all, func(prefix string) bool { return !filepath.IsAbs(prefix) })
	slices.Sort(all)
	return slices.Compact(all)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// findInImage returns the files that match one of the patterns below one of the [prefixes].
// It leaves out the workspace, the home and mounts, where a link in the place of the file would outlast the run.
func findInImage(p channel.Process, patterns ...string) (files []string) {
	for _, prefix := range prefixes(p.Env) {
		for _, pattern := range patterns {
			matches, _ := filepath.Glob(filepath.Join(prefix, pattern)) // A prefix that is no pattern matches nothing.
			files = append(files, matches...)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return !inImage(filepath.Dir(file), p.Places) })
}

// installCertifi is for the programs that pass certifi.where() to their TLS library.
func installCertifi(p channel.Process) {
	for _, bundle := range findInImage(p, "lib/python3*/*-packages/certifi/cacert.pem") {
		linkInImage(bundle, inside.CABundle, p.Places)
	}
}

// installKeyStore makes the run's key store wherever there is a sign of Java.
func installKeyStore(p channel.Process, roots []byte) error {
	stores := findInImage(p, "lib/security/cacerts", "jre/lib/security/cacerts", "lib/jvm/lib/security/cacerts")
	hasVariable := slices.ContainsFunc(p.Env, func(e string) bool { return strings.HasPrefix(e, "JAVA_") })
	if len(stores) == 0 && !hasVariable && !exists("/usr/lib/jvm") {
		return nil
	}
	for _, store := range append(stores, "/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts") {
		linkInImage(store, inside.CAKeyStore, p.Places)
	}
	return os.WriteFile(inside.CAKeyStore, certs.KeyStore(roots), 0o644)
}
