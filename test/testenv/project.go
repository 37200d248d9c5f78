package testenv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait, so that a fault fails its test instead of hanging it.
var patience = func() time.Duration {
	if Race { // which makes unpacking a kernel or an agent take minutes
		return 15 * time.Minute
	}
	if Long() { // Several emulated machines then share each core.
		return 10 * time.Minute
	}
	return 2 * time.Minute
}()

// A Project is a scratch git repository with a spec, and a scratch user to go with it.
type Project struct {
	T        testing.TB
	Root     string // holds all the rest
	Dir      string // the workspace
	Home     string
	Env      []string
	Runtime  Runtime
	Patience time.Duration // for a command, if it is not the usual
	image    string
}

// NewProject returns a project whose spec names image and nothing else.
func NewProject(t testing.TB, rt Runtime, image string) *Project {
	t.Helper()
	root := TempDir(t)
	p := &Project{T: t, Root: root, Dir: filepath.Join(root, "repo"), Home: filepath.Join(root, "home"), Runtime: rt, image: image}
	p.Env = append(rt.Environ(t), "HOME="+p.Home, "TERM=xterm-256color", "GIT_CONFIG_NOSYSTEM=1")
	if rt.Target == "bochs" {
		p.Patience = 15 * time.Minute
	}
	if rt.Machine() { // unpacking a kernel takes seconds
		Check(t, os.MkdirAll(p.Home+"/.cache/agentspec", 0o700))
		Check(t, os.MkdirAll(kernelCache(), 0o700))
		Check(t, os.Symlink(kernelCache(), p.Home+"/.cache/agentspec/kernels"))
	}
	WriteFile(t, filepath.Join(p.Home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.test\n")
	p.Spec("")
	p.Sh("git init -q")
	return p
}

// State returns agentspec's state directory.
func (p *Project) State() string { return filepath.Join(p.Home, ".local/state/agentspec") }

// AwaitSpare waits for the copy that is made for the next run in a large repository.
func (p *Project) AwaitSpare() {
	p.T.Helper()
	made := func() bool {
		found, _ := filepath.Glob(p.State() + "/workspaces/*/spares/latest")
		return len(found) > 0
	}
	if !within(max(p.Patience, patience), made) {
		p.T.Fatal("no spare copy was made")
	}
}

// Spec writes a spec with the project's image and more fields.
func (p *Project) Spec(fields string) { p.SpecWith(p.image, fields) }

// SpecWith writes a spec with another image.
func (p *Project) SpecWith(image, fields string) {
	if p.Runtime.Machine() {
		fields += fmt.Sprintf("\nvm: kernel: %q", Kernel())
	}
	if p.Runtime.Target == "kubernetes" {
		fields += fmt.Sprintf("\nkubernetes: registry: *%q | string", Repository(p.T))
	}
	if p.Runtime.Target == "tart" {
		image, fields = "host", fields+fmt.Sprintf("\noverrides: tart: image: %q", image)
	}
	p.Write("agent.cue", fmt.Sprintf("image: %q\n%s\n", image, fields))
}

// Write writes a file of the workspace.
func (p *Project) Write(name, content string) {
	p.T.Helper()
	WriteFile(p.T, filepath.Join(p.Dir, name), content)
}

// Read returns a file of the workspace.
func (p *Project) Read(name string) string {
	p.T.Helper()
	data, err := os.ReadFile(filepath.Join(p.Dir, name))
	Check(p.T, err)
	return string(data)
}

// Command prepares a program of the host, or agentspec, to run in the workspace.
func (p *Project) Command(program string, args ...string) *exec.Cmd {
	if program == "agentspec" {
		program = filepath.Join(Bin(), program)
	}
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(p.Patience, patience))
	p.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.Dir, p.Env, time.Second
	return cmd
}

// RunCommand prepares agentspec to run a shell script in the sandbox, with its grants approved.
func (p *Project) RunCommand(script string) *exec.Cmd {
	return p.Command("agentspec", "run", "--trust", "--target", string(p.Runtime.Target), "--", "sh", "-c", script)
}

// Run runs a shell script in the sandbox.
func (p *Project) Run(script string) Result { return p.Start(p.RunCommand(script)).Wait() }

// Agentspec runs agentspec.
func (p *Project) Agentspec(args ...string) Result {
	return p.Start(p.Command("agentspec", args...)).Wait()
}

// Sh runs a script on the host, which must succeed, and returns its output.
func (p *Project) Sh(script string) string {
	p.T.Helper()
	return p.Start(p.Command("sh", "-ec", script)).Wait().OK().Stdout
}

// A Buffer collects output that a test reads meanwhile.
type Buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// A Process is a command that has been started.
type Process struct {
	*exec.Cmd
	Out, Errs Buffer
	t         testing.TB
	patience  time.Duration
}

// Start starts cmd, collecting whichever of its outputs is not set.
func (p *Project) Start(cmd *exec.Cmd) *Process {
	p.T.Helper()
	proc := &Process{Cmd: cmd, t: p.T, patience: cmp.Or(p.Patience, patience)}
	if cmd.Stdout == nil {
		cmd.Stdout = &proc.Out
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &proc.Errs
	}
	Check(p.T, cmd.Start())
	return proc
}

// Await waits for text on standard output.
func (p *Process) Await(text string) {
	p.t.Helper()
	if !within(p.patience/2, func() bool { return strings.Contains(p.Out.String(), text) }) {
		p.t.Fatalf("no %q in the output %q; errors: %s", text, p.Out.String(), p.Errs.String())
	}
}

// Eventually reports whether a condition comes to hold.
func Eventually(holds func() bool) bool { return within(patience/2, holds) }

func within(limit time.Duration, holds func() bool) bool {
	for end := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	if err := p.Cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		p.t.Fatal(err)
	}
	return Result{p.t, p.Args, p.Out.String(), p.Errs.String(), p.ProcessState.ExitCode()}
}

// A Result is how a command ended. Its methods end the test if it is not as they say.
type Result struct {
	t              testing.TB
	args           []string
	Stdout, Stderr string
	Status         int
}

func (r Result) must(ok bool, want string) Result {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("%.500q: want %s; got status %d\nstdout: %.3000s\nstderr: %.3000s", r.args[1:], want, r.Status, r.Stdout, r.Stderr)
	}
	return r
}

// OK wants success.
func (r Result) OK() Result { r.t.Helper(); return r.Exits(0) }

// Exits wants a status.
func (r Result) Exits(status int) Result {
	r.t.Helper()
	return r.must(r.Status == status, fmt.Sprint("status ", status))
}

// Prints wants exactly this standard output.
func (r Result) Prints(stdout string) Result {
	r.t.Helper()
	return r.must(r.Stdout == stdout, fmt.Sprintf("output %.500q", stdout))
}

// Says wants text on either output.
func (r Result) Says(text string) Result {
	r.t.Helper()
	return r.must(strings.Contains(r.Stdout+r.Stderr, text), fmt.Sprintf("%q", text))
}

// Omits wants text on neither output.
func (r Result) Omits(text string) Result {
	r.t.Helper()
	return r.must(!strings.Contains(r.Stdout+r.Stderr, text), fmt.Sprintf("no %q", text))
}
