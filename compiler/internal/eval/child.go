// Package eval turns a spec's text into data that fits the schema. CUE's
// types stop here.
//
// Two lines of CUE can exhaust time or memory, and a spec arrives with a clone.
// So [Decode] evaluates it in a child process: the calling program itself, which
// this package's init function takes over.
package eval

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	childName = "agentspec-eval"
	deadline  = 4 * time.Second
	maxHeap   = 320 << 20
	maxStack  = 32 << 20
	maxSpec   = 2 << 20 // bytes of evaluated JSON
)

// A Kind is a kind of file, named by its definition in the schema.
type Kind string

// The kinds of file.
const (
	Spec   Kind = "#Spec"
	Config Kind = "#Config"
	Policy Kind = "#Policy"
)

// A Result is an evaluated file. If there are diagnostics, JSON holds what is
// left without the faulty fields, or nothing.
type Result struct {
	JSON        json.RawMessage           `json:"json,omitempty"`
	Presets     json.RawMessage           `json:"presets,omitempty"` // every egress preset, if the spec names any
	Places      map[diag.Field]diag.Place `json:"places,omitempty"`
	Diagnostics diag.List                 `json:"diagnostics,omitempty"`
}

func init() {
	if len(os.Args) != 3 || os.Args[0] != childName {
		return
	}
	limitResources()
	data, err := io.ReadAll(os.Stdin)
	if err == nil {
		fmt.Println() // the result is the last line, whatever the program's other initializers have printed
		err = json.NewEncoder(os.Stdout).Encode(evaluate(Kind(os.Args[1]), os.Args[2], string(data)))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// limitResources bounds this process. The watchdog also ends a child whose parent was killed.
func limitResources() {
	debug.SetMaxStack(maxStack)
	debug.SetMemoryLimit(maxHeap * 3 / 4)
	limitAddressSpace()
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
		for end := time.Now().Add(2 * deadline); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
			metrics.Read(sample)
			if sample[0].Value.Uint64() > maxHeap {
				fmt.Fprintln(os.Stderr, "out of memory")
				break
			}
		}
		os.Exit(1)
	}()
}

// Decode evaluates the file in src, notes there the place of each field, and decodes the
// result's JSON, if it has any, into fields. All that the file causes is a diagnostic, not an error.
func Decode(ctx context.Context, kind Kind, src *diag.Source, fields any) (result Result, err error) {
	inChild := func() (Result, error) { return run(ctx, kind, src, "") }
	if kind == Policy { // a memo is the user's to edit, and an administrator's policy is not
		result, err = inChild()
	} else {
		result, err = memoized(ctx, kind, src, inChild)
	}
	if err != nil || result.JSON == nil {
		return result, err
	}
	maps.Copy(src.Places, result.Places)
	if err := json.Unmarshal(result.JSON, fields); err != nil {
		return result, fmt.Errorf("decoding %s once evaluated: %w", src.File, err)
	}
	return result, nil
}

// run evaluates src in a child process, whose standard input is input followed by the text of src.
func run(ctx context.Context, kind Kind, src *diag.Source, input string) (Result, error) {
	self, err := os.Executable()
	if err != nil {
		return Result{}, err
	}
	timed, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	var stdout, stderr bytes.Buffer
	child := program.Context{Env: []string{"GOMAXPROCS=2", "GOTRACEBACK=none", "MALLOC_ARENA_MAX=1"}}
	cmd := child.Command(timed, self, string(kind), src.File)
	cmd.Args[0] = childName
	cmd.Stdin = strings.NewReader(input + strings.Join(src.Lines, "\n"))
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err = cmd.Run()

	var exit *exec.ExitError
	var cause string
	switch log := stderr.String(); {
	case err == nil:
		var r Result
		out := bytes.TrimSpace(stdout.Bytes())
		err = json.Unmarshal(out[bytes.LastIndexByte(out, '\n')+1:], &r)
		return r, err
	case ctx.Err() != nil:
		return Result{}, ctx.Err()
	case timed.Err() != nil:
		cause = fmt.Sprintf("takes more than %v to evaluate", deadline)
	case !errors.As(err, &exit):
		return Result{}, fmt.Errorf("cannot start the spec's evaluator: %w", err)
	case strings.Contains(log, "stack exceeds"):
		cause = "recurses too deeply"
	case strings.Contains(log, "memory"):
		cause = fmt.Sprintf("needs more than %d MiB of memory to evaluate", maxHeap>>20)
	default:
		first, _, _ := strings.Cut(log, "\n")
		cause = fmt.Sprintf("crashed its evaluator (%v: %s)", err, text.Clip(first, 200))
	}
	d := src.At(diag.Pos{}, "the spec "+cause, "look for a comprehension, recursion or repetition that grows without bound")
	d.Source = ""
	return Result{Diagnostics: diag.List{d}}, nil
}
