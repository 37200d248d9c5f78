package conformance

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

// verified runs the probes of agentspec verify.
func verified(_ *testing.T, s sandbox) {
	s.Agentspec("verify", "--target", string(s.Runtime.Target)).OK().Says("14 of 14 promises held")
}

func unprivileged(_ *testing.T, s sandbox) {
	r := s.Run(`id -u; id -un; cat /proc/self/status`).OK().Says("1000\nagent\n")
	for _, set := range []string{"CapInh", "CapPrm", "CapEff"} {
		r.Says(set + ":\t0000000000000000")
	}
	if !s.ownKernel() { // gVisor shows neither
		r.Says("CapBnd:\t0000000000000000").Says("NoNewPrivs:\t1")
	}
	s.Run(`
		unshare -U true && echo made a user namespace
		mount -t tmpfs x /tmp && echo mounted
		hostname other && echo renamed the host
		touch f && chmod u+s f && echo made a set-user-id file
		echo >>$(tr '\0' '\n' </proc/1/cmdline | head -1) && echo changed the guest
		kill -TERM 1; kill -QUIT 1; sleep 0.1; echo alive`).OK().Prints("alive\n")
}

func ownEnvironment(_ *testing.T, s sandbox) {
	s.Env = append(s.Env, "HOST_CANARY=canary")
	s.Spec(`env: {BOTH: "spec", ODD: "a b\n\"c\"=d"}`)
	s.Env = append(s.Env, "HTTPS_PROXY=http://canary.test")
	s.Run(`tr '\0' '\n' </proc/$$/environ | grep -v -e =/.agentspec/ca.pem -e =http://127.0.0.1:3128 -e =localhost, -e ^NODE_USE_ENV_PROXY=`).OK().Prints(`AGENTSPEC_WORKSPACE=/workspace
BOTH=spec
FROM_IMAGE=1
HOME=/home/agent
LANG=C.UTF-8
ODD=a b
"c"=d
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
USER=agent
`)
	s.Run(`cat /proc/[0-9]*/environ; ls /proc/self/fd | tr -d '\n'`).Omits("canary").Says("\x000123").Omits("01234")
}

func noHostFiles(t *testing.T, s sandbox) {
	testenv.WriteFile(t, filepath.Join(s.Home, ".ssh/id"), "canary in the home")
	s.Write(".gitignore", ".env\n")
	s.Write(".env", "canary that is ignored")
	s.Write("seen", "canary that is tracked")
	s.Sh(`git remote add origin https://user:canary@git.test/x; ln -s "$HOME/.ssh/id" link`)
	s.Run(fmt.Sprintf(`test -e %s && echo reached the host; cat link
		for top in /* /.[a-z]*; do case $top in /proc|/sys|/dev|/bin) ;; *) grep -rhoa "canar[y][ a-z@]*" $top | sort -u ;; esac; done
		echo changed >seen`, s.Root)).Prints("canary that is tracked\n")
	if got := s.Read("seen"); got != "canary that is tracked" {
		t.Errorf("the real work tree was written: %q", got)
	}
}

func loopbackOnly(t *testing.T, s sandbox) {
	var reached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	s.Run(`sed -n 's/^ *\([a-z0-9]*\):.*/\1/p' /proc/net/dev; wget -Y off -qO- ` + server.URL + `; wget -qO- ` + server.URL + `
		mkdir /tmp/www; echo own server >/tmp/www/index.html; httpd -p 127.0.0.1:8080 -h /tmp/www
		wget -Y off -qO- http://localhost:8080/`).OK().Prints(map[bool]string{false: "lo\n", true: "lo\neth0\n"}[s.inPod()] + "own server\n")
	if reached.Load() {
		t.Error("the sandbox reached a server on the host's loopback")
	}
}

func writableRoot(t *testing.T, s sandbox) {
	s.Run("true").OK()
	cache := filepath.Join(s.Home, ".cache/agentspec/images")
	before, names := testenv.Tree(t, cache), s.Sh("find "+cache)
	if program := s.Runtime.Target; !s.inPod() && (program != "docker" || isRoot()) { // a rootful engine keeps "/" itself
		s.Run(`mkdir /new`).OK()
	}
	s.Run(`echo x >/bin/new && echo x >/tmp/x && echo x >~/x && rm /bin/vi && chmod 700 /bin/ls && mv /bin/cat /tmp`).OK()
	if !maps.Equal(before, testenv.Tree(t, cache)) || names != s.Sh("find "+cache) || strings.Contains(names, "workspace") {
		t.Error("a run changed the image cache")
	}
	s.Run(`test ! -e /bin/new && test ! -e ~/x && test -e /bin/vi && test -e /bin/cat`).OK()
}

