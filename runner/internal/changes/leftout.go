package changes

import (
	"fmt"
	"path"
	"slices"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// maxNamed is how many ignore files the notices name, of each kind.
const maxNamed = 5

// noteLeftOut adds to the record's notices of what the sandbox holds besides its changes.
func (r *Recorder) noteLeftOut(result workspace.Result, all []store.Change, otherRefs []string) {
	r.noteIgnored(result, all)
	r.OtherRefs = len(otherRefs) > 0
	if r.OtherRefs {
		r.LeftOut = append(r.LeftOut, "left out, since the agent's HEAD is elsewhere: its commits on "+text.Some(otherRefs)+
			"; to have them, resume the run and merge them")
	}
	if len(result.Special) > 0 {
		r.LeftOut = append(r.LeftOut, "left out, since a patch cannot hold a socket, a named pipe, a .git "+
			"or a name that this disk takes for another: "+text.Some(result.Special))
	}
}

// LeftOut words what the sandbox left that is not among the run's changes.
func LeftOut(run *state.Run) []string {
	notices := slices.Concat(run.Lost, run.LeftOut)
	if run.MayHoldWork {
		where := run.Volume().Top()
		notices = append(notices, "until the run is dropped, you can copy that from "+where+" (run nothing there, not even git)")
	}
	return notices
}

// noteIgnored adds the notices of what ignore rules kept out, apart from what prepare made.
func (r *Recorder) noteIgnored(result workspace.Result, all []store.Change) {
	prepared := map[string]bool{}
	for _, p := range r.PreparedPaths {
		prepared[p] = true
	}
	ignored := slices.DeleteFunc(slices.Clone(result.Ignored), func(p string) bool { return prepared[p] })
	if len(ignored) > 0 {
		r.LeftOut = append(r.LeftOut, "left out as ignored: "+text.Some(ignored))
	}
	keptOut := slices.DeleteFunc(slices.Clone(result.KeptOut), func(k workspace.KeptOut) bool { return prepared[k.Path] })
	caches, others := groupByIgnoreFile(keptOut)
	r.LeftOut = slices.Concat(r.LeftOut, cacheNotices(caches), ruleNotices(others))
	if len(ignored)+len(others) > 0 && r.Stream == nil && !r.IsPart() {
		r.LeftOut = append(r.LeftOut, "to have such a file:  agentspec cp "+r.Name+":PATH DEST")
	}
	if result.UnusedRules != nil {
		r.LeftOut = append(r.LeftOut, "the new ignore rules keep nothing out of the changes, since "+result.UnusedRules.Error())
	}

	// A file may have been moved to an ignored name, or meant to be ignored no more.
	deleted := slices.ContainsFunc(all, func(c store.Change) bool { return c.New.Mode == store.Absent })
	rulesChanged := slices.ContainsFunc(all, func(c store.Change) bool { return path.Base(c.Path) == ".gitignore" })
	hasIgnored := len(ignored) > 0 && r.Stream == nil // A streamed sandbox took them with it.
	switch {
	case slices.ContainsFunc(others, func(g *ruleGroup) bool { return g.ignoresItself }): // Not even the rules are in the diff.
		r.MayHoldWork = true
	case hasIgnored || len(others) > 0:
		r.MayHoldWork = deleted || rulesChanged
	default:
		r.MayHoldWork = len(caches) > 0 && deleted
	}
}

// A ruleGroup is all that one ignore file has kept out.
type ruleGroup struct {
	by    string
	paths []string
	files int
	more  bool

	newDir, ignoresItself bool
}

func (g *ruleGroup) amount() string {
	switch {
	case g.more && g.files == 0:
		return "files not counted"
	case g.more:
		return "at least " + text.Count(g.files, "file")
	}
	return text.Count(g.files, "file")
}

// groupByIgnoreFile takes for a cache each new directory whose ignore file ignores itself, as those of pytest and venv do.
func groupByIgnoreFile(keptOut []workspace.KeptOut) (caches, others []*ruleGroup) {
	var groups []*ruleGroup
	byFile := map[string]*ruleGroup{}
	for _, k := range keptOut {
		g := byFile[k.By]
		if g == nil {
			g = &ruleGroup{by: k.By, newDir: k.NewDir}
			byFile[k.By] = g
			groups = append(groups, g)
		}
		g.paths = append(g.paths, k.Path)
		g.files += k.Files
		g.more = g.more || k.More
		g.ignoresItself = g.ignoresItself || k.Path == k.By
	}
	for _, g := range groups {
		if g.newDir && g.ignoresItself {
			caches = append(caches, g)
		} else {
			others = append(others, g)
		}
	}
	return caches, others
}

// cacheNotices names all the caches in one line.
func cacheNotices(caches []*ruleGroup) []string {
	if len(caches) == 0 {
		return nil
	}
	var names []string
	for _, g := range caches[:min(len(caches), maxNamed)] {
		names = append(names, fmt.Sprintf("%s (%s)", text.Name(path.Dir(g.by)+"/"), g.amount()))
	}
	if len(caches) > maxNamed {
		names = append(names, fmt.Sprintf("%d more", len(caches)-maxNamed))
	}
	whose := "their"
	if len(caches) == 1 {
		whose = "its"
	}
	return []string{fmt.Sprintf("left out by %s own .gitignore: %s", whose, text.Join(names, "and"))}
}

// ruleNotices gives each ignore file a line.
func ruleNotices(groups []*ruleGroup) (notices []string) {
	for _, g := range groups[:min(len(groups), maxNamed)] {
		notices = append(notices, fmt.Sprintf("left out by new rules in %s: %s (%s)", text.Name(g.by), text.Some(g.paths), g.amount()))
	}
	if len(groups) <= maxNamed {
		return notices
	}
	var rest ruleGroup
	for _, g := range groups[maxNamed:] {
		rest.files += g.files
		rest.more = rest.more || g.more
	}
	others := text.Count(len(groups)-maxNamed, "other ignore file")
	return append(notices, fmt.Sprintf("left out by new rules in %s: %s", others, rest.amount()))
}
