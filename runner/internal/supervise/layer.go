package supervise

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A layer is what some steps wrote, as a tar archive that the guest makes.

const maxLayerBytes = 64 << 30

// systemPaths are never part of a layer.
var systemPaths = []string{"/proc", "/sys", "/dev", inside.GuestDir, inside.SecretsDir}

// setUpSandbox has the guest install the certificates, secrets and accounts of start, without running its command.
func setUpSandbox(g sandbox.Guest, start channel.Start) error {
	start.Command = []string{inside.Guest, "find", "."}
	exit, err := g.Run(start, io.Discard)
	if err != nil {
		return err
	}
	if exit.Status != 0 {
		return errors.New("the command did not start: " + text.Clip(exit.Failure, 500))
	}
	return nil
}

// beginLayer has the guest set the sandbox up for start, and then note what some trees hold.
func beginLayer(g sandbox.Guest, start channel.Start, roots, skip []string) error {
	if err := setUpSandbox(g, start); err != nil {
		return err
	}
	return workspace.SendArchive(g.Files, channel.FileOrder{Mark: roots, Skip: skip}, func(io.Writer) error { return nil })
}

// readLayer passes on each entry of what has changed since [beginLayer].
func readLayer(g sandbox.Guest, skip []string, use entryUser) error {
	return receiveLayer(g, channel.FileOrder{Changes: true, Skip: skip}, maxLayerBytes, use)
}

type entryUser = func(*tar.Header, io.Reader) error

// receiveLayer passes on each entry of the layer that order asks for, up to a number of bytes.
func receiveLayer(g sandbox.Guest, order channel.FileOrder, limit int64, use entryUser) error {
	stream, err := g.Files(order)
	if err != nil {
		return err
	}
	defer stream.Close()
	var total int64
	archive := tar.NewReader(bufio.NewReaderSize(stream, 64<<10))
	for {
		h, err := archive.Next()
		if err != nil {
			return fmt.Errorf("the files that it wrote were cut short: %w", err)
		}
		if h.Typeflag == tree.LayerEnd {
			return nil
		}
		total += min(h.Size, limit) + 512
		if total > limit {
			return fmt.Errorf("the files that it wrote hold more than %v", plan.Bytes(max(limit, 0)))
		}
		if err := use(h, archive); err != nil {
			return err
		}
	}
}

// saveLayer writes to a file those of the entries that keep agrees to.
func saveLayer(g sandbox.Guest, skip []string, file string, keep func(path string) bool) error {
	return writeLayer(file, keep, func(use entryUser) error { return readLayer(g, skip, use) })
}

// writeLayer is [saveLayer] for the entries that read passes on.
func writeLayer(file string, keep func(path string) bool, read func(entryUser) error) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	defer f.Close()
	out := bufio.NewWriterSize(f, 64<<10)
	archive := tar.NewWriter(out)
	err = read(func(h *tar.Header, content io.Reader) error {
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

// unpackLayer has the guest unpack a saved layer over its root.
func unpackLayer(g sandbox.Guest, file string, skip []string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	return workspace.SendArchive(g.Files, channel.FileOrder{Lay: "/", Skip: skip}, func(w io.Writer) error {
		_, err := io.Copy(w, f)
		return err
	})
}
