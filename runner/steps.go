package runner

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

const (
	shownLines    = 40
	maxLayerBytes = 64 << 30
)

// systemPaths are never part of a layer.
var systemPaths = []string{"/proc", "/sys", "/dev", inside.GuestDir, inside.SecretsDir}

// steps are the shell commands of setup or prepare.
type steps struct {
	phase      string // the field of the spec whose egress they have
	title      string
	run, shown []string
	start      channel.Start
	vault      *secret.Vault
	notify     func(message string)
	progress   *os.File
}

func (s *supervisor) takeSteps(g sandbox.Guest, all steps) error {
	for i, line := range all.run {
		shown := line
		if i < len(all.shown) {
			shown = all.shown[i]
		}
		step := fmt.Sprintf("%s %d/%d", all.title, i+1, len(all.run))
		if len(all.run) == 1 && len(all.shown) == 1 { // whose title says it all
			step = all.title
		}
		all.notify(step + ": " + text.Clip(strings.Join(strings.Fields(shown), " "), 200))
		start, out := all.start, terminal.NewTail(all.progress, all.vault.Needles().MaskString)
		start.Command, start.Again, start.Limit = []string{"sh", "-ec", line}, true, s.work.Limit
		exit, err := g.Run(start, out)
		lines := out.End(shownLines)
		if err != nil {
			return fmt.Errorf("%s: %w", step, err)
		} else if exit.Status == 0 {
			continue
		}
		failure := &advice.Error{Err: fmt.Errorf("%s failed with status %d: %s", step, exit.Status, text.Clip(shown, 200)), Details: lines, Hint: "mend that step; those are the last lines of its output"}
		if exit.Failure != "" {
			failure.Details, failure.Hint = []string{text.Clip(exit.Failure, 500)}, "use an image that has a shell"
		} else if exit.Status == channel.StatusTimeLimit && s.work.Limit > 0 {
			failure.Hint = "it may have reached limits.time"
		}
		_ = s.Log(context.Background(), false, func(e audit.Entry) error {
			if e.Verdict == audit.Deny && e.Fix != "" {
				failure.Hint = fmt.Sprintf("it was denied %s; to allow that, add  %s: %s", e.Host, all.phase, e.Fix)
			}
			return nil
		})
		return failure
	}
	return nil
}

// mark has the guest set the sandbox up for start, and then note what some trees hold.
func mark(g sandbox.Guest, start channel.Start, roots, skip []string) error {
	start.Command = []string{inside.Guest, "find", "."}
	if exit, err := g.Run(start, io.Discard); err != nil || exit.Status != 0 {
		return cmp.Or(err, errors.New("the command did not start: "+text.Clip(exit.Failure, 500)))
	}
	return workspace.SendArchive(g.Files, channel.FileOrder{Mark: roots, Skip: skip}, func(io.Writer) error { return nil })
}

// readLayer passes on each entry of what has changed since the mark.
func readLayer(g sandbox.Guest, skip []string, use func(*tar.Header, io.Reader) error) error {
	stream, err := g.Files(channel.FileOrder{Changes: true, Skip: skip})
	if err != nil {
		return err
	}
	defer stream.Close()
	var total int64
	for archive := tar.NewReader(bufio.NewReaderSize(stream, 64<<10)); ; {
		h, err := archive.Next()
		if err != nil {
			return fmt.Errorf("the files that it wrote were cut short: %w", err)
		} else if h.Typeflag == tree.LayerEnd {
			return nil
		}
		if total += min(h.Size, maxLayerBytes) + 512; total > maxLayerBytes {
			return fmt.Errorf("the files that it wrote hold more than %d GiB", maxLayerBytes>>30)
		}
		if err := use(h, archive); err != nil {
			return err
		}
	}
}

// saveLayer writes to a file those of the entries that keep agrees to.
func saveLayer(g sandbox.Guest, skip []string, file string, keep func(path string) bool) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	defer f.Close()
	out := bufio.NewWriterSize(f, 64<<10)
	archive := tar.NewWriter(out)
	err = readLayer(g, skip, func(h *tar.Header, content io.Reader) error {
		if !keep("/" + h.Name) {
			return nil
		}
		if err := archive.WriteHeader(h); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	})
	if err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.Close()
}

// layFile has the guest lay a saved layer over its root.
func layFile(g sandbox.Guest, file string, skip []string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	return workspace.SendArchive(g.Files, channel.FileOrder{Lay: "/", Skip: skip}, func(w io.Writer) error { _, err := io.Copy(w, f); return err })
}
