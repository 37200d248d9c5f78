package mounts

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestTheListingsOfAllContainersAreBoundedTogether(t *testing.T) {
	const full = "too many files together"
	r := newRig(t, "/work/a=1", "/work/b=1")
	r.listingLimit = 7 * entryBytes // That is room for two listings of the workspace.
	first := newDisk()
	stops := r.start(first, bind("/work", "/data"))

	twice, _, err := r.attach(bind("/work", "/data"), bind("/work", "/again"))
	testenv.Check(t, err)
	fails(t, twice.CopyIn(t.Context(), newDisk()), full)
	removed := r.start(newDisk(), bind("/work", "/data")) // The start that failed has kept nothing.

	readOnly := bind("/work", "/data")
	readOnly.ReadOnly = true
	r.start(newDisk(), readOnly)

	testenv.Check(t, stops.CopyOut(t.Context(), first))
	removed.Release()
	testenv.Check(t, twice.CopyIn(t.Context(), newDisk()))
}

func TestAContainerCannotGrowAListingPastTheBound(t *testing.T) {
	for _, m := range []Mount{bind("/work", "/data"), named("store", "/data")} {
		r := newRig(t, "/work/")
		r.listingLimit = 2 * entryBytes
		container := newDisk()
		set := r.start(container, m)
		container.put("/data/a=1", "/data/b=1")
		fails(t, set.CopyOut(t.Context(), container), "too many files together")
	}
}

func TestAListingKeepsNoRecordsOfItsArchive(t *testing.T) {
	const count, padding = 32, 512 << 10
	entries := []testenv.Entry{testenv.Dir(top)}
	for i := range count {
		long := fmt.Sprint(strings.Repeat("n", 200), i) // Only a PAX record can hold it.
		e := testenv.Symlink("mount/"+long, long)
		e.PAXRecords = map[string]string{"comment": strings.Repeat("x", padding)}
		entries = append(entries, e)
	}
	archive := testenv.Tar(t, entries...)
	before := liveBytes()
	files, err := walker{}.walk(func(w io.Writer) error {
		_, err := w.Write(archive)
		return err
	})
	testenv.Check(t, err)
	if kept := liveBytes() - before; kept > count*padding/4 {
		t.Errorf("a listing of %d files keeps %d bytes", count, kept)
	}
	runtime.KeepAlive([]any{entries, archive, files})
}

func liveBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
