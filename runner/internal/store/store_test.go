package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// missing names an object that no store holds.
var missing = OID(strings.Repeat("1", 40))

func newStore(t *testing.T, objectFormat string) Store {
	t.Helper()
	s := Store(filepath.Join(testenv.TempDir(t), "store"))
	testenv.Check(t, s.Create(objectFormat))
	return s
}

// commitFiles makes a commit of only these regular files, given as contents by name.
func commitFiles(t *testing.T, s Store, files map[string]string) OID {
	t.Helper()
	commit, err := s.Commit(t.Context(), "", func(w Writer) error {
		for name, content := range files {
			if err := w.Put(name, Regular, int64(len(content)), strings.NewReader(content)); err != nil {
				return err
			}
		}
		return nil
	})
	testenv.Check(t, err)
	return commit
}

func newReader(t *testing.T, s Store) *Reader {
	t.Helper()
	r, err := s.Reader(t.Context())
	testenv.Check(t, err)
	t.Cleanup(r.Close)
	return r
}

// contents returns the files of a commit, as commitFiles takes them.
func contents(t *testing.T, s Store, commit OID) map[string]string {
	t.Helper()
	entries, err := s.Files(t.Context(), commit)
	testenv.Check(t, err)
	r := newReader(t, s)
	files := map[string]string{}
	for name, entry := range entries {
		files[name], err = r.Text(entry.OID)
		testenv.Check(t, err)
	}
	return files
}

func blobID(t *testing.T, content string) OID {
	t.Helper()
	oid, err := Hash(strings.NewReader(content), int64(len(content)), missing)
	testenv.Check(t, err)
	return oid
}

func TestModeOf(t *testing.T) {
	for mode, want := range map[fs.FileMode]Mode{
		0o644: Regular, 0o655: Regular, 0o700: Executable, fs.ModeSetuid | 0o755: Executable,
		fs.ModeSymlink | 0o777: Symlink, fs.ModeDir | 0o755: Absent, fs.ModeNamedPipe | 0o644: Absent,
	} {
		if got := ModeOf(mode); got != want {
			t.Errorf("%v: got %q, want %q", mode, got, want)
		}
	}
}

func TestNamesAndBytesComeBackAsTheyWent(t *testing.T) {
	files := map[string]string{
		".gitattributes": "* text eol=lf ident\n", "crlf": "$Id$\r\n", "empty": "", "dir/binary": "\x00\xff",
		`"quoted" \n`: "a", "line\nD empty": "b", "caf\xe9": "c", "tab\tname": "done\n",
	}
	for _, objectFormat := range []string{"sha1", "sha256"} {
		s := newStore(t, objectFormat)
		if got := contents(t, s, commitFiles(t, s, files)); !maps.Equal(got, files) {
			t.Errorf("%s: got %q, want %q", objectFormat, got, files)
		}
	}
}

func TestChangesRebuildTheResultInAnyOrder(t *testing.T) {
	s := newStore(t, "sha1")
	before := commitFiles(t, s, map[string]string{"same": "s", "edited": "1", "to-dir": "f", "to-file/a": "d"})
	want := map[string]string{"same": "s", "edited": "2", "to-dir/a": "f", "to-file": "d"}
	changes, err := s.Changes(t.Context(), before, commitFiles(t, s, want))
	testenv.Check(t, err)
	edit := Change{"edited", Entry{Regular, blobID(t, "1")}, Entry{Regular, blobID(t, "2")}}
	if len(changes) != 5 || changes[0] != edit {
		t.Fatalf("got %v", changes)
	}
	for range 2 {
		rebuilt, err := s.With(t.Context(), before, changes)
		testenv.Check(t, err)
		if got := contents(t, s, rebuilt); !maps.Equal(got, want) {
			t.Errorf("%v gave %q", changes, got)
		}
		slices.Reverse(changes)
	}
}

func TestChangesRefuseAPathIntoARepository(t *testing.T) {
	s := newStore(t, "sha1")
	planted := commitFiles(t, s, map[string]string{".g\u200cit/config": "x"})
	_, err := s.Changes(t.Context(), commitFiles(t, s, nil), planted)
	if err == nil || !strings.Contains(err.Error(), "not a path inside the workspace") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedCommitMovesNoRef(t *testing.T) {
	s := newStore(t, "sha1")
	first := commitFiles(t, s, map[string]string{"a": "1"})
	_, err := s.Commit(t.Context(), first, func(w Writer) error {
		return w.Put("short", Regular, 10, strings.NewReader("123"))
	})
	if !errors.Is(err, io.EOF) || !strings.Contains(err.Error(), "storing short") {
		t.Errorf("got %v", err)
	}
	latest, err := s.git().Output(t.Context(), nil, "rev-parse", "refs/latest")
	testenv.Check(t, err)
	if strings.TrimSpace(latest) != string(first) {
		t.Errorf("the latest commit is %s, want %s", latest, first)
	}
}

func TestBorrowedObjectsSurviveAMoveOfBothStores(t *testing.T) {
	root := testenv.TempDir(t)
	testenv.Check(t, os.Mkdir(root+"/old", 0o700))
	lender := Store(root + "/old/lender")
	borrower := Store(root + "/old/borrower")
	testenv.Check(t, lender.Create("sha1"))
	testenv.Check(t, borrower.Create("sha1"))
	files := map[string]string{"a": "lent"}
	commit := commitFiles(t, lender, files)
	testenv.Check(t, borrower.Borrow(string(lender)+"/objects"))
	testenv.Check(t, os.Rename(root+"/old", root+"/new"))
	if got := contents(t, Store(root+"/new/borrower"), commit); !maps.Equal(got, files) {
		t.Errorf("got %q", got)
	}
}

func TestReaderRefusesALostOrDamagedBlob(t *testing.T) {
	s := newStore(t, "sha1")
	_, err := newReader(t, s).Text(missing)
	if err == nil || !strings.Contains(err.Error(), "has lost object") {
		t.Errorf("a lost blob: %v", err)
	}

	// Git does not check that a loose object holds what its name says.
	_, err = s.git().Output(t.Context(), strings.NewReader("other"), "hash-object", "-w", "--stdin")
	testenv.Check(t, err)
	loose := func(oid OID) string { return fmt.Sprintf("%s/objects/%s/%s", s, oid[:2], oid[2:]) }
	testenv.Check(t, os.MkdirAll(filepath.Dir(loose(missing)), 0o700))
	testenv.Check(t, os.Rename(loose(blobID(t, "other")), loose(missing)))
	_, err = newReader(t, s).Text(missing)
	if err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("a damaged blob: %v", err)
	}
}

