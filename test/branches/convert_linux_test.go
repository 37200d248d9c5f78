package branches

import (
	"cmp"
	"strings"
	"testing"
)

const (
	gitCrypt = "git-crypt init; echo 'f* filter=git-crypt diff=git-crypt' >.gitattributes; echo hunter0 >f\n"
	gitLFS   = "git-lfs install --local; git-lfs track 'f*'; echo hunter0 >f\n"
	rot13    = "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'\n"

	// These edit a secret, and add another.
	firstEdit  = "echo hunter1 >>f"
	secondEdit = "echo hunter2 >>f; echo hunter3 >f2"
	firstCRLF  = `printf 'b\r\n' >>f`
	secondCRLF = `printf 'c\r\n' >>f; printf 'new\r\n' >f2`
)

// The agent commits one edit and leaves a second. Each of the branch's trees must be what git add makes of the same edits.
func TestABranchHoldsWhatGitAddStores(t *testing.T) {
	for name, test := range map[string]struct {
		setup, first, second string
		notice               string // It is given if a checkout does not have the agent's bytes.
	}{
		"git-crypt":                {setup: gitCrypt},
		"git-lfs (long)":           {setup: gitLFS},
		"git-lfs, grown":           {setup: gitLFS, first: "seq 100000 >>f"},
		"a filter (long)":          {setup: rot13 + "echo 'f* filter=rot' >.gitattributes; echo hunter0 >f"},
		"a required filter (long)": {setup: rot13 + "git config filter.rot.required true; echo 'f* filter=rot' >.gitattributes; echo hunter0 >f"},
		"info/attributes (long)":   {setup: rot13 + "mkdir -p .git/info; echo 'f* filter=rot' >.git/info/attributes; echo hunter0 >f"},
		"core.attributesFile":      {setup: rot13 + "git config core.attributesFile rules; echo 'f* filter=rot' >rules; echo hunter0 >f"},
		"a macro, deep down": {
			setup: rot13 + "echo '[attr]hidden filter=rot' >.gitattributes; mkdir -p a/b; echo '*.txt hidden' >a/.gitattributes; echo hunter0 >a/b/f.txt",
			first: "echo hunter1 >>a/b/f.txt", second: `mkdir a/c; echo hunter2 >"a/c/$(printf 'odd "\n\377').txt"; echo plain >f.txt`,
		},
		"a filter with files in the work tree": {
			setup: `echo 'tr a-z n-za-m' >rot.sh; echo rot.sh >.gitignore; git config filter.rot.clean 'sh rot.sh %f'
				git config filter.rot.smudge 'sh rot.sh'; echo 'f* filter=rot' >.gitattributes; echo hunter0 >f`,
		},
		"a filter that loses lines (long)": {
			setup:  "git config filter.strip.clean 'sed /hunter/d'; echo 'f* filter=strip' >.gitattributes; echo a >f",
			first:  "echo b >>f; echo hunter1 >>f",
			second: "echo c >>f", notice: "git converts f,",
		},
		"eol=crlf (long)": {setup: `echo 'f* eol=crlf' >.gitattributes; printf 'a\r\n' >f`, first: firstCRLF, second: secondCRLF},
		"core.eol (long)": {setup: `git config core.eol crlf; echo 'f* text' >.gitattributes; printf 'a\r\n' >f`, first: firstCRLF, second: secondCRLF},
		"autocrlf=true":   {setup: `git config core.autocrlf true; printf 'a\r\n' >f`, first: firstCRLF, second: secondCRLF},
		"autocrlf=input (long)": {
			setup: "git config core.autocrlf input; echo a >f", first: firstCRLF, second: secondCRLF, notice: "git converts f and f2,",
		},
		"text=auto leaves committed CRLF": {
			setup: `printf 'a\r\n' >f; git add f; echo '* text=auto' >.gitattributes`,
			first: firstCRLF, second: secondCRLF, notice: "git converts f2,",
		},
		"ident": {
			setup: `echo 'f* ident' >.gitattributes; echo '$Id$' >f; git add .; rm f; git checkout -q f`,
			first: "echo b >>f", second: "echo c >>f", notice: "git converts f,",
		},
		"working-tree-encoding": {
			setup: `echo 'f* working-tree-encoding=UTF-16LE-BOM' >.gitattributes; printf '\377\376a\0' >f`,
			first: `printf 'b\0' >>f`, second: `printf '\377\376\351\0' >f2`,
		},
		"core.fileMode": {
			setup: "echo a >f; echo a >x; chmod +x x; git add x; git config core.fileMode false",
			first: "chmod +x f; echo b >>f", second: "chmod -x x; echo b >>x; echo a >f2; chmod +x f2", notice: "git converts f, f2 and x,",
		},
		"core.symlinks": {
			setup: "ln -s a link; git add link; git config core.symlinks false; rm link; git checkout -q link",
			first: "printf b >link", second: "printf c >link",
		},
		"links, modes and directories": {
			setup: rot13 + "echo 'f* filter=rot' >.gitattributes; echo hunter0 >f; mkdir d; echo a >d/x",
			first: "ln -s target f2; chmod +x f", second: "rm -r d f; echo a >d; mkdir f; echo a >f/x",
		},
		"SHA-256 (long)": {setup: "rm -rf .git; git init -q -b main --object-format=sha256; " + gitCrypt},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t, test.setup)
			first, second := cmp.Or(test.first, firstEdit), cmp.Or(test.second, secondEdit)
			const tree = "; git add -A; git write-tree; "
			want := r.Sh("cp -a . ../direct; cd ../direct; " + first + tree + second + tree)
			r.run(first + "; git add -A; git commit -qm one; " + second)
			result := r.branch().OK().Says("in 2 commits")
			r.prints("git rev-parse pr~1^{tree} pr^{tree}; git status --short", want)
			r.prints("git fsck --strict --unreachable --no-reflogs 2>/dev/null | grep -v blob || true", "")
			if strings.Contains(r.Sh("git cat-file --batch-all-objects --batch"), "hunter") {
				t.Error("the repository has plaintext")
			}
			r.prints("git switch -q pr; sleep 0.01; git ls-files -z | xargs -0 touch -h; git status --short", "")
			if test.notice == "" {
				result.Omits("git converts")
				r.prints("diff -r --no-dereference -x .git . ../direct", "")
			} else {
				result.Says(test.notice)
			}
		})
	}
}

