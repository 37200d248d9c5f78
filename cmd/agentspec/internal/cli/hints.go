package cli

import (
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// flagHints replaces each hint of a library that is about an option with one that names the flag.
// A %s stands for the hint's subject.
var flagHints = map[diag.Option]string{
	advice.FindSpec:       "write one with  agentspec init  or name one with -f",
	advice.SpecPath:       "write a spec with  agentspec init  or name another with -f",
	advice.SpecRevision:   "name a revision that has it, or another spec with -f",
	advice.FindAtRevision: "name another revision, or a spec with -f",
	advice.CheckPath:      "check the path after -f",
	advice.PolicyPath:     "check the path after --policy",
	advice.Workspaces:     "agentspec ls --all  lists them",
	advice.GoneRuns:       "start one with  agentspec run; the runs of what was at %s are kept, see  agentspec ls --all",
	advice.Target: "those are the runtime's own words; " +
		"see docs/targets.md for what it needs, or choose another with --target",
	advice.VerifyTarget: "see what else is broken with  agentspec verify --target %s",
	advice.Podman:       "choose one with  docker context use; if this docker is Podman, use --target podman",
	advice.From:         "leave out --from",
	advice.Resume:       "go on with it:  agentspec run --resume %s",
	advice.Sync:         "add --3way to leave the conflicts for the agent to resolve, or resume without --sync",
	advice.SyncObstacle: "move or remove them, as with  agentspec run --resume %s -- mv PATH NEW  and sync again",
	advice.Detach:       "only a run that was started with -d or in bulk keeps it",
	advice.Attach: "only a run that was started with -d can be attached;  " +
		"agentspec exec %s  gives a shell in one that is going on",
	advice.ListChanges: "list its changes with  agentspec diff %s --name-only",
	advice.Overwrite:   "copy to another path, or replace them with --force",
	advice.AllowCopy:   "copy it outside the work tree and read it, or agree with  --allow %s",
	advice.Branch:      "apply it without --branch",
	advice.BranchBase:  "the commit that the run started from is gone; apply it without --branch",
	advice.Keyring:     "unlock it, or store the value in a file with --no-keyring",
	advice.KeyringRead: "unlock the keyring, or log in again; --no-keyring suits sessions that have none",
	advice.Credential:  "say which with --as %s",
	advice.Service:     "choose one with --service: %s",
	advice.NoService:   "leave out --service and --profile",
	advice.Variable:    "import with  --var %s=VALUE  or give the variable a default",
	advice.OutAbove:    "put the spec in a directory that holds it, with --out",
	advice.OutAtTop:    "copy what is needed into the repository; without one, write the spec to the project's top with --out",
}

// hintOf returns the hint of a failure as this command gives it.
func hintOf(f *diag.Failure) string {
	if hint, ok := flagHints[f.Option]; ok {
		return strings.Replace(hint, "%s", f.Subject, 1)
	}
	return f.Hint
}
