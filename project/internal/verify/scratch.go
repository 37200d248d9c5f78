package verify

import (
	"os"
	"runtime"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner"
)

// BarePlan returns a Plan that grants nothing, with an empty image.
func BarePlan() *plan.Plan {
	nothing := plan.Variant{Digest: plan.Digest(digest.FromString(""))}
	pin := &plan.Pin{Platforms: map[plan.Platform]plan.Variant{plan.AMD64: nothing, plan.ARM64: nothing}}
	return &plan.Plan{
		Image:  plan.Image{Kind: plan.EmptyImage, Ref: "an empty image", Pin: pin},
		Limits: plan.Limits{Time: 300},
		Source: diag.NewSource("agent.cue", ""),
	}
}

// InScratch calls use with the runner of an empty workspace, and leaves nothing of that. root and open are as for [Plant].
func InScratch(root string, open func(workspace string) (*runner.Runner, error), use func(*runner.Runner) error) error {
	own, err := dirs.Below(root)
	if err != nil {
		return err
	}
	dir, err := scratchDir()
	if err != nil {
		return err
	}
	state := own.StateOf(dir)
	defer func() {
		_ = fsutil.RemoveAll(state)
		_ = fsutil.RemoveAll(dir)
	}()
	r, err := open(dir)
	if err != nil {
		return err
	}
	return use(r)
}

// scratchDir makes a directory, and returns its real path.
func scratchDir() (string, error) {
	parent := ""
	if runtime.GOOS == "darwin" { // an engine there may see nothing but the home
		parent, _ = os.UserCacheDir()
	}
	dir, err := os.MkdirTemp(parent, "agentspec-verify-")
	return fsutil.RealPath(dir), err
}
