package tree

import (
	"archive/tar"
	"bytes"
	"os"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestALayerRemovesNothingThatIsSkipped(t *testing.T) {
	for _, h := range []*tar.Header{
		Whiteout("opt"), Whiteout("opt/tool"), Whiteout("opt/tool/data"),
		{Name: "opt/tool", Mode: 0o644}, {Name: "opt", Typeflag: tar.TypeSymlink, Linkname: "other"},
	} {
		dir := testenv.TempDir(t)
		testenv.WriteFile(t, dir+"/opt/tool/data/file", "the user's")
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		testenv.Check(t, archive.WriteHeader(h))
		testenv.Check(t, archive.Close())
		testenv.Check(t, ApplyLayer(&layer, dir, []string{dir + "/opt/tool/data"}))
		if _, err := os.Stat(dir + "/opt/tool/data/file"); err != nil {
			t.Errorf("after %s: %v", h.Name, err)
		}
	}
}