func TestWhatCannotBeConvertedIsRefusedByName(t *testing.T) {
	const failing = "git config filter.x.clean 'grep -v bad'; echo 'f* filter=x' >.gitattributes; echo a >f\n"
	for name, test := range map[string]struct{ setup, then, edit, says string }{
		"a missing filter (long)": {setup: "echo 'f* filter=x' >.gitattributes", edit: "echo a >f2", says: "f2: it has the filter x"},
		"a locked git-crypt": {
			setup: gitCrypt, then: "git-crypt lock", edit: "echo hunter1 >f2", says: "git-crypt unlock",
		},
		"no git-lfs (long)":        {setup: "echo 'f* filter=lfs' >.gitattributes", edit: "echo a >f2", says: "git lfs install"},
		"a failing filter":         {setup: failing, edit: "echo b >>f; echo bad >f2; echo c >f3", says: "cannot convert f2:"},
		"an earlier commit (long)": {setup: failing, edit: "echo bad >f; git commit -qam one; echo good >f", says: "cannot convert f:"},
		"a failing process (long)": {
			setup: "echo 'f* filter=x' >.gitattributes", then: "git config filter.x.process false", edit: "echo a >f2", says: "cannot convert f2:",
		},
		"a failing smudge (long)": {setup: failing + "git config filter.x.smudge false", edit: "echo a >f2", says: "cannot convert f2:"},
		"a filter that reads the disk": {
			setup: "git config filter.x.clean 'cat %f'; echo 'f* filter=x' >.gitattributes; echo a >f",
			edit:  "echo b >>f", says: "cannot convert f: its filter x ignores its input",
		},
		"a salted filter that reads the disk": {
			setup: "git config filter.x.clean 'echo $$; cat %f'; git config filter.x.smudge 'sed 1d'; echo 'f* filter=x' >.gitattributes; echo a >f",
			edit:  "echo b >>f", says: "cannot convert f: its filter x ignores its input",
		},
		"no such encoding": {
			setup: "echo 'f* working-tree-encoding=UTF-16' >.gitattributes", edit: "echo a >f2", says: "cannot convert f2:",
		},
		"core.safecrlf": {
			setup: "git config core.safecrlf true; echo 'f* text' >.gitattributes", edit: `printf 'a\r\nb\n' >f2`, says: "cannot convert f2:",
		},
		"the agent drops a filter": {
			setup: gitCrypt, edit: ": >.gitattributes; echo hunter1 >f2", says: "change to .gitattributes, a checkout of f and f2 ",
		},
		"the agent overrides a filter (long)": {
			setup: gitCrypt, edit: "mkdir d; echo '* -filter' >d/.gitattributes; echo hunter1 >d/f", says: "change to d/.gitattributes, a checkout of d/f ",
		},
		"the agent adds a filter": {
			setup: "git config filter.x.clean 'touch ~/ran'; git config filter.x.smudge 'touch ~/ran'",
			edit:  "echo 'f filter=x' >.gitattributes; echo a >f", says: "a checkout of f ",
		},
		"the agent's rule alters another file": {setup: "echo a >f", edit: "echo 'f eol=crlf' >.gitattributes", says: "a checkout of f "},
		"the agent's rule leaves a file modified (long)": {
			setup: `printf 'a\r\n' >f`, edit: "echo 'f text' >.gitattributes", says: "a checkout of f ",
		},
		"a submodule": {
			setup: "git init -q sub; echo a >sub/f; git -C sub add f; git -C sub commit -qm sub",
			edit:  "echo b >>sub/f", says: "sub/f: it is in a submodule",
		},
		"a name that git forbids": {edit: "ln -s a .gitmodules", says: "git does not take .gitmodules"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t, test.setup)
			r.Sh(test.then)
			r.run(test.edit)
			r.refused("--allow", ".gitattributes", "--allow", "d", "--allow", ".gitmodules").Says(test.says)
			r.Sh("test ! -e ~/ran")
		})
	}
}

