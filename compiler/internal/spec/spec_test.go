package spec

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

func load(t *testing.T, text string) (*Spec, diag.List) {
	t.Helper()
	t.Chdir(t.TempDir())
	testenv.WriteFile(t, Name, text)
	spec, diags, err := Load(t.Context(), Name)
	testenv.Check(t, err)
	return spec, diags
}

func TestLimitsAreReadAsPeopleMeanThem(t *testing.T) {
	for field, want := range map[string]plan.Limits{
		`memory: "512m"`: {Memory: 512 << 20}, `memory: "512 MB"`: {Memory: 512 << 20}, `memory: "512Mi"`: {Memory: 512 << 20},
		`memory: "4G"`: {Memory: 4 << 30}, `memory: "4GiB"`: {Memory: 4 << 30}, `memory: "1.5gb"`: {Memory: 3 << 29},
		`memory: 4G`: {Memory: 4 << 30}, `memory: 4Gi`: {Memory: 4 << 30}, `memory: 134217728`: {Memory: 128 << 20},
		`time: "90m"`: {Time: 5400}, `time: "1h30m"`: {Time: 5400}, `time: "1.5 hours"`: {Time: 5400}, `time: "90 mins"`: {Time: 5400},
		`time: "2d"`: {Time: 172800}, `time: "500ms"`: {Time: 0.5}, `cpus: 0.5`: {CPUs: 0.5},
	} {
		if spec, diags := load(t, "image: \"host\"\nlimits: "+field); len(diags) > 0 || spec.Plan.Limits != want {
			t.Errorf("%s: got %+v %v, want %+v", field, spec.Plan, diags, want)
		}
	}
	for _, field := range []string{`memory: "-1g"`, `memory: "1,5g"`, `memory: "99999999999999999999t"`, `memory: 0`, `time: "90"`, `time: ""`, `time: "1 month"`, `time: "999999999999d"`} {
		if _, diags := load(t, "image: \"host\"\nlimits: "+field); len(diags) != 1 {
			t.Errorf("%s: got %v, want one error", field, diags)
		}
	}
}

func TestImagesAreNamedInFull(t *testing.T) {
	for name, want := range map[string]string{
		"golang:1.26": "docker.io/library/golang:1.26", "acme/app": "docker.io/acme/app:latest",
		"registry.test:5000/app:1": "registry.test:5000/app:1", "oci:a/../b/:v1": "oci:./b:v1",
	} {
		if spec, diags := load(t, fmt.Sprintf("image: %q", name)); len(diags) > 0 || spec.Plan.Image.Ref != want {
			t.Errorf("%s: got %+v %v, want %s", name, spec.Plan, diags, want)
		}
	}
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	const text = "image: \"host\"\nenv: A: \"\"\"\n\té\n\t$TWO\n\t\"\"\"\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	want, wantDiags := load(t, text)
	for _, saved := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), string(wide)} {
		if got, diags := load(t, saved); !reflect.DeepEqual(got.Plan, want.Plan) || !reflect.DeepEqual(diags, wantDiags) || len(diags) != 1 {
			t.Errorf("%q: got %+v %v", saved, got.Plan, diags)
		}
	}
}

func TestASpecThatExplodesIsRefused(t *testing.T) {
	doubling := `_s0: "0123456789abcdef"` + "\n"
	for i := range 40 {
		doubling += fmt.Sprintf("_s%d: _s%d + _s%[2]d\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"loop":     {"import \"list\"\n_r: list.Range(0, 2000, 1)\n_x: [for a in _r for b in _r for c in _r if a < 0 {a}]", "evaluate"},
		"doubling": {doubling + "env: A: _s40", "memory"},
		"output":   {strings.Split(doubling, "_s19:")[0] + "env: A: _s18", "evaluates to more than 2 MiB"},
		"depth":    {"_x: " + strings.Repeat("[", 400_000), ""},
		"size":     {strings.Repeat("// padding\n", 100_000), "larger than 1 MiB"},
	} {
		spec, diags := load(t, c.text+"\nimage: \"host\"\n")
		if spec.Plan != nil || len(diags) != 1 || !strings.Contains(diags[0].Message, c.want) {
			t.Errorf("%s: got %.300v, want one error with %q", name, diags, c.want)
		}
	}
	var usage syscall.Rusage
	testenv.Check(t, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage))
	if runtime.GOOS == "linux" && !testenv.Race && usage.Maxrss > 512<<10 {
		t.Errorf("an evaluator grew to %d KiB", usage.Maxrss)
	}
}
