package risk

import (
	"bytes"
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// The reasons for marking a file that git's diff would not show.
const (
	wasText      = "it was text, and is now binary to git"
	binaryScript = "it is a script or source file that is binary to git"
)

// headSize is how much of a file is read to judge it.
const headSize = 1 << 20

// sourceExtensions and sourceNames are those of files that some program runs as text.
var (
	sourceExtensions = strings.Fields(".sh .bash .zsh .ksh .fish .ps1 .bat .cmd .py .rb .pl .pm .php .lua .r .tcl .awk .js .cjs .mjs " +
		".jsx .ts .cts .mts .tsx .vue .svelte .html .go .rs .c .h .cc .cpp .hpp .java .kt .kts .scala .groovy .gradle .cs " +
		".swift .ex .exs .el .vim .nix .tf .mk .cmake .gemspec")
	sourceNames = strings.Fields("makefile gnumakefile dockerfile containerfile gemfile rakefile justfile configure cmakelists.txt")
)

// otherFormats holds how some binary formats start that package http does not know: programs, archives and databases.
var otherFormats = []string{
	"\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "!<arch>\n", "SQLite format 3\x00", "\xfd7zXZ\x00", "\x28\xb5\x2f\xfd",
}

// A sample is what the start of one version of a file says about it.
type sample struct {
	binary    bool // to git, for a NUL or for its size
	text      bool // to git, and not empty
	known     bool // as a binary format, such as PNG
	shebang   bool
	shellRuns bool // A shell takes any file for a script, unless its first line has a NUL.
	readable  bool // A person could make sense of it as text.

	mayHaveMarkers bool // It is text, and its start has the markers of a sync or is not all of it.
}

func sampleOf(head []byte, size int64) sample {
	const gitLooksAt = 8000
	nul := bytes.IndexByte(head[:min(len(head), gitLooksAt)], 0)
	if nul < 0 {
		large := size > store.MaxText
		s := sample{binary: large, text: !large && size > 0, shebang: hasShebang(head), shellRuns: true, readable: true}
		s.mayHaveMarkers = s.text && (size > headSize || countMarkers(head) > 0)
		return s
	}
	const shellLooksAt = 80
	s := sample{binary: true, known: isKnownFormat(head), shebang: hasShebang(head)}
	s.shellRuns = nul >= shellLooksAt || bytes.IndexByte(head[:nul], '\n') >= 0
	s.readable = !s.known && (startsWithALine(head) || mostlyText(head))
	return s
}

func hasShebang(head []byte) bool { return bytes.HasPrefix(head, []byte("#!")) }

func isKnownFormat(head []byte) bool {
	if slices.ContainsFunc(otherFormats, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }) {
		return true
	}
	// The signature of a bitmap is two letters, with which a script may start as well.
	kind := http.DetectContentType(head)
	return kind != "application/octet-stream" && kind != "image/bmp" && !strings.HasPrefix(kind, "text/")
}

func isOdd(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) }

// startsWithALine reports whether a file has a whole line of text before anything else.
func startsWithALine(head []byte) bool {
	const shortest = 4 // A few bytes of any file may look like text by chance.
	start := head
	if odd := bytes.IndexFunc(head, isOdd); odd >= 0 {
		start = head[:odd]
	}
	return bytes.LastIndexByte(start, '\n') >= shortest
}

// mostlyText reports whether, padding aside, at most one character in five is one that text does not have.
func mostlyText(head []byte) bool {
	var odd, total int
	for _, r := range string(bytes.Trim(head, "\x00")) {
		total++
		if isOdd(r) {
			odd++
		}
	}
	return total > 0 && odd*5 <= total
}

// samples reads the start of each file that the store has.
func samples(ctx context.Context, s store.Store, files []store.Entry) (map[store.OID]sample, error) {
	var oids []store.OID
	for _, file := range files {
		if file.Mode.IsFile() {
			oids = append(oids, file.OID)
		}
	}
	found := map[store.OID]sample{}
	err := s.Heads(ctx, oids, headSize, func(oid store.OID, head []byte, size int64) { found[oid] = sampleOf(head, size) })
	return found, err
}

// sampleChanges reads the new version of each change, and the old version where the new one is binary.
func sampleChanges(ctx context.Context, s store.Store, changes []store.Change) (before, after map[store.OID]sample, err error) {
	var newFiles, oldFiles []store.Entry
	for _, c := range changes {
		newFiles = append(newFiles, c.New)
	}
	after, err = samples(ctx, s, newFiles)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range changes {
		if after[c.New.OID].binary {
			oldFiles = append(oldFiles, c.Old)
		}
	}
	before, err = samples(ctx, s, oldFiles)
	return before, after, err
}

// hides returns why a change may hide code from someone who reads git's diff, or "".
func hides(c store.Change, before, after sample) string {
	name := fold(path.Base(c.Path))
	isSource := slices.Contains(sourceExtensions, path.Ext(name)) || slices.Contains(sourceNames, name)
	// Pictures often have the execute bit by accident.
	isCommand := c.New.Mode == store.Executable && after.shellRuns && (!after.known || path.Ext(name) == "")
	switch {
	case !after.binary || c.New == c.Old:
		return ""
	case before.text:
		return wasText
	case after.shebang || isSource || isCommand:
		return binaryScript
	}
	return ""
}

// textMarks returns the reason for each change that is marked because it may hide code, or for what is left of a conflict.
func textMarks(ctx context.Context, s store.Store, changes []store.Change) (map[string]string, error) {
	before, after, err := sampleChanges(ctx, s, changes)
	if err != nil {
		return nil, err
	}
	marks := map[string]string{}
	for _, c := range changes {
		if reason := hides(c, before[c.Old.OID], after[c.New.OID]); reason != "" {
			marks[c.Path] = reason
		}
	}
	return marks, markUnresolved(ctx, s, changes, after, marks)
}

// Disguised returns the paths of those changes, all binary to git, that a person should be shown as text.
func Disguised(ctx context.Context, s store.Store, binary []store.Change) (map[string]bool, error) {
	before, after, err := sampleChanges(ctx, s, binary)
	if err != nil {
		return nil, err
	}
	disguised := map[string]bool{}
	for _, c := range binary {
		disguised[c.Path] = after[c.New.OID].readable || hides(c, before[c.Old.OID], after[c.New.OID]) != ""
	}
	return disguised, nil
}
