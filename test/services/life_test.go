package services

import (
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestOrderOfStartAndStop(t *testing.T) {
	onEachIfLong(t, func(_ *testing.T, p project) {
		p.Sh("mkdir ../notes")
		const notes = `mounts: "/notes": {source: "../notes", mode: "rw"}`
		lasting := func(name string) string {
			return fmt.Sprintf(`trap 'sleep 0.2; echo stop %s >>/notes/order; exit' TERM
				sleep 0.2; echo start %[1]s >>/notes/order; touch /up; while :; do sleep 0.05; done`, name)
		}
		const ready = "\n" + `ready: ["test", "-e", "/up"]` + "\n"
		meet := func(own, other string) string {
			return fmt.Sprintf("touch /notes/%s; until test -e /notes/%s; do sleep 0.05; done", own, other)
		}
		p.spec(notes,
			p.service("z", lasting("z"), notes+ready),
			p.service("task", "sleep 0.2; echo task >>/notes/order", notes+"\n"+`once: true, after: ["z"]`),
			p.service("a", strings.Replace(lasting("a"), "sleep 0.2; echo stop", "sleep 0.6; echo stop", 1), notes+ready+`after: ["task"]`),
			p.service("left", meet("left", "right"), notes+"\nonce: true"),
			p.service("right", meet("right", "left"), notes+"\nonce: true"))
		p.Run("echo command >>/notes/order").OK()
		p.Start(p.Command("cat", "../notes/order")).Wait().Prints("start z\ntask\nstart a\ncommand\nstop a\nstop z\n")
	})
}

func TestFailureStopsTheRun(t *testing.T) {
	p := onRunc(t)
	for _, c := range []struct{ script, fields, says string }{
		{"echo last words >&2; exit 3", "ports: [80]", "service db exited with status 3"},
		{"echo last words; exit 3", "", "service db exited with status 3"},
		{"echo last words; exit 3", "once: true", "service db exited with status 3"},
		{"echo last words", "ports: [80]", "once: true"},
		{"echo last words; exec sleep 600", `ports: [80], readyWithin: "1s"`, "not ready within 1s: nothing listens on its port 80"},
		{"echo last words; exec sleep 600", `ready: ["sh", "-c", "echo why; false"], readyWithin: "1s"`, "ready: why"},
		{"echo last words; exec sleep 600", `ready: ["sleep", "600"], readyWithin: "1s"`, "its check did not end"},
		{"echo last words; exec sleep 600", `once: true, readyWithin: "1s"`, "it has not exited"},
	} {
		p.spec(p.service("db", c.script, c.fields), p.service("later", "echo began", `once: true, after: ["db"]`))
		p.Run("echo the command ran").Exits(125).Prints("").Says(c.says).Says("last words").Says("--service db")
		p.Agentspec("log", "--service", "db").OK().Prints("last words\n")
		p.Agentspec("log", "--service", "later").OK().Prints("")
	}
	p.spec(p.service("db", "exec sleep 600", `ready: ["absent"]`))
	p.Run("true").Exits(125).Says("service db cannot be checked: absent: command not found")
	p.spec(p.service("db", "", `entrypoint: ["absent"]`))
	p.Run("true").Exits(125).Says("service db did not start: absent: command not found")
}

func TestInterruptWhileWaiting(t *testing.T) {
	p := onRunc(t)
	p.spec(p.service("db", "echo began; exec sleep 600", "ports: [80]"))
	run := p.Start(p.RunCommand("echo the command ran"))
	testenv.Eventually(func() bool { return p.Agentspec("log", "--service", "db").Stdout != "" })
	testenv.Check(t, run.Process.Signal(os.Interrupt))
	run.Wait().Exits(130).Prints("")
}

// The entrypoints of databases first run a server that passes their check and has no port.
func TestReadyAlsoWaitsForAPort(t *testing.T) {
	p := onRunc(t)
	p.spec(p.service("web", "sleep 1; "+web("page", 80), `ports: [80], ready: ["true"]`))
	p.Run("wget -qO- http://web").OK().Prints("page\n")
}

func TestEnterAndDeath(t *testing.T) {
	onEachIfLong(t, func(t *testing.T, p project) {
		p.spec(p.service("db", "echo up; until test -e /die; do sleep 0.05; done; echo bye; exit 7", `ready: ["true"], env: WHO: "db"`))
		run := p.live()
		follow := p.Start(p.Command("agentspec", "log", "--service", "db", "--follow"))
		p.Agentspec("exec", "--service", "db", "--", "sh", "-c", "echo $WHO; exit 4").Exits(4).Prints("db\n")
		p.Agentspec("exec", "--service", "dv", "--", "true").Exits(125).Says("no service called dv").Says("name db")
		p.Agentspec("__complete", "log", "1", "--service", "").Prints("db\n")
		p.Agentspec("exec", "--service", "db", "--", "touch", "/die")
		if !testenv.Eventually(func() bool { return strings.Contains(run.Errs.String(), "service db exited with status 7\n") }) {
			t.Fatalf("its death was not reported: %s", run.Errs.String())
		}
		p.Agentspec("exec", "--service", "db", "--", "true").Exits(125).Says("service db has ended")
		p.Agentspec("stop").OK()
		run.Wait().Says("service db exited with status 7 before the command ended; its output is in  agentspec log 1 --service db")
		follow.Wait().OK().Prints("up\nbye\n")
	})
}

func TestDetachedRunKeepsTheNotice(t *testing.T) {
	p := onRunc(t)
	p.spec(p.service("db", "until test -e /die; do sleep 0.05; done; exit 7", `ready: ["true"]`))
	p.run("-d", "--", "sleep", "600").OK()
	defer p.Agentspec("stop")
	p.Agentspec("exec", "--service", "db", "--", "touch", "/die")
	if !testenv.Eventually(func() bool { return strings.Contains(p.Agentspec("ls", "--json").Stdout, `"failed": true`) }) {
		t.Fatal("ls does not show that it has died")
	}
	p.Agentspec("log", "--output").OK().Says("agentspec: service db exited with status 7")
}

func TestImageDefaults(t *testing.T) {
	onEachIfLong(t, func(t *testing.T, p project) {
		const entrypoint = `#!/bin/sh
			trap 'echo interrupted; exit' INT
			echo "$1 $(id -un) $(id -u) $PWD $HOME $FROM_IMAGE" >/dev/stdout
			touch ~/file /var/log/app/log /run/pid
			echo start >>/data/starts; cat /data/starts
			sleep 0.3; touch /healthy; httpd -p 81 -h /data
			while :; do sleep 0.05; done`
		image := p.registry.Push(t, "app:1", testenv.Image(t, v1.Config{
			Entrypoint: []string{"/entrypoint"}, Cmd: []string{"argument"}, User: "app", WorkingDir: "/srv", Env: []string{"FROM_IMAGE=1"},
			ExposedPorts: map[string]struct{}{"81/tcp": {}}, Volumes: map[string]struct{}{"/data": {}}, StopSignal: "SIGINT",
			Healthcheck: &v1.HealthConfig{Test: []string{"CMD-SHELL", "test -e /healthy && echo checked >/data/checked"}},
		}, testenv.Busybox(t), testenv.Tar(t,
			testenv.File("entrypoint", entrypoint), testenv.File("data/starts", "image\n"), testenv.Dir("var/log/app"), testenv.Dir("run"),
			testenv.File("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:70:70::/var/lib/app:/bin/sh\n"))))
		p.spec(fmt.Sprintf("services: app: image: %q", image))
		p.Run("wget -qO- http://app:81/checked").OK().Prints("checked\n")
		p.output("app").Prints("argument app 70 /srv /var/lib/app 1\nimage\nstart\ninterrupted\n")

		p.resume("wget -qO- http://app:81/starts").OK().Prints("image\nstart\nstart\n")
		p.Run("wget -qO- http://app:81/starts").OK().Prints("image\nstart\n")
		p.Sh("agentspec discard 1; agentspec discard 2")
		if left := p.Sh("find " + p.State() + " -name starts"); left != "" {
			t.Errorf("the data outlasts its run: %s", left)
		}
	})
}

func TestFilesAreTheUsers(t *testing.T) {
	p := onRunc(t)
	p.Sh("mkdir -p init/deep; echo 'echo first' >init/deep/run; chmod +x init/deep/run; ln -s deep/run init/link; echo x >init/hidden")
	p.Sh("echo hidden >.gitignore; echo one >conf; ln -s conf linked")
	p.spec(p.service("db", "exec 2>&1; /init/link; cat /etc/conf; ls /init; echo >/etc/conf || touch /init/new || echo read-only",
		`once: true, files: {"/init": "init", "/etc/conf": "conf"}`))
	p.Run("echo 'echo of the agent' >init/deep/run").OK()
	p.output("db").Says("first\none\ndeep\nlink\n").Says("read-only")
	p.resume("true").OK()
	p.output("db").Omits("of the agent")
	p.Write("conf", "two\n")
	p.run("--resume", "1", "--sync", "--", "true").OK()
	p.output("db").Says("first\ntwo\n")

	p.spec(p.service("db", "true", `files: "/x": "init/hidden"`))
	p.Run("true").Exits(125).Says("init/hidden")
}

func TestFilesDoNotReplaceAMount(t *testing.T) {
	p := onRunc(t)
	p.Sh("mkdir init ../host ../layer; touch init/new ../host/own; mkdir ../layer/real; ln -s real ../layer/link")
	p.busybox = p.registry.Push(t, "linked:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t), []byte(p.Sh("tar -cC ../layer ."))))
	for files, mount := range map[string]string{"/app": "/app/m", "/home/agent": "~/m", "/link/app": "/real/app/m", "/link/m": "/real/m"} {
		p.spec(p.service("db", "true", fmt.Sprintf(`once: true, files: %q: "init", mounts: %q: {source: "../host", mode: "rw"}`, files, mount)))
		result := p.Run("true")
		p.Sh("test -e ../host/own")
		result.Exits(125).Says("files at").Says(" is there")
	}
}

func TestPretendRoot(t *testing.T) {
	onEach(t, func(t *testing.T, p project) {
		image := p.registry.Push(t, "app:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t), testenv.Tar(t,
			testenv.File("usr/local/bin/gosu", "#!/bin/false"), testenv.File("sbin/su-exec", "#!/bin/false"),
			testenv.File("usr/bin/setpriv", "#!/bin/false"),
			testenv.File("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:70:71::/var/lib/app:/bin/sh\n"))))
		const script = `id -u; mkdir /data; chown app /data
			gosu app sh -c 'echo $(id -u) $(id -g) $HOME $(stat -c %U /data)'
			su-exec 5:6 sh -c 'echo $(id -u) $(id -g); exit 9'; echo $?
			/usr/bin/setpriv --reuid app --regid=71 --clear-groups -- id -un
			gosu absent true 2>&1
			touch /shared/file; chmod u+s /shared/file 2>/dev/null || echo no set-user-id
			exec gosu app sh -c 'trap "echo stopped; exit" TERM; touch /up; while :; do sleep 0.05; done'`
		p.Sh("mkdir ../shared")
		p.spec(fmt.Sprintf(`services: app: {
			image: %q, root: true, command: ["/bin/sh", "-c", %q], ready: ["test", "-e", "/up"]
			mounts: "/shared": {source: "../shared", mode: "rw"}
		}`, image, script))
		p.Run("true").OK()
		p.output("app").Prints("0\n70 71 /var/lib/app app\n5 6\n9\napp\n" +
			"agentspec-guest: in the place of gosu: the image has no user \"absent\"\nno set-user-id\nstopped\n")
	})
}