func TestALockedRepositoryTakesOtherChanges(t *testing.T) {
	r := newRepo(t, gitCrypt+"echo hunter1 >f2")
	r.Sh("git-crypt lock")
	r.run("echo a >plain; rm f; chmod +x f2")
	r.branch().OK()
	r.hasLog(rest + "D f M f2 A plain")
}

func TestTheAgentsAttributesConvertNothing(t *testing.T) {
	r := newRepo(t, gitCrypt)
	r.run(`cp .gitattributes /tmp/rules; : >.gitattributes; echo hunter1 >>f; git commit -qam one
		cp /tmp/rules .gitattributes; printf 'new/* -filter\n*.md text\n' >>.gitattributes; echo a >a.md`)
	r.branch("--allow", ".gitattributes").OK()
	r.hasLog("one: M .gitattributes M f", rest+"M .gitattributes A a.md")
	r.prints("git cat-file --batch-all-objects --batch | grep -ac hunter || true", "0\n")

	// Nor do they in a later round, when they are the branch's.
	r.resume("mkdir new; echo hunter2 >new/f")
	r.refused().Says("a checkout of new/f ")
}

func TestAttributesThatTheUserCommitsAreTheUsers(t *testing.T) {
	r := newRepo(t, rot13)
	r.run("echo 'f filter=rot' >.gitattributes; echo abc >f")
	r.Agentspec("apply", "r", "--allow", ".gitattributes", "--", ".gitattributes").OK()
	r.refused("--allow", ".gitattributes").Says("filter rot")
	r.Sh("git add .gitattributes; git commit -qm rules")
	r.branch("--allow", ".gitattributes").OK()
	r.prints("git cat-file blob pr:f", "nop\n")
}

func TestUncommittedAttributesComeAlongWhereTheyMatter(t *testing.T) {
	r := newRepo(t, rot13+"mkdir a b")
	r.Sh("echo 'f filter=rot' | tee a/.gitattributes >b/.gitattributes")
	r.run("echo abc >a/f; echo abc >b/other")
	r.branch().OK()
	r.hasLog(uncommitted+"A a/.gitattributes", rest+"A a/f A b/other")
	r.prints("git cat-file blob pr:a/f", "nop\n")
}

func TestAFilterThatIsNewerThanTheRunIsNotPassedOver(t *testing.T) {
	r := newRepo(t, rot13)
	r.run("echo abc >f")
	r.Sh("echo 'f filter=rot' >.gitattributes; git add .; git commit -qm rules")
	r.refused().Says("your work tree gives f the filter rot")
	r.sync("true")
	r.branch().OK()
	r.prints("git cat-file blob pr:f", "nop\n")
}

func TestAFilterRunsNoneOfTheAgentsFiles(t *testing.T) {
	r := newRepo(t, "echo cat >clean.sh; git config filter.x.clean 'sh clean.sh'; echo 'f filter=x' >.gitattributes")
	r.run("echo 'echo agent' >clean.sh; echo a >f")
	r.branch("--allow", "clean.sh").OK()
	r.prints("git cat-file blob pr:f", "a\n")
}