func TestSizesAndHeadsPassOverALostBlob(t *testing.T) {
	s := newStore(t, "sha1")
	commitFiles(t, s, map[string]string{"long": "0123456789", "short": "ab"})
	long := blobID(t, "0123456789")
	short := blobID(t, "ab")

	sizes, err := s.Sizes(t.Context(), []Change{{Old: Entry{Regular, missing}, New: Entry{Regular, long}}, {New: Entry{Regular, short}}})
	testenv.Check(t, err)
	if want := (map[OID]int64{missing: -1, long: 10, short: 2}); !maps.Equal(sizes, want) {
		t.Errorf("the sizes are %v, want %v", sizes, want)
	}

	var heads []string
	testenv.Check(t, s.Heads(t.Context(), []OID{long, missing, short}, 4, func(_ OID, head []byte, size int64) {
		heads = append(heads, fmt.Sprintf("%s of %d", head, size))
	}))
	if want := []string{"0123 of 10", "ab of 2"}; !slices.Equal(heads, want) {
		t.Errorf("the heads are %q, want %q", heads, want)
	}
}

func TestMerge(t *testing.T) {
	const base, theirs = "1\n2\n3\n4\n5\n", "1\n2\n3\n4\nfive\n"
	s := newStore(t, "sha1")
	commitFiles(t, s, map[string]string{"base": base, "theirs": theirs})
	r := newReader(t, s)
	for _, test := range []struct {
		name, ours string
		base       OID
		want       Merged
	}{
		{"separate edits", "one\n2\n3\n4\n5\n", blobID(t, base), Merged{Clean, "one\n2\n3\n4\nfive\n"}},
		{"the same edit", theirs, blobID(t, base), Merged{Clean, theirs}},
		{"overlapping edits", "1\n2\n3\n4\nV\n", blobID(t, base), Merged{Markers, "1\n2\n3\n4\n<<<<<<< mine\nV\n=======\nfive\n>>>>>>> -L\n"}},
		{"two new files", "1\n2\n3\n4\nV\n", "", Merged{Markers, "1\n2\n3\n4\n<<<<<<< mine\nV\n=======\nfive\n>>>>>>> -L\n"}},
		{"a binary file", "\x00\n2\n3\n4\n5\n", blobID(t, base), Merged{Outcome: NotText}},
	} {
		got, err := s.Merge(t.Context(), r, strings.NewReader(test.ours), test.base, blobID(t, theirs), Labels{"mine", "-L"})
		if err != nil || got != test.want {
			t.Errorf("%s: got %+v, %v", test.name, got, err)
		}
	}
}

func TestPatchAndCounts(t *testing.T) {
	s := newStore(t, "sha1")
	from := commitFiles(t, s, map[string]string{"text": "a\nb\n", "old": "moved\n"})
	to := commitFiles(t, s, map[string]string{"text": "a\nc\nd\n", "new": "moved\n", "binary": "\x00hidden\n", "*": "star\n"})
	for _, test := range []struct {
		options    PatchOptions
		has, lacks string
	}{
		{PatchOptions{}, "Binary files /dev/null and b/binary differ", "rename from"},
		{PatchOptions{Binary: true}, "GIT binary patch", "Binary files"},
		{PatchOptions{Renames: true}, "rename from old", "+moved"},
		{PatchOptions{Prefix: "sub/"}, "+++ b/sub/text", " b/text"},
		{PatchOptions{AsText: []string{"binary", "*"}}, "+\x00hidden", "b/text"},
		{PatchOptions{Without: []string{"*"}}, "b/text", "+star"},
	} {
		var patch strings.Builder
		testenv.Check(t, s.Patch(t.Context(), &patch, from, to, test.options))
		if got := patch.String(); !strings.Contains(got, test.has) || strings.Contains(got, test.lacks) {
			t.Errorf("%+v: want %q and no %q in:\n%s", test.options, test.has, test.lacks, got)
		}
	}

	counts, err := s.Counts(t.Context(), from, to, []string{"*", "new"})
	testenv.Check(t, err)
	want := map[string]Count{"text": {Added: 2, Removed: 1}, "old": {Removed: 1}, "binary": {Binary: true}}
	if !maps.Equal(counts, want) {
		t.Errorf("the counts are %v, want %v", counts, want)
	}
}
