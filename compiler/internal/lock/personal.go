package lock

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Personalize returns a copy of s with the user's own grants and agent. What those need pinned is no
// business of agent.lock, and goes in the file at path. Mistakes are an error of type [diag.List].
func Personalize(ctx context.Context, s *spec.Spec, user spec.Personal, path string, how Fetching) (*spec.Spec, error) {
	old, err := readOwn(path)
	if err != nil {
		return nil, err
	}
	personal := s.Copy()
	p := &pinning{Spec: personal, Fetching: how, mode: Missing, known: old, next: old}
	if err := personal.Add(ctx, user, p); err != nil {
		return nil, cmp.Or(p.denied, err)
	}
	// The spec's agent may be gone, and another may have come.
	p.next.Private = slices.Concat(old.Private, p.private)
	personal.Plan.Private = nil
	grantLogins(personal, slices.Concat(s.Plan.Private, p.next.Private))
	if !p.addedPin {
		return personal, nil
	}
	return personal, writeOwn(path, p.next)
}

// AddOneOff gives a copy of a spec the grants of one run. A preset among them follows the user's own mirror,
// which is pinned in the file at path. What a clone's lock or image names would need approval.
func AddOneOff(ctx context.Context, s *spec.Spec, o spec.OneOff, path string, how Fetching) (diag.List, error) {
	old, err := readOwn(path)
	if err != nil {
		return nil, err
	}
	how.Ask = nil
	p := &pinning{Spec: s, Fetching: how, mode: Missing, known: old, next: old}
	diags, err := s.AddOneOff(ctx, o, p)
	if err != nil || !p.addedPin {
		return diags, err
	}
	return diags, writeOwn(path, p.next)
}

// readOwn reads a lock of the user's own, which is empty until it is first written.
func readOwn(path string) (lockFile, error) {
	own, err := readFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return lockFile{}, advice.Wrap(err, "have it written anew with  agentspec lock")
	}
	own.Version = version
	return own, nil
}

func writeOwn(path string, own lockFile) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return fsutil.WriteJSON(path, own, 0o600)
}