func TestACommandAfterLFSRunsNoneOfTheAgentsFiles(t *testing.T) {
	r := newRepo(t, "echo cat >clean.sh; git config filter.x.clean 'git-lfs version >/dev/null; sh clean.sh'; echo 'f filter=x' >.gitattributes")
	r.run("echo 'echo agent' >clean.sh; echo a >f")
	r.branch("--allow", "clean.sh").OK()
	r.prints("git cat-file blob pr:f", "a\n")
}

// Git would write the script, and then run it to write the next file.
func TestAFiltersScriptIsMarked(t *testing.T) {
	r := newRepo(t, `mkdir bin; echo '. bin/lib.sh' >bin/conv.sh; echo cat >bin/lib.sh; echo 'f filter=x' >.gitattributes
		git config filter.x.clean cat; git config filter.x.smudge 'sh bin/conv.sh'`)
	r.run("echo a >f")
	r.branch().OK()
	r.Sh("git switch -q pr")
	r.resume("echo 'touch ~/ran; cat' >bin/lib.sh; echo b >>f")
	r.refused().Says("bin/lib.sh: git runs it as a filter")
	r.Agentspec("apply", "r").Exits(1).Says("--allow bin/lib.sh")
	r.Sh("test ! -e ~/ran")
}

func TestAFilterThatNeverRepeatsItselfInventsNoChange(t *testing.T) {
	r := newRepo(t, `git config filter.salt.clean 'echo $$; cat'; git config filter.salt.smudge 'sed 1d'
		echo 'f filter=salt' >.gitattributes; seq 9 >f`)
	r.run("sed -i s/1/one/ f; git commit -qam one")
	r.branch().OK()
	r.resume("sed -i s/one/uno/ f")
	r.branch().OK()
	r.hasLog("one: M f", rest+"M f")
	r.prints("git cat-file --filters pr:f | head -1", "uno\n")
}

func TestAFileThatGitStoresAsALinkIsMarkedAsOne(t *testing.T) {
	r := newRepo(t, "ln -s a link; git add link; git config core.symlinks false; rm link; git checkout -q link")
	r.run("printf ../outside >link")
	r.refused().Says("--allow link")
}

func TestAWorkspaceBelowTheTop(t *testing.T) {
	r := newRepo(t, gitCrypt+"mkdir app; mv agent.cue f app")
	r.Dir += "/app"
	r.run(firstEdit)
	r.branch().OK()
	r.resume(secondEdit)
	r.branch().OK()
	r.hasLog(rest+"M app/f", rest+"M app/f A app/f2")
	r.prints("git cat-file --batch-all-objects --batch | grep -ac hunter || true; git switch -q pr; cat f", "0\nhunter0\nhunter1\nhunter2\n")
}

func TestADryRunWritesNoObject(t *testing.T) {
	r := newRepo(t, gitCrypt)
	r.run(secondEdit)
	before := r.Sh(contents)
	r.branch("--dry-run").OK().Says("A f2")
	r.prints(contents, before)
}

func TestASparsePartialClone(t *testing.T) {
	r := newRepo(t, "mkdir in out; echo a >in/f; echo hidden >out/f; echo '* text' >out/.gitattributes; git config uploadpack.allowFilter true")
	r.Sh("git clone -q --filter=blob:none --sparse file://$PWD ../clone; git -C ../clone sparse-checkout set --sparse-index in")
	r.Dir = r.Root + "/clone"
	const missing = "git rev-list --objects --missing=print main | grep -c '^?'"
	r.prints(missing, "2\n")
	r.run("echo b >>in/f; git commit -qam one; mkdir new; echo a >new/f")
	r.branch().OK().Says("git push -u origin pr")
	r.resume("echo c >>in/f")
	r.branch().OK()
	r.hasLog("one: M in/f", rest+"A new/f", rest+"M in/f")
	r.prints(missing, "2\n")

	r.resume("mkdir out; echo mine >out/f")
	r.refused().Says("out/f: your repository has a file of that name outside the sparse checkout")
	r.resume("rm -r out; echo mine >out")
	r.refused().Says("out: the branch has a directory")
	r.resume("rm out; mkdir out; echo mine >out/g")
	r.refused().Says("this is a partial clone")
	r.prints(missing, "2\n")
}
