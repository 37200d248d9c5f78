package eval

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A memo is the last clean result for one file. With it, an unchanged file costs no second process.
// It needs no version: any other build of the program finds another key, and replaces it.
type memo struct {
	Key    string `json:"key"` // a hash of this program's stamp and of the file's text
	Result Result `json:"result"`
}

type dirsKey struct{}

// WithMemos returns a context in which results are kept in the cache of d. In any other, every file is evaluated.
func WithMemos(ctx context.Context, d dirs.Dirs) context.Context {
	return context.WithValue(ctx, dirsKey{}, d)
}

// memoized returns the stored result for src, or else calls evaluate and stores its result.
// It stores nothing for a user who has never run anything.
func memoized(ctx context.Context, kind Kind, src *diag.Source, evaluate func() (Result, error)) (Result, error) {
	d, kept := ctx.Value(dirsKey{}).(dirs.Dirs)
	self, selfErr := os.Executable()
	program, err := os.Stat(self)
	if !kept || selfErr != nil || err != nil {
		return evaluate()
	}
	file := filepath.Join(d.Cache, "evaluated", fmt.Sprintf("%.12x", sha256.Sum256([]byte(fsutil.RealPath(src.File)))))
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%v %s %q %q", fsutil.StampOf(program), kind, src.File, src.Lines)))
	var m memo
	if data, _ := os.ReadFile(file); json.Unmarshal(data, &m) == nil && m.Key == key {
		return m.Result, nil
	}
	result, err := evaluate()
	if err != nil || result.JSON == nil || len(result.Diagnostics) > 0 {
		return result, err
	}
	if _, err := os.Stat(d.State); err == nil && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		data, _ := json.Marshal(memo{key, result})
		_ = os.WriteFile(file, data, 0o600) // a half-written memo does not parse, and so is ignored
	}
	return result, nil
}
