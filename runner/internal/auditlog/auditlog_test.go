package auditlog

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/test/testenv"
)

func hosts(path string) (all string, err error) {
	err = (&Reader{Path: path}).Read(func(e audit.Entry) error {
		all += e.Host + " "
		return nil
	})
	return all, err
}

func TestALineThatWasCutShortSpoilsNoOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	testenv.WriteFile(t, path, `{"version":1,"host":"first.test"}`+"\n"+`{"version":1,"ho`)
	log := New(path, func(s string) string { return s })
	log.Write(audit.Entry{Host: "next.test"})
	log.Close()
	if got, err := hosts(path); got != "first.test next.test " || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	for _, line := range []string{`{"version":2,"host":"a.test"}`, `{"host":["a.test"],"version":2}`} {
		testenv.WriteFile(t, path, line+"\n")
		if got, err := hosts(path); got != "" || !errors.Is(err, fsutil.ErrNewerFormat) {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
}
