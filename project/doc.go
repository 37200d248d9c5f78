// Package project does agentspec's whole job, in order: it opens a spec, pins it, resolves it for this
// host, has it approved, builds its image and starts it. The agentspec command is a client of this package.
//
// Each stage is a type, and only the one before can make it. So only an approved project starts a run:
//
//	p, err := project.Open(ctx, "agent.cue", project.Options{Approve: ask})
//	pinned, err := p.Pin(ctx)
//	resolved, err := pinned.Resolve(ctx, project.Request{Prompt: "Fix the tests"})
//	approved, err := resolved.Approve(ctx)
//	session, err := approved.Start(ctx, runner.Streams{Out: os.Stdout})
//
// A [Project] also locks, builds, trusts and allows a host. [Check], [Review], [Init], [Import],
// [Doctor] and [Verify] stand alone, and a [Workspace] has the runs and batches that exist already.
//
// Mistakes in a spec, a policy or config.cue are errors of type [diag.List]. Access that nobody
// has approved is a [NotApprovedError]. Any error may hold a [diag.Failure], with a hint for the user.
//
// Nothing here takes the process's signals or terminal, but for [Approved.Run], whose job that is.
// A stage is for one goroutine at a time. The spec is evaluated in a child process: see package compiler.
package project
