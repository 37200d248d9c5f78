package imagebuild

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestALayerIsNamedByAllThatCouldShapeIt(t *testing.T) {
	pinned := func(digit string) plan.Digest { return plan.Digest("sha256:" + strings.Repeat(digit, 64)) }
	key := func(name plan.Target, change func(*plan.Plan)) plan.Digest {
		pin := &plan.Pin{Digest: pinned("0"), Platforms: map[plan.Platform]plan.Variant{plan.AMD64: {Digest: pinned("0")}}}
		p := &plan.Plan{
			Image: plan.Image{Kind: plan.RegistryImage, Ref: "r.test/app:1", Pin: pin},
			VM:    plan.VM{Kernel: &plan.Kernel{Ref: "./kernel", KernelPin: plan.KernelPin{Digest: pinned("1"), Platform: plan.AMD64}}},
		}
		change(p)
		target, err := targets.Lookup(name)
		testenv.Check(t, err)
		a, err := targets.Lower(p, target)
		testenv.Check(t, err)
		l := &layer{run: []string{"make install"}}
		builder, err := layerArtifact(artifact.Unseal(a), nil, l)
		testenv.Check(t, err)
		return layerKey(l, "below", builder)
	}
	same := func(*plan.Plan) {}
	otherKernel := func(p *plan.Plan) { p.VM.Kernel.Digest = pinned("2") }
	for name, c := range map[string]struct {
		a, b   plan.Digest
		shared bool
	}{
		"two runtimes on the host's kernel": {key("runc", same), key("gvisor", otherKernel), true},
		"another time limit":                {key("runc", same), key("runc", func(p *plan.Plan) { p.Limits.Time = 60 }), true},
		"the spec's kernel":                 {key("runc", same), key("qemu", same), false},
		"another kernel":                    {key("qemu", same), key("qemu", otherKernel), false},
		"a limit that could fail a step":    {key("runc", same), key("runc", func(p *plan.Plan) { p.Limits.Pids = 20 }), false},
	} {
		if shared := c.a == c.b; shared != c.shared {
			t.Errorf("%s: the layer is shared: %v", name, shared)
		}
	}
}
