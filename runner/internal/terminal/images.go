package terminal

import (
	"bytes"
	"image"
	_ "image/gif" // These three let image.DecodeConfig read their formats.
	_ "image/jpeg"
	_ "image/png"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	maxImages    = 8
	maxImageSize = 20 << 20
	// keepTime bounds how long the user's keys wait for a sandbox to take an image.
	keepTime = 15 * time.Second
)

var (
	imageExtensions = []string{".png", ".jpg", ".jpeg", ".gif", ".webp"}
	notInName       = regexp.MustCompile(`[^A-Za-z0-9._-]+`)
	controlOrEmpty  = regexp.MustCompile(`[\x00-\x1f\x7f]|^$`)
)

// KeepImage puts a file in the sandbox under a name, and returns its path there.
type KeepImage func(name string, data []byte) (path string, err error)

// A KeptPath takes a sandbox's answer to [KeepImage], and refuses one that is too long for a path.
type KeptPath []byte

func (k *KeptPath) Write(p []byte) (int, error) {
	if len(*k)+len(p) > 4096 {
		return 0, fsutil.ErrTooLarge
	}
	*k = append(*k, p...)
	return len(p), nil
}

// rewrite returns a paste with the sandbox's paths for the host's, or unchanged unless it is only paths of images.
func (keep KeepImage) rewrite(paste string) string {
	trimmed := strings.TrimSpace(paste)
	paths, images := readImages([]string{trimmed})
	if images == nil {
		paths, images = readImages(splitPaths(trimmed))
	}
	if images == nil {
		return paste
	}
	kept := make(chan []string, 1)
	go func() { kept <- keep.all(paths, images) }()
	select {
	case inner := <-kept:
		if inner != nil {
			return strings.Replace(paste, trimmed, strings.Join(inner, " "), 1)
		}
	case <-time.After(keepTime):
	}
	return paste
}

// all returns nil unless the sandbox takes each image.
func (keep KeepImage) all(paths []string, images [][]byte) (inner []string) {
	for i, data := range images {
		path, err := keep(notInName.ReplaceAllString(filepath.Base(paths[i]), "-"), data)
		if err != nil || controlOrEmpty.MatchString(path) {
			return nil
		}
		inner = append(inner, text.Shell(path))
	}
	return inner
}

// splitPaths undoes the quotes and backslashes with which terminals write dropped files. It expands nothing.
func splitPaths(paste string) []string {
	parser := &shellwords.Parser{}
	words, err := parser.Parse(paste)
	if err != nil || parser.Position >= 0 || len(words) > maxImages {
		return nil
	}
	return words
}

// readImages returns nothing unless each word names an image.
func readImages(words []string) (paths []string, images [][]byte) {
	for _, word := range words {
		path := hostPath(word)
		if !filepath.IsAbs(path) || !slices.Contains(imageExtensions, strings.ToLower(filepath.Ext(path))) {
			return nil, nil
		}
		data, err := fsutil.ReadRegular(path, maxImageSize)
		if err != nil || !isImage(data) {
			return nil, nil
		}
		paths = append(paths, path)
		images = append(images, data)
	}
	return paths, images
}

func hostPath(word string) string {
	if rest, ok := strings.CutPrefix(word, "~/"); ok {
		home, _ := os.UserHomeDir() // Without one the path is relative, and so no image's.
		return filepath.Join(home, rest)
	}
	if u, err := url.Parse(word); err == nil && u.Scheme == "file" && (u.Host == "" || u.Host == "localhost") {
		return u.Path
	}
	return word
}

func isImage(data []byte) bool {
	_, _, err := image.DecodeConfig(bytes.NewReader(data))
	return err == nil || http.DetectContentType(data) == "image/webp"
}
