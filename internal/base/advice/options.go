package advice

import "github.com/agentspec/agentspec/compiler/diag"

// The options that a hint can be about. The command line has a hint with its own flags for each.
const (
	FindSpec       diag.Option = "find-spec"     // no spec was found
	SpecPath       diag.Option = "spec-path"     // the spec that was named cannot be read
	SpecRevision   diag.Option = "spec-revision" // the revision has no such spec
	FindAtRevision diag.Option = "find-at-revision"
	CheckPath      diag.Option = "check-path" // of the spec
	PolicyPath     diag.Option = "policy-path"
	Workspaces     diag.Option = "workspaces"    // the one that was named is not among them
	GoneRuns       diag.Option = "gone-runs"     // the subject lists the workspaces that are gone
	Target         diag.Option = "target"        // another may work
	VerifyTarget   diag.Option = "verify-target" // the subject is the target
	Podman         diag.Option = "podman"        // docker may really be Podman
	From           diag.Option = "from"
	Resume         diag.Option = "resume" // the subject is the run
	Sync           diag.Option = "sync"
	SyncObstacle   diag.Option = "sync-obstacle" // the subject is the run
	Detach         diag.Option = "detach"
	Attach         diag.Option = "attach"       // the subject is the run
	ListChanges    diag.Option = "list-changes" // the subject is the run
	Branch         diag.Option = "branch"
	BranchBase     diag.Option = "branch-base" // the commit that the run started from is gone
	Keyring        diag.Option = "keyring"     // it did not take a value
	KeyringRead    diag.Option = "keyring-read"
	Credential     diag.Option = "credential" // the subject lists the kinds
	Service        diag.Option = "service"    // the subject lists the services
	NoService      diag.Option = "no-service"
	Variable       diag.Option = "variable"  // the subject is one that needs a value
	OutAbove       diag.Option = "out-above" // the spec should be written higher up
	Overwrite      diag.Option = "overwrite"
	AllowCopy      diag.Option = "allow-copy" // the subject is the path
	OutAtTop       diag.Option = "out-at-top"
)
