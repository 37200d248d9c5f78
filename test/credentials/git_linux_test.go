package credentials

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// byEachWay runs a test for each kind of credential that a user may have.
func byEachWay(t *testing.T, test func(*testing.T, *gitServer)) {
	t.Parallel()
	for name, give := range map[string]func(*gitServer){
		"helper":      (*gitServer).withHelper,
		"ssh":         func(s *gitServer) { s.withSSH("") },
		"ssh with v2": func(s *gitServer) { s.withSSH("AcceptEnv GIT_PROTOCOL") },
	} {
		t.Run(name, func(t *testing.T) {
			onRuntimes(t, func(t *testing.T, p *testenv.Project) {
				s := newGitServer(p)
				give(s)
				test(t, s)
			})
		})
	}
}

const fetchAll = `git: "git.acme.test/acme/*": {}` + "\n"

func TestFetchByEveryAddress(t *testing.T) {
	byEachWay(t, func(_ *testing.T, s *gitServer) {
		s.commit("acme/app", `git config -f .gitmodules submodule.lib.path lib; git config -f .gitmodules submodule.lib.url git@git.acme.test:acme/lib.git
			git add .gitmodules; git update-index --add --cacheinfo 160000,$(git -C ../lib rev-parse HEAD),lib`)
		s.Spec(s.lines() + fetchAll)
		run(s.Project, `cd /tmp
			git clone -q https://git.acme.test/acme/lib a; git clone -q ssh://git@git.acme.test/acme/lib.git b; cat a/name b/name
			git clone -q --depth 1 --recurse-submodules git@git.acme.test:acme/app.git; cat app/lib/name
			cd app; for i in $(seq 40); do git commit -q --allow-empty -m mine; done # so that it takes several rounds to agree
			git fetch -q --unshallow; git rev-list --count origin/main
			for name in other/secret acme/group/tool acme/../other/secret; do git ls-remote git@git.acme.test:$name.git || echo refused; done`,
		).Prints("acme/lib\nacme/lib\nacme/lib\n2\nrefused\nrefused\nrefused\n").Says(`git: "git.acme.test/other/secret": {}`)
	})
}

func TestPushOnlyToTheNamedBranches(t *testing.T) {
	byEachWay(t, func(t *testing.T, s *gitServer) {
		s.Sh("git -C " + s.dir + "/acme/app.git config receive.advertisePushOptions true")
		s.Spec(s.lines() + fetchAll + `git: "git.acme.test/acme/app": push: ["agent/*"]`)
		result := run(s.Project, `cd /tmp; git clone -q git@git.acme.test:acme/app.git; cd app
			head -c 3000000 /dev/urandom >large; git add large; git commit -qm large; git tag v2
			for refs in main 'HEAD:agent/two main' v2 HEAD:refs/for/main '-o merge HEAD:agent/option'; do git push -q origin $refs || echo refused; done
			git push -q origin HEAD:refs/heads/agent/one/x; git commit -q --amend -m again; git push -qf origin HEAD:agent/one/x
			git push -q origin :agent/one/x || echo refused
			git push -q git@git.acme.test:acme/lib.git HEAD:refs/heads/agent/x || echo refused`)
		result.Prints(strings.Repeat("refused\n", 7))
		result.Says("sent a push to git.acme.test/acme/app, which")
		for _, reason := range []string{
			"[remote rejected] main -> main (agentspec: this sandbox may push only to agent/*)", "another ref of this push is refused",
			"may push only branches", "no push options", "may delete nothing", "git grants no push to git.acme.test/acme/lib",
		} {
			result.Says(reason)
		}
		if got := s.refs("acme/app") + s.Sh("git -C "+s.dir+"/acme/app.git log --format=%s main agent/one/x"); got != "refs/heads/agent/one/x\nrefs/heads/main\nrefs/tags/v1.0.0\nagain\nfirst\n" {
			t.Errorf("the server has %q", got)
		}
		if s.pushes > 2 {
			t.Errorf("%d packs reached the server, of which two were allowed", s.pushes)
		}
	})
}

func TestLargeFiles(t *testing.T) {
	testenv.Require(t, "git-lfs")
	byEachWay(t, func(t *testing.T, s *gitServer) {
		s.Spec(s.lines() + `git: "git.acme.test/acme/app": push: ["agent/*"]`)
		run(s.Project, `cd /tmp; git lfs install --skip-repo; git clone -q git@git.acme.test:acme/app.git; cd app
			git lfs install; git lfs track '*.bin'; echo picture >a.bin; git add .; git commit -qm large; git push -q origin HEAD:refs/heads/agent/lfs`)
		if len(s.objects) != 1 {
			t.Fatalf("the storage has %d files", len(s.objects))
		}
		s.Spec(s.lines() + fetchAll)
		run(s.Project, `cd /tmp; git lfs install --skip-repo >/dev/null
			GIT_TRACE=1 GIT_CURL_VERBOSE=1 git clone -q -b agent/lfs https://git.acme.test/acme/app 2>trace; cd app; cat a.bin
			echo other >b.bin; git add .; git commit -qm more; git -c lfs.transfer.maxretries=1 lfs push origin HEAD >&2 || echo refused`,
		).Prints("picture\nrefused\n").Says("git grants no push")
		s.Agentspec("log").Says("sent on to " + storageHost)
		testenv.WriteFile(t, s.Root+"/policy.cue", `denyHosts: ["storage.acme.test"]`)
		s.Spec(locate(s.address, gitHost) + fetchAll)
		s.Agentspec("run", "--trust", "--policy", s.Root+"/policy.cue", "--target", string(s.Runtime.Target), "--", "sh", "-c",
			"cd /tmp; git lfs install --skip-repo; git -c lfs.transfer.maxretries=1 clone -q -b agent/lfs https://git.acme.test/acme/app").Says("which the policy denies")
	})
}

