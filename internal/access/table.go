package access

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

// A row says all that approval, review, policy and access.md need to know of one part of a Plan.
type row struct {
	// name is the part's field in a spec.
	name string
	// holds lists each value of the Plan that the row accounts for, by its Go path. A value that
	// no row holds fails a test, needs approval, counts as wider, and passes no policy.
	holds []string

	// grants describes what in the part needs approval. It is nil for a part that is no grant.
	grants func(*plan.Plan, Facts) []grant.Grant

	// compare finds the differences in a part of which one value can be wider than another.
	compare func(*comparison)
	// settings takes the place of compare for a part that can only be the same or different.
	settings func(*settingList, *plan.Plan)

	// demands hands a policy what it has a field for. Without it, only a policy's plain CUE bounds the part.
	demands func(*Demands, *plan.Plan)

	// described says that access.md has a place of its own for the part. The grants of any other row are listed at its end.
	described bool
}

// The values within types that a Plan holds in several places.
const (
	ruleValues   = "Host Ports Private Address Requests MaxUpload Preset"
	secretValues = "Name Optional Env File Broker Prefix From.Env From.File From.Variable From.Command From.Keyring From.Refresh " +
		"Cloud Services Regions From.Cloud From.Profile From.ChatGPT"
	featureValues = "Ref Digest Options Env Refused"
	buildValues   = "Build.Dockerfile Build.Context Build.Args Build.Digest Build.Target"
	roleValues    = "Name Aliases Localhost LocalhostPorts Ports Entrypoint Command Dir User Root Files Data After Once Ready ReadyWithin"
	imageValues   = "Kind Ref Dir Tag Pin.Digest Pin.Platforms.Digest Pin.Platforms.User Pin.Platforms.Env Pin.Platforms.Command"
)

