package mailbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"unsafe"
)

// A directDisk refuses what a disk that is opened for direct I/O would.
type directDisk struct{ *os.File }

func aligned(p []byte, offset int64) error {
	if len(p)%sector != 0 || offset%sector != 0 || uintptr(unsafe.Pointer(&p[0]))%sector != 0 {
		return fmt.Errorf("%d bytes at %d are not whole sectors", len(p), offset)
	}
	return nil
}

func (d directDisk) ReadAt(p []byte, offset int64) (int, error) {
	n, err := d.File.ReadAt(p, offset)
	return n, errors.Join(err, aligned(p, offset))
}

func (d directDisk) WriteAt(p []byte, offset int64) (int, error) {
	n, err := d.File.WriteAt(p, offset)
	return n, errors.Join(err, aligned(p, offset))
}

func pair(t *testing.T, ended <-chan struct{}) (runner, machine *Stream) {
	path := filepath.Join(t.TempDir(), "disk")
	if err := os.WriteFile(path, make([]byte, Size), 0o600); err != nil {
		t.Fatal(err)
	}
	open := func(side Side) *Stream {
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		s := Open(directDisk{f}, side, ended)
		t.Cleanup(func() { s.Close() })
		return s
	}
	return open(Runner), open(Machine)
}

func TestBytesComeBackWholeThroughManyTurnsOfTheRing(t *testing.T) {
	runner, machine := pair(t, nil)
	sent := make([]byte, 5*ringSize+123)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(sent)
	go func() {
		_, _ = io.CopyN(machine, machine, int64(len(sent)))
		machine.Close()
	}()
	go func() {
		sizes := rand.New(rand.NewPCG(1, 2))
		for rest := sent; len(rest) > 0; {
			n, _ := runner.Write(rest[:min(len(rest), 1+sizes.IntN(1<<sizes.IntN(22)))])
			rest = rest[max(n, 1):]
		}
	}()
	if got, err := io.ReadAll(runner); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("%d of %d bytes came back, or other ones: %v", len(got), len(sent), err)
	}
	if _, err := runner.Write([]byte("x")); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a write to a side that has closed: %v", err)
	}
}

func TestTheLastWordsOfASideThatIsGoneAreRead(t *testing.T) {
	ended := make(chan struct{})
	runner, machine := pair(t, ended)
	_, _ = machine.Write([]byte("last"))
	close(ended)
	if got, err := io.ReadAll(runner); err != nil || string(got) != "last" {
		t.Fatalf("%q, %v", got, err)
	}
}

func TestCountsThatCannotBeEndTheStream(t *testing.T) {
	for _, lie := range []header{{Sent: ringSize + 1}, {Sent: 1 << 63}, {Received: 1}} {
		runner, machine := pair(t, nil)
		machine.own.header = lie
		_ = machine.tell()
		if _, err := runner.Read(make([]byte, 1)); !errors.Is(err, errCounts) {
			t.Errorf("%+v: %v", lie, err)
		}
	}
}

func TestAHeaderThatIsHalfWrittenIsNoNews(t *testing.T) {
	ended := make(chan struct{})
	close(ended)
	runner, machine := pair(t, ended)
	_ = machine.tell()
	machine.own.first[checksumSize]++
	_, _ = machine.disk.WriteAt(machine.own.first, machine.own.offset)
	if got, err := io.ReadAll(runner); err != nil || len(got) > 0 {
		t.Fatalf("%q, %v", got, err)
	}
}
