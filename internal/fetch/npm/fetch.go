package npm

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Limits on one package.
const (
	maxBytes   = 4 << 30
	maxEntries = 200_000
)

// Progress is told of a download.
type Progress interface {
	io.Writer
	Begin(stage string, total int64)
	End()
}

// Fetch unpacks a package into dir, which it makes. After an error, dir holds files that have not been verified.
func (c *Client) Fetch(ctx context.Context, p plan.Package, dir string, progress Progress) error {
	m, err := c.manifest(ctx, p.Name, p.Version)
	if err != nil {
		return err
	}
	resp, err := c.get(ctx, p.Name, m.Dist.Tarball, "*/*")
	if err != nil {
		return fmt.Errorf("%s@%s: %w", p.Name, p.Version, err)
	}
	defer resp.Body.Close()
	progress.Begin("fetching "+p.Name+"@"+p.Version, max(0, resp.ContentLength))
	defer progress.End()
	sum := sha512.New()
	body := bufio.NewReaderSize(io.TeeReader(io.LimitReader(resp.Body, maxBytes), io.MultiWriter(sum, progress)), 1<<20)
	err = unpack(body, dir)
	if err == nil {
		_, err = io.Copy(io.Discard, body)
	}
	if err != nil {
		return fmt.Errorf("cannot unpack %s@%s: %w", p.Name, p.Version, err)
	}
	if "sha512-"+base64.StdEncoding.EncodeToString(sum.Sum(nil)) != p.Integrity {
		return advice.Errorf("if you expect that, pin it anew with  agentspec lock",
			"the registry's %s@%s is not the archive that was locked", p.Name, p.Version)
	}
	return nil
}

// unpack does as npm does: it drops each name's first element, and all but regular files.
func unpack(packed io.Reader, dir string) error {
	z, err := gzip.NewReader(packed)
	if err != nil {
		return err
	}
	var bytes int64
	archive := tar.NewReader(z)
	for entries := 0; ; entries++ {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		bytes += min(h.Size, maxBytes+1)
		if bytes > maxBytes || entries > maxEntries {
			return fmt.Errorf("it holds more than %d GiB or %d files", maxBytes>>30, maxEntries)
		}
		if h.Typeflag != tar.TypeReg {
			continue
		}
		_, name, _ := strings.Cut(strings.TrimPrefix(h.Name, "./"), "/")
		if !filepath.IsLocal(name) {
			return fmt.Errorf("%q lies outside the package", h.Name)
		}
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		_ = os.Remove(name) // A later entry replaces an earlier one.
		if err := fsutil.Create(name, archive, 0o644|fs.FileMode(h.Mode)&0o111); err != nil {
			return err
		}
	}
}