func TestKilledRunnerLeavesNone(t *testing.T) {
	onEachIfLong(t, func(t *testing.T, p project) {
		p.spec(p.service("a", "echo kept >>/data/f; "+web("page", 80), `ports: [80], data: ["/data"]`),
			p.service("b", "trap '' TERM; exec sleep 600", `ready: ["true"], root: true`))
		run := p.live()
		var sandboxes []string
		var descend func(pid string)
		descend = func(pid string) {
			for child := range strings.FieldsSeq(p.Sh("ps -o pid= --ppid " + pid + " || true")) {
				sandboxes = append(sandboxes, child)
				descend(child)
			}
		}
		descend(fmt.Sprint(run.Process.Pid))
		if len(sandboxes) < 6 {
			t.Fatalf("three sandboxes have only the processes %v", sandboxes)
		}
		testenv.Check(t, run.Process.Kill())
		run.Wait()
		var left string
		if !testenv.Eventually(func() bool {
			left = p.Sh("ps -o stat=,args= -p " + strings.Join(sandboxes, ",") + " | grep -v ^Z || true")
			return left == ""
		}) {
			t.Fatalf("these are left: %s", left)
		}
		p.spec(p.service("a", "cat /data/f", `once: true, data: ["/data"]`))
		p.resume("true").OK()
		p.output("a").Prints("kept\n")
	})
}