// table has a row for each part of a Plan, in the order in which review reports them.
var table = []row{
	{
		name:      "egress and secrets",
		holds:     append(within("Egress", ruleValues), within("Secrets", secretValues)...),
		grants:    scopeGrants(grant.RunScope),
		compare:   func(c *comparison) { c.scope("", c.before.Run, c.now.Run) },
		demands:   scopeDemands(grant.RunScope),
		described: true,
	},
	{
		name:      "setup.egress",
		holds:     within("Setup.Egress", ruleValues),
		grants:    scopeGrants(grant.SetupScope),
		compare:   func(c *comparison) { c.scope("in setup, ", c.before.Setup, c.now.Setup) },
		demands:   scopeDemands(grant.SetupScope),
		described: true,
	},
	{
		name:      "prepare.egress and prepare.secrets",
		holds:     append(within("Prepare.Egress", ruleValues), within("Prepare.Secrets", secretValues)...),
		grants:    scopeGrants(grant.PrepareScope),
		compare:   func(c *comparison) { c.scope("in prepare, ", c.before.Prepare, c.now.Prepare) },
		demands:   scopeDemands(grant.PrepareScope),
		described: true,
	},
	{
		name:      "git and prepare.git",
		holds:     append(within("Git", "Repositories Push"), within("Prepare.Git", "Repositories Push")...),
		grants:    gitGrants,
		compare:   (*comparison).git,
		demands:   func(d *Demands, p *plan.Plan) { d.Git = slices.Concat(p.Git, p.Prepare.Git) },
		described: true,
	},
	{
		name:      "agent.install.egress",
		holds:     within("Agent.Install.Script.Egress", ruleValues),
		grants:    scopeGrants(grant.InstallScope),
		compare:   func(c *comparison) { c.scope("while the agent is installed, ", c.before.Install, c.now.Install) },
		demands:   scopeDemands(grant.InstallScope),
		described: true,
	},
	{
		name:      "mounts",
		holds:     within("Mounts", "Path Source Mode"),
		grants:    mountGrants,
		compare:   (*comparison).mounts,
		demands:   (*Demands).addMounts,
		described: true,
	},
	{
		name: "services",
		holds: slices.Concat(
			within("Services.Role", roleValues),
			within("Services", "Env PresetEnv Limits.CPUs Limits.Memory Limits.Pids Limits.Disk"),
			within("Services.Image", imageValues+" "+buildValues),
			within("Services.Image.Pin.Platforms.Service", "Entrypoint Dir Ports Health Volumes StopSignal"),
		),
		grants:    serviceBuildGrants,
		compare:   (*comparison).services,
		demands:   (*Demands).addServices,
		described: true,
	},
	{
		name:      "services.egress and services.secrets",
		holds:     append(within("Services.Egress", ruleValues), within("Services.Secrets", secretValues)...),
		grants:    serviceScopeGrants,
		compare:   (*comparison).serviceScopes,
		demands:   (*Demands).addServiceScopes,
		described: true,
	},
	{
		name:      "services.mounts",
		holds:     within("Services.Mounts", "Path Source Mode"),
		grants:    serviceMountGrants,
		compare:   (*comparison).serviceMounts,
		demands:   (*Demands).addServiceMounts,
		described: true,
	},
	{
		name:      "containers",
		holds:     within("Containers", "Images Max Login PresetEnv"),
		grants:    containerGrants,
		compare:   (*comparison).containers,
		demands:   (*Demands).addContainers,
		described: true,
	},
	{
		name:      "containers.egress",
		holds:     within("Containers.Egress", ruleValues),
		grants:    scopeGrants(grant.ContainerScope),
		compare:   (*comparison).containerScope,
		demands:   scopeDemands(grant.ContainerScope),
		described: true,
	},
	{
		name:      "workspace.history",
		holds:     []string{"Workspace.History"},
		grants:    historyGrants,
		compare:   (*comparison).history,
		described: true,
	},
	{
		name:      "workspace.branches",
		holds:     []string{"Workspace.Branches"},
		grants:    branchGrants,
		compare:   (*comparison).branches,
		described: true,
	},
	{
		name:      "workspace.root",
		holds:     []string{"Workspace.Root"},
		grants:    rootGrants,
		compare:   (*comparison).workspaceRoot,
		demands:   (*Demands).addRoot,
		described: true,
	},
	{
		name:      "workspace.include",
		holds:     []string{"Workspace.Include"},
		grants:    includeGrants,
		compare:   (*comparison).include,
		demands:   (*Demands).addIncluded,
		described: true,
	},
	{
		name:    "copyAgentSettings",
		holds:   within("AgentSettings", "Path Merged Omit"),
		grants:  agentSettingGrants,
		compare: (*comparison).agentSettings,
		demands: (*Demands).addAgentSettings,
	},
	{
		name:    "workspace.exclude",
		holds:   []string{"Workspace.Exclude"},
		compare: (*comparison).exclude,
	},
	{
		name:      "ports",
		holds:     []string{"Ports"},
		grants:    portGrants,
		compare:   (*comparison).ports,
		described: true,
	},
	{
		name:      "sudo",
		holds:     []string{"Sudo"},
		grants:    sudoGrants,
		compare:   (*comparison).sudo,
		described: true,
	},
	{
		name:    "caches",
		holds:   []string{"Caches"},
		compare: (*comparison).caches,
	},
	{
		name:    "limits",
		holds:   within("Limits", "CPUs Memory Pids Disk Time Tokens"),
		compare: (*comparison).limits,
		demands: func(d *Demands, p *plan.Plan) { d.Limits = p.Limits },
	},
	{
		name:    "targets",
		holds:   []string{"Targets"},
		compare: (*comparison).targets,
		demands: func(d *Demands, p *plan.Plan) { d.Targets = p.Targets },
	},
	{
		name:      "overrides.waive",
		holds:     []string{"Overrides.Waive"},
		grants:    waiverGrants,
		compare:   (*comparison).waivers,
		demands:   (*Demands).addWaivers,
		described: true,
	},
	{
		name:      "image",
		holds:     within("Image", imageValues+" "+buildValues),
		grants:    buildGrants,
		settings:  func(l *settingList, p *plan.Plan) { l.image("image", p.Image) },
		demands:   (*Demands).addImage,
		described: true,
	},
	{
		name:     "overrides.image",
		holds:    within("Overrides.Image", imageValues),
		settings: (*settingList).overriddenImages,
		demands:  (*Demands).addOverriddenImages,
	},
	{
		name: "agent",
		holds: within("Agent", "Name Args Conversations Env Files Credentials Note.Files Note.OnlyLast Earlier.Files Earlier.NewEnv BuiltIn "+
			"Commands.Interactive Commands.Headless Commands.Resume Commands.ResumeHeadless "+
			"Install.NPM Install.Version Install.Builds Install.Program Install.Needs Install.Script.Run Install.Script.Env "+
			"Install.Pin.Version Install.Pin.Registry Install.Pin.Packages.Name Install.Pin.Packages.Version Install.Pin.Packages.Integrity "+
			"Install.With Install.Pin.With.Name Install.Pin.With.Version Install.Pin.With.Integrity"),
		settings: (*settingList).agent,
		demands:  (*Demands).addPackages,
	},
	{
		name:     "command, path and env",
		holds:    []string{"Command", "Path", "Env", "RunOnly", "PresetEnv"},
		settings: (*settingList).process,
	},
	{
		name:     "setup",
		holds:    append(within("Setup", "Run Env"), within("Setup.Features", featureValues)...),
		settings: func(l *settingList, p *plan.Plan) { l.phase("setup", p.Setup) },
		demands:  (*Demands).addFeatures,
	},
	{
		name:     "prepare",
		holds:    within("Prepare", "Run Env Inputs ShellEnv"),
		settings: func(l *settingList, p *plan.Plan) { l.phase("prepare", p.Prepare) },
	},
	{
		name:     "start",
		holds:    within("Start", "Name Command Ready ReadyWithin ShellEnv"),
		settings: (*settingList).start,
	},
	{
		name:     "vm",
		holds:    within("VM", "Kernel.Ref Kernel.KernelPin.Digest Kernel.KernelPin.Platform KVM Hypervisor"),
		settings: (*settingList).machine,
		demands:  (*Demands).addKernel,
	},
	{
		name:      "kubernetes",
		holds:     within("Kubernetes", "Registry Namespace RuntimeClass PullSecret NodeSelector"),
		grants:    func(p *plan.Plan, _ Facts) []grant.Grant { return grant.OfCluster(p.Kubernetes) },
		settings:  (*settingList).cluster,
		demands:   (*Demands).addRegistry,
		described: true,
	},
	{
		// A policy bounds each of these as the image, Feature or package that it is.
		name:    "what is fetched with a login",
		holds:   within("Private", "Registry Name"),
		grants:  privateGrants,
		compare: (*comparison).private,
	},
}
