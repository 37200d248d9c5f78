package seatbelt

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/test/testenv"
)

const (
	home = "/Users/me"
	dir  = home + "/.local/state/agentspec/runs/1/sandbox"
)

func modelOf(t *testing.T, workspace string, mounts []plan.Mount, ports ...uint16) (model, []byte) {
	h := aMac(workspace)
	for _, m := range mounts {
		h.MountSources[m.Source] = strings.Replace(m.Source, "~", home, 1)
	}
	return modelOn(t, h, artifact.Run{Mounts: mounts, Ports: ports})
}

func aMac(workspace string) artifact.Host {
	return artifact.Host{
		Dir: dir, TempDir: "/private/tmp", Guest: home + "/.local/bin/agentspec-guest", ProxyPort: 50000,
		Private: []string{home, workspace}, MountSources: map[string]string{},
	}
}

func modelOn(t *testing.T, h artifact.Host, run artifact.Run) (model, []byte) {
	run.Env, run.ProxyEnv = map[string]string{}, map[string]string{}
	files, err := lower(&run)
	testenv.Check(t, err)
	launch, err := bind(&artifact.Artifact{Run: run, Files: files, Source: diag.NewSource("agent.cue", "")}, h)
	if errors.As(err, new(diag.List)) {
		return model{}, nil
	}
	testenv.Check(t, err)
	m := model{t, read(t, string(files[profileFile])), map[string]string{}, run.ProxyEnv}
	for name, value := range run.Env {
		m.env[name] = cmp.Or(launch.Env[name+"="+value], value)
	}
	for _, arg := range launch.Start {
		if key, value, _ := strings.Cut(arg, "="); strings.HasPrefix(key, "-D") {
			m.parameters[key[2:]] = value
		}
	}
	return m, files[profileFile]
}

func TestTheModelKnowsTheRulesOfPrecedence(t *testing.T) {
	for profile, want := range map[string]bool{
		`(deny default) (allow file-read* (subpath "/a/b")) (deny file-read* (subpath "/a"))`:   false,
		`(deny default) (allow file-read-data (subpath "/a")) (deny file-read* (subpath "/a"))`: true,
		`(deny default) (deny file-read-data (subpath "/a")) (allow file-read* (subpath "/a"))`: false,
		`(deny default) (allow file-read* (subpath "/a")) (deny file-read*)`:                    true,
		`(version 1)`: true,
	} {
		if got := (model{t: t, rules: read(t, profile)}).allows(attempt{operation: "file-read-data", object: "/a/b/c"}); got != want {
			t.Errorf("%s: got %v", profile, got)
		}
	}
}

func TestWhatAProfileAllows(t *testing.T) {
	m, _ := modelOf(t, "/usr/local/share/app", []plan.Mount{
		{Path: inside.DefaultHome + "/ro", Source: "~/ro", Mode: plan.ReadOnly}, {Path: "/opt/out", Source: "/opt/out", Mode: plan.ReadWrite},
	}, 3000)
	for operation, objects := range map[string][2]string{ // allowed, and denied
		"file-read-data": {
			"/ /bin/sh /opt/homebrew/bin/git /private/var/db/timezone/x ~/ro/f /opt/out/f $/workspace/f $/tmp/.agentspec/ca.pem",
			"~ ~/.ssh/id ~/Library/Keychains/login ~/rot $ $/profile.sb $/../record.json /usr/local/share/app/.env /System/Volumes/Data/Users/me/x /private/etc/ssh/key " +
				"/private/tmp/x /private/var/folders/x /dev/ttys001 /opt/homebrew/etc/my.cnf /opt/homebrew/var/postgres/x",
		},
		"file-read-metadata":   {"~ $ /private/var /opt", "~/.ssh $/../record.json"},
		"file-map-executable":  {"/usr/lib/x $/workspace/a.out", "/usr/local/share/app/x"},
		"file-write-data":      {"$/workspace/f $/home/f $/tmp/f /opt/out/f /dev/null", "~/ro/f ~/f $/profile.sb /private/tmp/x /opt/homebrew/bin/git /dev/ttys001 ~/.local/bin/agentspec-guest"},
		"file-write-unlink":    {"$/workspace/f", "$/workspace $/home $/tmp $"},
		"network-outbound":     {"localhost:50000 localhost:3000 $/tmp/socket", "localhost:5432 example.test:443 example.test:3000 /private/var/run/mDNSResponder /private/var/run/docker.sock"},
		"network-bind":         {"localhost:3000 $/tmp/socket", "localhost:3001 localhost:50000"},
		"signal":               {"same-sandbox", "others"},
		"process-info-pidinfo": {"same-sandbox", "others"},
		"system-fcntl":         {"1", "80 110"},
		"sysctl-read":          {"hw.ncpu kern.osversion", "kern.procargs2 kern.proc.all"},
		"appleevent-send":      {"", "Terminal"},
		"lsopen":               {"", "Terminal"},
		"mach-lookup": {
			"@system.opendirectoryd.libinfo",
			"@SecurityServer @securityd.xpc @secd @security.keychaind @coreservices.launchservicesd @coreservices.appleevents @pasteboard.1 @windowserver.active @dnssd.service @trustd.agent",
		},
	} {
		for i, list := range objects {
			for object := range strings.FieldsSeq(strings.NewReplacer("~", home, "$", dir, "@", "com.apple.").Replace(list)) {
				if m.allows(attempt{operation: operation, object: path.Clean(object)}) != (i == 0) {
					t.Errorf("%s %s: allowed is %v", operation, object, i != 0)
				}
			}
		}
	}
	if !m.allows(attempt{"file-ioctl", "/dev/ttys009", true}) {
		t.Error("the sandbox cannot use a terminal of its own")
	}
}

