package guest

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/tree"
)

// Send writes an archive of a file or a directory, whose top is ".", to standard output.
func Send(args []string) (int, error) {
	if len(args) != 1 {
		return 0, errors.New("usage: send PATH")
	}
	source, err := filepath.Abs(expandHome(args[0]))
	if err != nil {
		return 0, err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	archive := tree.Archive{Writer: tar.NewWriter(out)}
	if err := archive.AddTree(source, "."); err != nil {
		return 0, err
	}
	if err := archive.Close(); err != nil {
		return 0, err
	}
	return 0, out.Flush()
}

// Receive unpacks such an archive from standard input at a path, or under a name within it if that is a directory.
func Receive(args []string) (int, error) {
	if len(args) != 2 {
		return 0, errors.New("usage: receive PATH NAME")
	}
	target := expandHome(args[0])
	if info, err := os.Stat(target); err == nil && info.IsDir() || strings.HasSuffix(target, "/") {
		target = filepath.Join(target, args[1])
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return 0, err
	}
	archive := tar.NewReader(bufio.NewReaderSize(os.Stdin, 64<<10))
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return 0, nil
		}
		if err != nil {
			return 0, err
		}
		if err := receiveEntry(filepath.Join(target, h.Name), h, archive); err != nil {
			return 0, err
		}
	}
}

func receiveEntry(path string, h *tar.Header, content io.Reader) error {
	if h.Typeflag == tar.TypeDir {
		return os.MkdirAll(path, 0o755)
	}
	if h.Typeflag != tar.TypeReg {
		return nil
	}
	// A copy that is cut short must not cost the file that was there.
	partial := fmt.Sprintf("%s/.agentspec-cp-%d", filepath.Dir(path), os.Getpid())
	defer os.RemoveAll(partial)
	if err := fsutil.Create(partial, content, fs.FileMode(h.Mode)&fs.ModePerm); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

func expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return os.Getenv("HOME") + path[1:]
	}
	return path
}

// Keep writes standard input to a file of some name in a new temporary directory, and prints its path.
func Keep(args []string) (int, error) {
	if len(args) != 1 {
		return 0, errors.New("usage: keep NAME")
	}
	dir, err := os.MkdirTemp("", "pasted-")
	if err != nil {
		return 0, err
	}
	path := filepath.Join(dir, args[0])
	if err := fsutil.Create(path, os.Stdin, 0o644); err != nil {
		return 0, err
	}
	_, err = fmt.Print(path)
	return 0, err
}
