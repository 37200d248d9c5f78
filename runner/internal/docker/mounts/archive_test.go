package mounts

import (
	"archive/tar"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// hostileArchives returns archives by the words with which they are refused.
func hostileArchives(t *testing.T) map[string][][]byte {
	archive := func(entries ...testenv.Entry) []byte {
		return testenv.Tar(t, append([]testenv.Entry{testenv.Dir(top)}, entries...)...)
	}
	file := func(name string) testenv.Entry { return testenv.File(name, "hostile") }
	var deep []testenv.Entry
	for depth := range maxEntryDepth + 1 {
		deep = append(deep, testenv.Dir(top+strings.Repeat("/d", depth+1)))
	}
	var huge bytes.Buffer
	huge.Write(archive()[:512])
	testenv.Check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "mount/huge", Size: maxBytes + 1}))

	return map[string][][]byte{
		"out of place": {
			archive(file("../escaped")),
			archive(file("/escaped")),
			archive(file("mount/../escaped")),
			archive(testenv.Dir("mount/.."), file("mount/../escaped")),
			archive(testenv.Dir("mount/a"), file("mount/a/../../escaped")),
			archive(file("mount//escaped")),
			archive(file("mount/.")),
			archive(file("mountain")),
			archive(file("mount/no/parent")),
			archive(testenv.Symlink("mount/link", "/"), file("mount/link/escaped")),
			archive(testenv.Symlink("mount/link", "/escaped"), file("mount/link")),
			archive(testenv.Dir("mount/a"), testenv.Symlink("mount/a", "/"), file("mount/a/escaped")),
			archive(testenv.Symlink(top, "/"), file("mount/escaped")),
			testenv.Tar(t, testenv.Symlink(top, "/"), file("mount/escaped")),
		},
		"hard link to a file outside": {
			archive(testenv.HardLink("mount/link", "/secret")),
			archive(testenv.HardLink("mount/link", "mount/../../secret")),
			archive(testenv.HardLink("mount/link", "mount/absent")),
			archive(testenv.HardLink("mount/link", top)),
			archive(testenv.Symlink("mount/s", "/secret"), testenv.HardLink("mount/link", "mount/s")),
			archive(testenv.Symlink("mount/s", "/"), testenv.HardLink("mount/link", "mount/s/secret")),
		},
		"a path in a mount has at most":  {archive(deep...), archive(file("mount/" + strings.Repeat("n", maxPath+1)))},
		"a mount holds at most 4 GiB":    {huge.Bytes()},
		"neither a file nor a directory": {testenv.Tar(t)},
		"unexpected EOF":                 {archive(file("mount/cut"))[:1027]},
		"invalid tar header":             {bytes.Repeat([]byte("x"), 1024)},
	}
}

func TestHostileArchives(t *testing.T) {
	for words, archives := range hostileArchives(t) {
		for i, archive := range archives {
			t.Run(fmt.Sprint(words, " ", i), func(t *testing.T) {
				// A container's changes to neither a bind nor a volume are kept.
				r := newRig(t, "/secret=key", "/work/src/a=1")
				for _, m := range []Mount{bind("/work/src", "/data"), named("store", "/data")} {
					container := newDisk()
					set := r.start(container, m)
					container.forged = archive
					fails(t, set.CopyOut(t.Context(), container), words)
				}
				r.agent.holds(t, "/secret=key /work/src/a=1")
				if r.bytes != 0 {
					t.Errorf("the store keeps %d bytes", r.bytes)
				}

				// The agent's archive reaches nothing of a container but the mount.
				set, _, err := r.attach(bind("/work/src", "/data"))
				testenv.Check(t, err)
				r.agent.forged = archive
				container := newDisk("/secret=key")
				fails(t, set.CopyIn(t.Context(), container), words)
				container.remove("/data")
				container.holds(t, "/secret=key")
			})
		}
	}
}

func TestACopyDropsDevicesAndPrivileges(t *testing.T) {
	r := newRig(t, "/work/")
	container := newDisk()
	set := r.start(container, bind("/work", "/data"))
	program := testenv.File("mount/program", "x")
	program.Mode = 0o6755
	program.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": "all"}
	container.forged = testenv.Tar(t,
		testenv.Dir(top), program, testenv.HardLink("mount/twin", "mount/program"), testenv.Symlink("mount/link", "/etc"),
		testenv.Entry{Header: tar.Header{Name: "mount/disk", Typeflag: tar.TypeBlock}},
		testenv.Entry{Header: tar.Header{Name: "mount/pipe", Typeflag: tar.TypeFifo}},
	)
	testenv.Check(t, set.CopyOut(t.Context(), container))
	r.agent.holds(t, "/work/link->/etc /work/program=x /work/twin=x")
	if got := r.agent.files["/work/program"]; got.Mode != 0o755 || len(got.PAXRecords) > 0 {
		t.Errorf("the program has the mode %o and the records %v", got.Mode, got.PAXRecords)
	}
}

func TestAMountIsBoundedAsAWhole(t *testing.T) {
	header := &tar.Header{Name: "mount/a", Size: 1}
	for _, full := range []walker{{bytes: maxBytes}, {headCount: maxEntries}, {names: maxNameBytes}} {
		fails(t, full.count(header), "a mount holds at most")
	}
}
