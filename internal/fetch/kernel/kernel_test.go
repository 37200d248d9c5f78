package kernel

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

func armImage(version string) []byte {
	image := make([]byte, 4096)
	copy(image[0x38:], "ARM\x64"+version)
	return image
}

func TestAKernelIsFetchedAndHeldToItsPin(t *testing.T) {
	served := armImage("1")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		z := gzip.NewWriter(w)
		_, _ = z.Write(served)
		z.Close()
	}))
	defer server.Close()
	defer func(own *http.Client) { http.DefaultClient = own }(http.DefaultClient)
	http.DefaultClient = server.Client()

	pin, err := Resolve(t.Context(), server.URL)
	testenv.Check(t, err)
	cache := t.TempDir()
	dir, err := Unpacked(t.Context(), cache, server.URL, pin, Virtio)
	testenv.Check(t, err)
	if got, _ := os.ReadFile(filepath.Join(dir, Plain)); pin.Platform != plan.ARM64 || !bytes.Equal(got, served) {
		t.Errorf("pinned %+v, and unpacked %d bytes", pin, len(got))
	}
	served = armImage("2")
	if _, err := Unpacked(t.Context(), t.TempDir(), server.URL, pin, Virtio); err == nil || !strings.Contains(err.Error(), "not the kernel that the lock pins") {
		t.Errorf("another kernel gives %v", err)
	}
	if _, err := Unpacked(t.Context(), cache, server.URL+"/other", pin, Virtio); err == nil {
		t.Error("a kernel of the cache passes under another name")
	}
}

// A spec must not be able to have the digest of just any file written to its lock.
func TestOtherFilesAreNotPinned(t *testing.T) {
	key := filepath.Join(t.TempDir(), "key")
	testenv.WriteFile(t, key, strings.Repeat("private", 1000))
	for _, path := range []string{key, "/bin/sh", "/dev/zero", filepath.Dir(key)} {
		if pin, err := Resolve(t.Context(), path); err == nil {
			t.Errorf("%s is pinned as %+v", path, pin)
		}
	}
}

func FuzzFormats(f *testing.F) {
	bzImage := make([]byte, 2048)
	copy(bzImage[bzImageMagicAt:], "HdrS")
	copy(bzImage[payloadAt:], "\x00\x02\x00\x00\x10")
	files := testenv.Tar(f, testenv.File("boot/vmlinuz-1", string(armImage(""))), testenv.File("lib/modules/1/overlay.ko", "module"))
	f.Add(bzImage)
	f.Add(append([]byte("!<arch>\ndata.tar        0           0     0     100644  6656      `\n"), files...))
	f.Fuzz(func(t *testing.T, data []byte) {
		image, err := open(data, &keeper{[]string{"overlay"}, func(name string, _ io.Reader) error {
			if filepath.Base(name) != name {
				t.Fatalf("a module is called %q", name)
			}
			return nil
		}})
		if err != nil {
			return
		}
		if plain, err := uncompressed(image); err == nil && len(plain) > maxSize || platformOf(image) == "" {
			t.Fatal("it is taken for a kernel")
		}
	})
}