func mountsKeepModes(t *testing.T, s sandbox) {
	for _, name := range []string{"ro/f", "rw/f", "a, b:c/file"} {
		testenv.WriteFile(t, filepath.Join(s.Home, name), name+"\n")
	}
	const mounts = `mounts: {
		"/ro": source: "~/ro", "/top": source: "~/ro/f"
		"/deep/er/rw": {source: "~/rw", mode: "rw"}
		"~/.config/tool/file": source: "../home/a, b:c/file"
	}`
	if s.Spec(mounts); s.Runtime.Streamed {
		s.Run("true").Exits(125).Says("agent.cue:4:").Says("cannot enforce mounts.rw")
		s.Spec(fmt.Sprintf("%s\noverrides: %s: waive: [\"mounts.rw\"]", mounts, s.Runtime.Target))
	}
	s.Run(`cat /ro/f /top ~/.config/tool/file
		(echo x >/ro/f) && echo wrote; (echo x >/ro/new) && echo made; (echo x >~/.config/tool/file) && echo wrote the file
		echo new >/deep/er/rw/new; touch ~/.config/beside`).OK().Prints("ro/f\nro/f\na, b:c/file\n").Says("changed nothing")
	info, err := os.Stat(filepath.Join(s.Home, "rw/new"))
	if s.Runtime.Streamed && err != nil {
		return
	}
	testenv.Check(t, err)
	if uid := info.Sys().(*syscall.Stat_t).Uid; int(uid) != os.Geteuid() {
		t.Errorf("a file written through a mount belongs to %d", uid)
	}
}

func mountInWorkspace(_ *testing.T, s sandbox) {
	s.Write(".gitignore", "node_modules\n")
	s.Write("node_modules/m", "module\n")
	s.Spec(`mounts: {"/workspace/node_modules": source: "node_modules", "/workspace/one": source: "node_modules/m"}`)
	s.Run(`cat node_modules/m one`).OK().Prints("module\nmodule\n").Says("changed nothing")
}

func hostImage(_ *testing.T, s sandbox) {
	if s.Write("agent.cue", `image: "host"`); !s.enforces(plan.HostRoot) {
		s.Run("true").Exits(125).Says(`agent.cue:1:8: error: image "host" does not suit`)
		return
	}
	s.Run(`ls -A /home /var; for p in /root /run /srv /opt /etc/shadow /etc/ssh /etc/apt; do test -e $p && echo has $p; done
		touch /usr/agentspec-test 2>/dev/null && echo wrote /usr
		ls -l agent.cue | cut -d' ' -f3; stat -c %s agent.cue; git status --short; echo | awk '{print "awk"}'`,
	).OK().Prints("/home:\nagent\n\n/var:\ntmp\nagent\n13\nawk\n")
}

func imageUsers(t *testing.T, s sandbox) {
	accounts := testenv.Tar(t, testenv.File("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1234:77::/home/node:/bin/sh\n"))
	for i, c := range []struct{ user, want string }{
		{"root", "1000:1000 agent /home/agent"},
		{"1001", "1001:1001 agent /home/agent"},
		{"12345:23456", "12345:23456 agent /home/agent"},
		{"node", "1234:77 node /home/node"},
		{"absent", "1000:1000 agent /home/absent"},
	} {
		image := s.registry.Push(t, fmt.Sprintf("users:%d", i), testenv.Image(t, v1.Config{User: c.user}, testenv.Busybox(t, "sh"), accounts))
		if s.SpecWith(image, ""); s.inPod() { // a pod has one user
			c.want = "1000:1000 agent " + strings.Fields(c.want)[2]
		}
		s.Run(`touch ~/f /tmp/f && test -O agent.cue && echo $(id -u):$(id -g) $(id -un) $HOME`).OK().Prints(c.want + "\n")
	}
}

func imageWithoutShell(t *testing.T, s sandbox) {
	config := v1.Config{Entrypoint: []string{"/bin/echo"}, Cmd: []string{"from", "the image"}}
	s.SpecWith(s.registry.Push(t, "bare:1", testenv.Image(t, config, testenv.Busybox(t, "echo"))), "")
	s.Agentspec("run", "--trust", "--target", string(s.Runtime.Target)).OK().Prints("from the image\n")
	s.Run("true").Exits(127).Says("sh: command not found")
}

func noMountPointOnTheHost(_ *testing.T, s sandbox) {
	s.Sh("mkdir -p ~/ro/there ~/other/doc; echo key >~/key; ln -s /data link")
	for _, path := range []string{"/data/new/key", "/workspace/link/key"} {
		s.Spec(fmt.Sprintf(`mounts: {"/data": source: "~/ro", %q: source: "~/key"}`, path))
		s.Run("true").Exits(125).Says("agent.cue:2:").Says("read-only /data")
		s.Sh(`test "$(ls ~/ro)" = there`)
	}
	s.Spec(`mounts: {"/data": source: "~/ro", "/data/there": source: "~/other"}`)
	s.Run("test -d /data/there/doc").OK()
}
