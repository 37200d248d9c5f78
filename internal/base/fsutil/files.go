package fsutil

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf16"

	"github.com/google/renameio/v2"

	"github.com/agentspec/agentspec/internal/base/advice"
)

// ErrTooLarge is the error of a read that passed its limit.
var ErrTooLarge = errors.New("file too large")

// ErrNotRegular is the error for a symlink, directory or special file.
var ErrNotRegular = errors.New("not a regular file")

// ErrNewerFormat is the error for a file that a later release wrote.
var ErrNewerFormat = errors.New("written by a newer agentspec")

// NoFollow are the flags that open a file for reading without following a
// final symlink or waiting on a FIFO.
const NoFollow = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// ReadRegular reads a file that may have arrived with a clone. It refuses
// anything but a regular file of at most limit bytes.
func ReadRegular(path string, limit int64) ([]byte, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: ErrNotRegular}
	}
	f, err := os.OpenFile(path, NoFollow, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := ReadAll(f, limit)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, nil
}

// ReadAll reads r to its end, which must come within limit bytes.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, ErrTooLarge
	}
	return data, err
}

// Text drops a UTF-8 byte order mark and turns CRLF into LF.
func Text(data []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
}

// JSON encodes v for people to read: indented, with nothing escaped for HTML.
func JSON[T any](v T) ([]byte, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	err := enc.Encode(v)
	return b.Bytes(), err
}

// WriteJSON replaces the file at path in one step. It never writes through a symlink.
func WriteJSON[T any](path string, v T, perm fs.FileMode) error {
	data, err := JSON(v)
	if err != nil {
		return err
	}
	return WriteFile(path, data, perm)
}

// WriteFile replaces the file at path in one step. It never writes through a symlink.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	f, err := renameio.NewPendingFile(path, renameio.WithPermissions(perm), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// ReadJSON decodes a stored file whose "version" field must be version.
func ReadJSON[T any](path string, version int, limit int64) (T, error) {
	var v T
	data, err := ReadRegular(path, limit)
	if err != nil {
		return v, err
	}
	return DecodeJSON[T](path, data, version)
}

// DecodeJSON is [ReadJSON] for the bytes of the file at path.
func DecodeJSON[T any](path string, data []byte, version int) (T, error) {
	var v T
	data = Text(data)
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return v, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if err := CheckVersion(path, head.Version, version); err != nil {
		return v, err
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return v, nil
}

// CheckVersion refuses the file at path unless the format that it has is the one that is known.
func CheckVersion(path string, has, known int) error {
	if has > known {
		return advice.Errorf("upgrade agentspec",
			"%s was %w: it has format %d, and this one reads format %d", path, ErrNewerFormat, has, known)
	}
	if has != known {
		return fmt.Errorf("%s is damaged: it names no known format", path)
	}
	return nil
}

// DiskFull reports whether an error, one of git's included, comes of a full disk.
func DiskFull(err error) bool {
	message := strings.ToLower(fmt.Sprint(err))
	return strings.Contains(message, "no space left") ||
		strings.Contains(message, "quota exceeded") ||
		strings.Contains(message, "out of diskspace")
}

// DecodeText gives the same text however an editor saved it: with a byte order
// mark, with CRLF or CR, or in the UTF-16 of Windows PowerShell.
func DecodeText(data []byte) []byte {
	for _, order := range []interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}{binary.LittleEndian, binary.BigEndian} {
		if !bytes.HasPrefix(data, order.AppendUint16(nil, 0xfeff)) {
			continue
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	return bytes.ReplaceAll(Text(data), []byte("\r"), []byte("\n")) // To CUE, a lone CR does not end a comment.
}

// ReadWithin is [ReadRegular] for a name below root, whose symlinks are followed only as long as they stay there.
func ReadWithin(root, name string, limit int64) ([]byte, error) {
	actual := RealPath(filepath.Join(root, name))
	if !Within(actual, RealPath(root)) {
		return nil, fmt.Errorf("%s leads out of %s", name, root)
	}
	return ReadRegular(actual, limit)
}
