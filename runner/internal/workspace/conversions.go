package workspace

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/pack"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// The sandbox has neither the user's filters nor their keys. In their place it gets a filter that looks a file up in a
// table, which is a tree: stored/ID is what the commit has for the file ID on disk, and disk/ID is the reverse.
// So git status is clean, and git restore or git stash brings back the file and not an LFS pointer or a ciphertext.
// What the table lacks passes unchanged.
const (
	conversionsRef    = "refs/agentspec/conversions"
	lookUp            = `id=$(git hash-object -w --no-filters --stdin) && git cat-file blob $(git rev-parse -q --verify ` + conversionsRef
	conversionsConfig = `[filter "agentspec"]
	clean = ` + lookUp + `:stored/$id || echo $id)
	smudge = ` + lookUp + `:disk/$id || echo $id)
[diff "agentspec"]
	textconv = cat
`
)

const (
	sniffedBytes     = 8000 // Git takes a file for binary if it finds a NUL in this many.
	maxLineEndedFile = 32 << 20
)

// conversions are the files that the user's git stores otherwise than they are on disk.
type conversions struct {
	attributes []string // These are lines of a file of attributes.
	onDisk     map[store.OID]store.OID
}

// convert notes that the file e, which lies at name, is stored as another blob.
func (c *conversions) convert(name string, e pack.File, stored pack.ID, format pack.Format) {
	attributes := "filter=agentspec"
	isText, withoutCRs := sniff(name, e.Size, format)
	if withoutCRs == stored {
		attributes = "text eol=crlf" // Git can do that itself, also for a new version.
	} else {
		if isText {
			attributes += " diff=agentspec"
		}
		if c.onDisk == nil {
			c.onDisk = map[store.OID]store.OID{}
		}
		c.onDisk[store.OID(format.Hex(stored))] = store.OID(format.Hex(e.ID))
	}
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(patternFor(e.Path))
	c.attributes = append(c.attributes, fmt.Sprintf("\"%s\" %s\n", quoted, attributes))
}

// sniff reports whether a file is text. If its lines end in CRLF, it also returns the blob that it is with LF.
func sniff(name string, size int64, format pack.Format) (isText bool, withoutCRs pack.ID) {
	f, err := os.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return false, pack.ID{}
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, sniffedBytes))
	isText = err == nil && !slices.Contains(head, 0)
	if !isText || size > maxLineEndedFile || !bytes.Contains(head, []byte("\r\n")) {
		return isText, pack.ID{}
	}
	rest, err := fsutil.ReadAll(f, maxLineEndedFile)
	if err != nil {
		return true, pack.ID{}
	}
	content := bytes.ReplaceAll(append(head, rest...), []byte("\r\n"), []byte("\n"))
	withoutCRs, _ = format.Hash(int64(len(content)), bytes.NewReader(content)) // Reading memory cannot fail.
	return true, withoutCRs
}

// table returns the files of the tree at [conversionsRef], in order.
func (c *conversions) table() []pack.File {
	var files []pack.File
	for stored, disk := range c.onDisk {
		files = append(files,
			pack.File{Path: "disk/" + string(stored), Mode: 0o100644, ID: pack.ParseID(string(disk))},
			pack.File{Path: "stored/" + string(disk), Mode: 0o100644, ID: pack.ParseID(string(stored))})
	}
	slices.SortFunc(files, func(a, b pack.File) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(files, func(a, b pack.File) bool { return a.Path == b.Path })
}
