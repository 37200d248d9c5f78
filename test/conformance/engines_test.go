package conformance

import (
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/agentspec/agentspec/test/testenv"
)

// onLayout returns a project whose image is an ignored layout in its workspace.
func onLayout(t *testing.T, rt testenv.Runtime) sandbox {
	t.Parallel()
	s := sandbox{Project: testenv.NewProject(t, rt, "oci:image")}
	dir, err := layout.Write(s.Dir+"/image", empty.Index)
	testenv.Check(t, err)
	testenv.Check(t, dir.AppendImage(testenv.Image(t, v1.Config{}, testenv.Busybox(t))))
	s.Write(".gitignore", "image\n")
	return s
}

func TestEnginesKeepNothingOfTheChannel(t *testing.T) {
	for _, name := range []string{"docker", "podman"} {
		t.Run(name, func(t *testing.T) {
			s := onLayout(t, testenv.Named(name))
			testenv.WriteFile(t, s.Home+"/.docker/config.json", `{"proxies": {"default": {"httpsProxy": "http://me:canary@proxy.test"}}}`)
			s.Env = append(s.Env, "https_proxy=http://me:canary@proxy.test")
			cmd := s.RunCommand("echo new >f; cat /etc/resolv.conf; echo ready; cat")
			stdin, _ := cmd.StdinPipe()
			p := s.Start(cmd)
			p.Await("ready")
			got := s.Sh(name + " inspect --format '{{.HostConfig.LogConfig.Type}} {{.HostConfig.NetworkMode}} {{.Config.Env}}' $(ls " + s.State() + "/active)")
			s.Sh("test -O " + s.State() + "/workspaces/*/runs/1/sandbox/workspace/f")
			stdin.Close()
			p.Wait().OK().Says("nameserver 127.0.0.1\n").Omits("search")
			if !strings.HasPrefix(got, "none none ") || strings.Contains(got, "canary") {
				t.Errorf("the container has %s", got)
			}
			s.Run("true").OK().Omits("loading")
		})
	}
}

func TestDockerContexts(t *testing.T) {
	rt := testenv.Named("docker")
	rt.Env = nil
	s := onLayout(t, rt)
	s.Sh(fmt.Sprintf("docker context create own --docker host=unix://%s; docker context create down --docker host=unix://%s/absent.sock; docker context use down", testenv.Engines("docker.sock"), s.Root))
	s.Run("true").Exits(125).Says("Docker does not answer").Says("systemctl start docker")
	s.Agentspec("doctor", "docker").Exits(1).Says("does not work").Says("fix: start it")
	s.Sh("docker context use own")
	s.Agentspec("doctor", "docker").OK().Says("works  Docker 2")

	// The clean-up goes to the engine that the run had, whichever is current by then.
	p := s.Start(s.RunCommand("echo ready; sleep 600"))
	p.Await("ready")
	s.Sh("docker context use down; docker --context own pause $(ls " + s.State() + "/active | tee ../id)")
	testenv.Check(t, p.Process.Kill())
	p.Wait()
	s.Agentspec("ls").OK()
	s.Sh("! docker --context own ps --all | grep -f ../id")
}

// The daemon has a directory of its own in the place of this state, as Docker Desktop does for a path that is not shared.
func TestAnEngineThatDoesNotSeeTheHostsFiles(t *testing.T) {
	for i, promise := range []promise{verified, changesComeBack, mountsKeepModes, mountInWorkspace, timeLimit, lockedTreesAreRemoved} {
		if !testenv.Dealt(i, 3) {
			continue
		}
		t.Run(nameOf(promise), func(t *testing.T) {
			rt := testenv.Named("docker")
			rt.Streamed = true
			s := onLayout(t, rt)
			state, err := os.MkdirTemp(testenv.Engines("unshared"), "state")
			testenv.Check(t, err)
			s.Env = append(s.Env, "XDG_STATE_HOME="+state)
			s.Sh("mkdir -p ~/.local")
			s.Run("true").OK().Says("the workspace is streamed")
			promise(t, s)
		})
	}
}

func TestKatasHypervisor(t *testing.T) {
	s := onLayout(t, testenv.Named("kata"))
	s.Sh(`cd ..; mkdir -p bin kata/runtime-rs/bin; cp ` + testenv.Engines("bin/containerd-shim-kata-v2") + ` kata/runtime-rs/bin; ln -s $PWD/kata/runtime-rs/bin/* bin
		printf '#!/bin/sh\necho "$@" >>%s/calls\nexec %s "$@"\n' $PWD ` + testenv.Engines("bin/ctr") + ` >bin/ctr; chmod +x bin/ctr`)
	s.Env = append(s.Env, "PATH="+s.Root+"/bin:"+testenv.Path())
	s.Spec(`vm: hypervisor: "cloud-hypervisor"`)
	// containerd hands the choice to the shim, and the one in Kata's place says that it has no use for it.
	s.Run("true").Exits(125).Says("runtimeoptions.v1.Options").Says("has not run target kata on real hardware")
	s.Sh("grep -e '--runtime=io.containerd.kata.v2 --runtime-config-path=" + s.Root + "/kata/share/defaults/kata-containers/runtime-rs/configuration-clh-runtime-rs.toml ' ../calls")
}
