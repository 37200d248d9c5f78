package store

import (
	"fmt"
	"io"
)

// HasCommit reports whether the store has a commit of that name. It is for a store that no sandbox has added to.
func (r *Reader) HasCommit(oid OID) bool {
	fmt.Fprintln(r.in, oid)
	header, _ := r.out.ReadString('\n')
	var kind string
	var size int64
	if _, err := fmt.Sscanf(header, string(oid)+" %s %d", &kind, &size); err != nil {
		return false // It is missing.
	}
	_, err := io.CopyN(io.Discard, r.out, size+1)
	return err == nil && kind == "commit"
}
