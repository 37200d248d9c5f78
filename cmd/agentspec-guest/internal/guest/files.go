package guest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/moby/sys/mountinfo"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/certs"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// link makes path a symlink to target, whatever was there.
func link(path, target string) error {
	_ = os.Remove(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.Symlink(target, path)
}

// linkInImage makes a link where it can, and never in a mount. Most clients go by the variables, and need none.
func linkInImage(path, target string, places []string) {
	if !isMounted(path, places) {
		_ = link(path, target)
	}
}

// isMounted reports whether a file is one of places, or lies in one. It does not follow a symlink at the end of path.
func isMounted(path string, places []string) bool {
	file := filepath.Join(fsutil.RealPath(filepath.Dir(path)), filepath.Base(path))
	return slices.ContainsFunc(places, func(place string) bool {
		return place == path || fsutil.Within(file, fsutil.RealPath(place))
	})
}

// linkSelf puts a hosted guest where an agent's hooks look for it. Any other guest is there already.
func (g *guest) linkSelf() error {
	if !g.hosted() {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	at := g.root.Path(inside.Guest)
	if fsutil.RealPath(at) == fsutil.RealPath(self) {
		return nil
	}
	return link(at, self)
}

// installRoots adds the runner's certificates to the image's, in one file that the usual paths lead to.
func (g *guest) installRoots(order channel.Start) error {
	roots := order.Roots
	for _, bundle := range inside.SystemBundles {
		if own, err := os.ReadFile(bundle); err == nil {
			// Only those that are new, since every TLS client parses them all at its start.
			for cert := range bytes.SplitAfterSeq(own, []byte("-----END CERTIFICATE-----\n")) {
				if !bytes.Contains(order.Roots, cert) {
					roots = append(roots, cert...)
				}
			}
			break
		}
	}
	if own := g.root.Path(inside.CABundle); g.hosted() {
		if err := os.MkdirAll(filepath.Dir(own), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(own, roots, 0o644); err != nil {
			return err
		}
		return os.WriteFile(g.root.Path(inside.CAKeyStore), certs.KeyStore(roots), 0o644)
	}
	awaitNSS := installNSS(order, roots)
	for _, bundle := range inside.SystemBundles {
		linkInImage(bundle, inside.CABundle, order.Places)
	}
	if err := os.WriteFile(inside.CABundle, roots, 0o644); err != nil {
		return err
	}
	if err := installAuthority(order); err != nil {
		return err
	}
	installCertifi(order.Process)
	if err := installKeyStore(order.Process, roots); err != nil {
		return err
	}
	return awaitNSS()
}

// removeSecrets removes those of an earlier command, such as prepare.
func (g *guest) removeSecrets() {
	old, _ := filepath.Glob(g.root.Path(inside.SecretsDir) + "/*")
	for _, path := range old {
		_ = fsutil.RemoveAll(path)
	}
}

// installSecrets puts values on the tmpfs, and nowhere else: the root's overlay is on the host's disk.
func (g *guest) installSecrets(files []channel.SecretFile) error {
	for _, f := range files {
		err := g.writeSecret(f)
		if at, home := g.root.Path(f.Path), g.secretHome(f); err == nil && home != at {
			err = link(at, home)
		}
		if err != nil {
			return fmt.Errorf("cannot place the secret %s: %w", f.Name, err)
		}
	}
	return nil
}

func (g *guest) secretHome(f channel.SecretFile) string {
	if filepath.Dir(f.Path) == inside.SecretsDir {
		return g.root.Path(f.Path)
	}
	return g.root.Path(filepath.Join(inside.SecretsDir, "."+f.Name))
}

func (g *guest) writeSecret(f channel.SecretFile) error {
	next := g.root.Path(filepath.Join(inside.SecretsDir, ".next-value"))
	if _ = os.Remove(next); g.hosted() {
		_ = os.MkdirAll(filepath.Dir(next), 0o700)
	}
	if err := os.WriteFile(next, f.Value, 0o400); err != nil {
		return err
	}
	return os.Rename(next, g.secretHome(f))
}

func (g *guest) refreshSecrets(requests <-chan *ssh.Request) {
	for r := range requests {
		var f channel.SecretFile
		_ = r.Reply(r.Type == channel.SecretRequest && ssh.Unmarshal(r.Payload, &f) == nil && g.writeSecret(f) == nil, nil)
	}
}

// inImage reports whether a path lies in the root file system, and in none of places. In a streamed sandbox, those are no mounts.
func inImage(path string, places []string) bool {
	path = fsutil.RealPath(path)
	mounts, err := ownMounts()
	isMounted := slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint != "/" && fsutil.Within(path, m.Mountpoint) })
	return err == nil && !isMounted && !inPlace(path, places)
}

// ownMounts reads them once, since nothing in the sandbox can mount.
var ownMounts = sync.OnceValues(func() ([]*mountinfo.Info, error) { return mountinfo.GetMounts(nil) })

func inPlace(path string, places []string) bool {
	path = fsutil.RealPath(path)
	return slices.ContainsFunc(places, func(place string) bool { return fsutil.Within(path, fsutil.RealPath(place)) })
}