// inScheme returns the number of forms that a real reader finds. It does not know Seatbelt's #"...".
func inScheme(t *testing.T, profile []byte) string {
	file := filepath.Join(t.TempDir(), profileFile)
	testenv.WriteFile(t, file, strings.ReplaceAll(string(profile), `(regex #"`, `(regex "`))
	out, err := exec.Command(testenv.Require(t, "tinyscheme"), "-c",
		fmt.Sprintf(`(define p (open-input-file %q)) (let loop ((n 0)) (if (eof-object? (read p)) (display n) (loop (+ n 1))))`, file)).CombinedOutput()
	testenv.Check(t, err)
	return string(out)
}

func TestNoSpecReadsTheHomeOutsideItsMounts(t *testing.T) {
	names := []string{"a", ".ssh", `q"`, `\`, "(", `")) (allow default) ;`, "new\n(allow default)", "\r(allow default)", "é", "#|", "=", " "}
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		below := func(top string) string {
			for range 1 + r.IntN(3) {
				top += "/" + names[r.IntN(len(names))]
			}
			return top
		}
		var mounts []plan.Mount
		for range r.IntN(5) {
			at := below(inside.DefaultHome)
			mounts = append(mounts, plan.Mount{Path: at, Source: below("~"), Mode: []plan.Mode{plan.ReadOnly, plan.ReadWrite}[r.IntN(2)], Field: diag.Field("mounts." + at)})
		}
		m, profile := modelOf(t, below(home), slices.Clone(mounts), uint16(1+r.IntN(9000)))
		if profile == nil { // its mounts lie in each other
			continue
		}
		holdsWritable := func(outer plan.Mount, file string) bool {
			return slices.ContainsFunc(mounts, func(m plan.Mount) bool {
				return m.Writable() && fsutil.Within(file, m.Source) && m.Source != outer.Source && fsutil.Within(m.Source, outer.Source)
			})
		}
		for range 50 {
			file := below("~")
			readable := slices.ContainsFunc(mounts, func(m plan.Mount) bool { return fsutil.Within(file, m.Source) })
			writable := slices.ContainsFunc(mounts, func(m plan.Mount) bool { return fsutil.Within(file, m.Source) && m.Writable() }) &&
				!slices.ContainsFunc(mounts, func(m plan.Mount) bool {
					return fsutil.Within(file, m.Source) && !m.Writable() && !holdsWritable(m, file)
				})
			if file = home + file[1:]; m.allows(attempt{operation: "file-read-data", object: file}) != readable || m.allows(attempt{operation: "file-write-data", object: file}) != writable {
				t.Fatalf("seed %d: %q is wrongly judged by\n%s", seed, file, profile)
			}
		}
		if seed < 20 && inScheme(t, profile) != strconv.Itoa(len(m.rules)) {
			t.Fatalf("seed %d: Scheme reads %s forms, and the model %d", seed, inScheme(t, profile), len(m.rules))
		}
	}
}

func TestTheGoldenProfilesAreScheme(t *testing.T) {
	scripts, err := txtar.ParseFile("../../../testdata/script/mac.txtar")
	testenv.Check(t, err)
	profiles := slices.DeleteFunc(scripts.Files, func(f txtar.File) bool { return !strings.HasSuffix(f.Name, ".sb") })
	for _, f := range profiles {
		if got := inScheme(t, f.Data); got != strconv.Itoa(len(read(t, string(f.Data)))) || got == "0" {
			t.Errorf("%s: Scheme reads %s forms", f.Name, got)
		}
	}
	if len(profiles) == 0 {
		t.Error("there is no golden profile")
	}
}