func TestGoAndNPMFetchPrivateDependencies(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	s := newGitServer(newProject(t, "runc"))
	s.withSSH("")
	goroot := filepath.Dir(filepath.Dir(filepath.Clean(testenv.Require(t, "go"))))
	if !strings.HasPrefix(goroot, "/usr/") {
		t.Skip(`image "host" does not have this Go`)
	}
	s.Write("go.mod", "module app\ngo 1.21\n")
	s.Write(".gitignore", "node_modules\n")
	s.Write("package.json", `{"dependencies": {"lib": "git+ssh://git@git.acme.test/acme/lib.git#v1.0.0"}}`)
	s.Spec(s.lines() + `path: ["` + goroot + `/bin"]
		prepare: {
			run: ["go get git.acme.test/acme/lib/sub git.acme.test/acme/group/tool/sub@v1.0.0", "npm install --no-audit --no-update-notifier"]
			git: "git.acme.test/acme/**": {}
			` + s.lines() + `
		}`)
	run(s.Project, `cat node_modules/lib/name ~/go/pkg/mod/git.acme.test/acme/*@*/name ~/go/pkg/mod/git.acme.test/acme/group/*@*/name
		git ls-remote https://git.acme.test/acme/lib || echo the agent cannot`,
	).Prints("acme/lib\nacme/lib\nacme/group/tool\nthe agent cannot\n")
}

func TestHistoryComesWithOriginAndNoLogin(t *testing.T) {
	t.Parallel()
	s := newGitServer(newProject(t, "runc"))
	s.withHelper()
	s.Spec(s.lines() + "workspace: history: true\n" + `git: "git.acme.test/acme/app": push: ["agent/*"]`)
	s.Sh("git pull -q " + s.dir + "/acme/app.git main; git remote add origin https://me:" + gitToken + "@git.acme.test/acme/app.git")
	run(s.Project, `git remote get-url origin; git fetch -q; git switch -qc agent/x origin/main; git push -qu origin agent/x`).
		Prints("https://git.acme.test/acme/app.git\n")
	s.Agentspec("trust").Says("push to agent/*").Says("is not seen by apply or its marks")
}

func TestAFailureSaysWhatEachCredentialMet(t *testing.T) {
	t.Parallel()
	s := newGitServer(newProject(t, "runc"))
	s.withSSH("")
	testenv.WriteFile(t, s.Home+"/.git-credentials", "https://me:old-"+marker+"@"+gitHost+"\n")
	s.Sh("git config --global credential.helper store")
	s.Spec(s.lines() + fetchAll)
	run(s.Project, "git ls-remote https://git.acme.test/acme/app main").Says("refs/heads/main") // The stale token does not hide the key.
	testenv.Check(t, os.Remove(s.Root+"/ssh/known_hosts"))
	run(s.Project, "! git ls-remote https://git.acme.test/acme/app").
		Says("by HTTPS, the server answered 401 (no access for Basic ****").Says("by SSH, Host key verification failed")
}

func TestMaxUploadHoldsForSSH(t *testing.T) {
	t.Parallel()
	s := newGitServer(newProject(t, "runc"))
	s.withSSH("")
	s.Spec(s.lines() + `egress: hosts: "git.acme.test": maxUpload: "200KiB"` + "\n" + `git: "git.acme.test/acme/app": push: ["*"]`)
	run(s.Project, `cd /tmp; git clone -q git@git.acme.test:acme/app.git; cd app
		head -c 500000 /dev/urandom >large; git add large; git commit -qm large; ! git push -q origin HEAD:refs/heads/large`).Omits("sent a push")
	s.Agentspec("log", "--denied").Says("maxUpload")
	if strings.Contains(s.refs("acme/app"), "large") {
		t.Error("the push arrived")
	}
}

func TestAMountOfKeysNamesTheNarrowGrant(t *testing.T) {
	t.Parallel()
	p := newProject(t, "runc")
	p.Sh(`cd; mkdir -p .ssh .aws .config/gcloud certs; unshare -Ur ssh-keygen -q -t ed25519 -N '' -f .ssh/work; touch .ssh/known_hosts .aws/credentials .aws/config
		echo '{"type": "service_account", "private_key": "-----BEGIN PRIVATE KEY-----"}' >certs/account.json`)
	for source, grant := range map[string]string{
		"~/.ssh": `git: "github.com/acme/*"`, "~/.ssh/work": "git:", "~/.aws": "aws: {services", "~/.config/gcloud": "gcloud: hosts", "~/certs": "private keys",
		"~/.ssh/known_hosts": "", "~/.aws/config": "",
	} {
		p.Spec(`mounts: "/m": source: "` + source + `"`)
		if result := p.Agentspec("check").OK(); grant == "" {
			result.Omits("warning")
		} else {
			result.Says("warning: the agent can read").Says(grant)
		}
	}
}
