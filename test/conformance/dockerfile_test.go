package conformance

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// withDockerfile returns a project that builds with one engine and runs on rt. The engines reach no registry, so its images start from an archive.
func withDockerfile(t *testing.T, builder string, rt testenv.Runtime) *testenv.Project {
	t.Parallel()
	p, engine := testenv.NewProject(t, rt, "host"), testenv.Named(builder)
	p.Env = slices.Concat(p.Env, engine.Env, []string{"AGENTSPEC_BUILDER=" + builder, "PATH=" + filepath.Dir(testenv.Require(t, engine.Program)) + ":" + testenv.Path()})
	p.Write("root.tar", string(testenv.Busybox(t)))
	return p
}

func TestADockerfileFromImportToApply(t *testing.T) {
	testenv.OnceOnly(t)
	for builder, target := range map[string]string{"docker": "runc", "podman": "crun"} {
		t.Run(builder, func(t *testing.T) {
			p := withDockerfile(t, builder, testenv.Named(target))
			p.Write(".devcontainer/devcontainer.json", `{"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "args": {"WORD": "a b"}},
				"remoteEnv": {"PATH": "/first:${containerEnv:PATH}"}}`)
			p.Write(".devcontainer/Dockerfile", "FROM scratch AS dev\nADD root.tar /\nARG WORD\nENV SAID=$WORD PATH=/bin\nCOPY . /src\nUSER dev\nFROM dev\nENV SAID=later\n")
			p.Write(".gitignore", ".env\n")
			p.Write(".dockerignore", "notes\n")
			testenv.WriteFile(t, p.Root+"/outside", "private")
			p.Sh("rm agent.cue; echo private >.env; echo x >excluded; echo x >notes; echo old >code; ln -s ../outside out; ln -s code in")
			p.Agentspec("import", ".devcontainer/devcontainer.json", "--out", "agent.cue").OK()
			p.Sh(`echo 'workspace: exclude: ["excluded"]' >>agent.cue`)

			run := func(script string) testenv.Result {
				return p.Agentspec("run", "--target", target, "--", "sh", "-c", script)
			}
			run("true").Exits(125).Says("outside the sandbox and its egress rules").Omits("building")
			p.Agentspec("trust").OK()
			run(`echo "$SAID $HOME $PATH"; ls /src; cat /src/in; test ! -e /src/.env`).OK().Prints("a b /home/dev /first:/bin\nagent.cue\ncode\nin\nroot.tar\nold\n").Says("building .devcontainer/Dockerfile with " + builder)
			p.Sh("echo other >.env; echo y >notes; touch code")
			run("echo new >code").OK().Omits("building")
			p.Agentspec("apply").OK()
			run("cat /src/code").OK().Prints("new\n").Says("building")
			p.Sh("echo 'ENV MORE=1' >>.devcontainer/Dockerfile")
			run("true").Exits(125).Says("agentspec trust").Omits("building")
		})
	}
}

func TestABuiltImageRunsOnEveryLinuxTarget(t *testing.T) {
	testenv.OnceOnly(t)
	names := []string{"gvisor", "docker"}
	if testenv.Long() {
		names = append(names, "podman", "containerd", "kata", "qemu", "firecracker")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			p := withDockerfile(t, "docker", testenv.Named(name))
			p.Write("Dockerfile", "FROM scratch\nADD root.tar /\nRUN echo built >/made\nCMD [\"cat\", \"/made\"]\n")
			p.Spec("")
			p.Write("agent.cue", strings.Replace(p.Read("agent.cue"), `"host"`, `dockerfile: "Dockerfile"`, 1))
			p.Agentspec("run", "--trust", "--target", name).OK().Prints("built\n")
		})
	}
}

func TestABuildThatCannotBeTrustedOrDone(t *testing.T) {
	testenv.OnceOnly(t)
	p := withDockerfile(t, "docker", testenv.Named("runc"))
	p.Write("agent.cue", `image: dockerfile: "Dockerfile"`)
	p.Run("true").Exits(125).Says("cannot read the Dockerfile")
	p.Write("Dockerfile", "FROM scratch\nADD root.tar /\nCOPY script /\n")
	p.Sh("echo script >.gitignore; echo private >script")
	p.Run("true").Exits(125).Says("cannot build Dockerfile").Says("files that git ignores")
	p.Sh("echo Dockerfile >.gitignore")
	p.Run("true").Exits(125).Says("Dockerfile is ignored or excluded")

	// The work tree may be a stranger's pull request.
	p.Sh("rm .gitignore; git add .; git commit -qm base; echo x >unused")
	fromBase := []string{"run", "--trust", "--target", "runc", "--spec-from", "HEAD", "--", "true"}
	p.Agentspec(fromBase...).OK()
	p.Sh("rm -r " + p.Home + "/.cache/agentspec/images/*/") // as prune would
	p.Agentspec(fromBase...).OK().Says("building")
	p.Write("script", "changed")
	p.Agentspec(fromBase...).Exits(125).Says("would use script")
	p.Sh("git checkout -q script; echo 'RUN true' >>Dockerfile")
	p.Agentspec(fromBase...).Exits(125).Says("Dockerfile is not the one")
	p.Agentspec("review", "HEAD").Exits(3).Says("dockerfile:Dockerfile@sha256:")

	p.Env = append(p.Env, "DOCKER_HOST=unix://"+p.Root+"/absent.sock")
	p.Run("true").Exits(125).Says("needs Docker, Podman or Buildah")
}
