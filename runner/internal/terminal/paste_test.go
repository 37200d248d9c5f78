package terminal

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// imagesDir has an image with a space in its name, and some files that only look like one.
func imagesDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{
		"a b.png": picture.Bytes(), "c.png": picture.Bytes(), "picture.txt": picture.Bytes(), "text.png": []byte("a key"),
		"large.png": append(picture.Bytes(), make([]byte, maxImageSize)...),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("c.png", filepath.Join(dir, "link.png")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func forwarded(in io.Reader) string {
	out, _ := io.ReadAll(ForwardImages(in, func(name string, _ []byte) (string, error) { return "/in/" + name, nil }))
	return string(out)
}

func TestAPastedImageGetsAPathInside(t *testing.T) {
	dir := imagesDir(t)
	t.Setenv("HOME", dir)
	for paste, want := range map[string]string{
		"DIR/a b.png":             "/in/a-b.png",
		`DIR/a\ b.png `:           "/in/a-b.png ",
		"'DIR/a b.png' DIR/c.png": "/in/a-b.png /in/c.png",
		`"DIR/a b.png"`:           "/in/a-b.png",
		"file://DIR/a%20b.png\r":  "/in/a-b.png\r",
		"~/c.png":                 "/in/c.png",
	} {
		paste = strings.ReplaceAll(paste, "DIR", dir)
		in := io.MultiReader(strings.NewReader("x"+pasteStart), iotest.OneByteReader(strings.NewReader(paste+pasteEnd+"y")))
		if got := forwarded(in); got != "x"+pasteStart+want+pasteEnd+"y" {
			t.Errorf("%q gives %q", paste, got)
		}
	}
}

func TestOtherInputPassesUnchanged(t *testing.T) {
	dir := imagesDir(t)
	for _, in := range []string{
		"DIR/c.png", "<see DIR/c.png>", "<DIR/c.png; ls>", "<DIR/c.png DIR/absent.png>", "<file://elsewhere.test" + "DIR/c.png>",
		"<DIR/text.png>", "<DIR/picture.txt>", "<DIR/large.png>", "<DIR/link.png>", "<DIR/c.png", "<>", "\x1b",
		"\x1b]l<DIR/c.png>\x1b\\", "\x1b]l\a<DIR/c.png>", "\x1bP0$r\x1b\\<DIR/c.png>", "\x9dl<DIR/c.png>",
	} {
		in = strings.NewReplacer("DIR", dir, "<", pasteStart, ">", pasteEnd).Replace(in)
		if got := forwarded(strings.NewReader(in)); got != in {
			t.Errorf("%q gives %q", in, got)
		}
	}
}

func TestOnlySilenceEndsAReply(t *testing.T) {
	paste := pasteStart + imagesDir(t) + "/c.png" + pasteEnd
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		go func() {
			_, _ = io.WriteString(w, "\x1b]l")
			_, _ = io.WriteString(w, paste)
			time.Sleep(replyPause)
			_, _ = io.WriteString(w, paste)
		}()
		filter := ForwardImages(r, func(string, []byte) (string, error) { return "/in", nil })
		next := func() string {
			buffer := make([]byte, 4096)
			n, _ := filter.Read(buffer)
			return string(buffer[:n])
		}
		next()
		time.Sleep(time.Minute) // The sandbox stops reading in the middle of a reply.
		if got := next(); got != paste {
			t.Errorf("within a reply: %q", got)
		}
		if got := next(); got != pasteStart+"/in"+pasteEnd {
			t.Errorf("after a silence: %q", got)
		}
	})
}
