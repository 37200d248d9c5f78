package packages

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

// A builder is a repository of the files that are in the checkout now, tagged v1.2.3, with the user's own Go.
type builder struct {
	*testenv.Project
	commit string
}

func newBuilder(t *testing.T) builder {
	if testenv.SecondHalf() {
		t.Skip("this user has no Go modules; the packages were tested in root's half")
	}
	for _, program := range []string{"make", "dpkg-deb", "groff"} {
		testenv.Require(t, program)
	}
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Patience = 20 * time.Minute
	p.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+p.Home+"/.gitconfig", "CHECKOUT="+testenv.Top(), "MAKEFLAGS=")
	commit := p.Sh(`tar -cC "$CHECKOUT" --exclude=./.git --exclude=./bin --exclude=./dist . | tar -x --no-same-owner
		git add -A; git commit -qm release; git tag v1.2.3; git rev-parse HEAD`)
	return builder{p, strings.TrimSpace(commit)}
}

func TestPackages(t *testing.T) {
	b := newBuilder(t)
	platforms := "PLATFORMS=linux/" + runtime.GOARCH
	if testenv.Long() {
		platforms = ""
	}
	b.Sh(`git clone -q "file://$PWD" ../one; make -C ../one dist ` + platforms)
	dist := b.Root + "/one/dist"

	t.Run("reproducible", func(t *testing.T) {
		t.Parallel()
		if testenv.Halves() {
			t.Skip("a second build is left to make test LONG=1")
		}
		b := b.in(t)
		b.Sh(`umask 077; git clone -q "file://$PWD" "../else where"; TZ=Asia/Tokyo make -C "../else where" dist ` + platforms)
		b.Sh(`diff "../else where/dist/SHA256SUMS" ../one/dist/SHA256SUMS; cd ../one/dist; sha256sum -c SHA256SUMS`)
		want := "2\n"
		if testenv.Long() {
			want = "6\n"
		}
		if got := b.Sh("wc -l <../one/dist/SHA256SUMS"); got != want {
			t.Errorf("there are checksums of %s packages, want %s", got, want)
		}
	})
	t.Run("archive", func(t *testing.T) {
		t.Parallel()
		b.installs(t, 2, fmt.Sprintf(`tar -xzf %s/agentspec_1.2.3_linux_%s.tar.gz -C $PREFIX --strip-components=1`, dist, runtime.GOARCH))
	})
	t.Run("deb", func(t *testing.T) {
		t.Parallel()
		// dpkg gets a root of its own, and a copy of this machine's list of packages to find git in.
		p := b.installs(t, 2, fmt.Sprintf(`mkdir -p $PREFIX/../var/lib/dpkg/updates $PREFIX/../var/lib/dpkg/info $PREFIX/../etc/apparmor.d/abi/4.0; cp /var/lib/dpkg/status $PREFIX/../var/lib/dpkg
			PATH=$PATH:/usr/sbin:/sbin dpkg --root=$PREFIX/.. --force-not-root --force-script-chrootless --log=/dev/null --no-triggers --path-include='/*' -i %s/agentspec_1.2.3_%s.deb 2>&1`, dist, runtime.GOARCH))
		page := p.Start(p.Command("sh", "-c", "gzip -dc $PREFIX/share/man/man1/agentspec.1.gz | groff -man -Tascii -P-cbou -ww")).Wait().OK()
		if page.Says("agentspec apply [N]").Says("--spec-from REV").Says("v1.2.3"); page.Stderr != "" {
			t.Errorf("groff says: %s", page.Stderr)
		}
		p.Sh(`cd $PREFIX/share; for f in bash-completion/completions/agentspec zsh/vendor-completions/_agentspec fish/vendor_completions.d/agentspec.fish; do grep -q __complete $f; done
			grep -q cuelang.org/go doc/agentspec/THIRD-PARTY; test -s doc/agentspec/docs/spec.md`)
		p.Sh(`cd $PREFIX/..; grep -q userns, etc/apparmor.d/agentspec-runsc; test -x ".$(awk '/^profile/ {print $3}' etc/apparmor.d/agentspec-guest)"
			DPKG_ROOT=$PWD var/lib/dpkg/info/agentspec.prerm remove; rmdir etc/apparmor.d/abi/4.0
			DPKG_ROOT=$PWD var/lib/dpkg/info/agentspec.postinst configure; test "$(ls etc/apparmor.d)" = abi`)
	})
	t.Run("formula", func(t *testing.T) {
		b.in(t).Sh(`cd ../one/dist; grep -v deb SHA256SUMS | while read -r sum name; do
			grep -A1 "/download/v1.2.3/$name" agentspec.rb | grep -q "sha256 \"$sum"; done
			! command -v ruby >/dev/null || ruby -c agentspec.rb`)
	})
	t.Run("clone", func(t *testing.T) {
		t.Parallel()
		b.installs(t, 1, `git clone -q "file://$PWD" $PREFIX/../clone; make -C $PREFIX/../clone install PREFIX=$PREFIX
			make -C $PREFIX/../clone demo >$PREFIX/../demo; grep -q '^func main.*"bar"' $PREFIX/../demo; rm -rf $PREFIX/../clone`)
	})
}

func (b builder) in(t *testing.T) builder {
	p := *b.Project
	p.T = t
	return builder{&p, b.commit}
}

// installs runs a script that installs below $PREFIX, and then uses what it installed, with none of the tests' programs in sight.
func (b builder) installs(t *testing.T, guests int, script string) *testenv.Project {
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	prefix := p.Root + "/root/usr"
	b.in(t).Sh(fmt.Sprintf("PREFIX=%s; mkdir -p $PREFIX; %s", prefix, script))
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return dir == testenv.Bin() })
	p.Env = append(p.Env, "PREFIX="+prefix, "PATH="+prefix+"/bin:"+strings.Join(path, ":"))

	type provenance struct {
		Version, Commit string
		Modified        bool
	}
	var said struct {
		provenance
		Guests []provenance
	}
	testenv.Check(t, json.Unmarshal([]byte(p.Sh("agentspec version --json")), &said))
	want := provenance{Version: "v1.2.3", Commit: b.commit}
	if said.provenance != want || !slices.Equal(said.Guests, slices.Repeat([]provenance{want}, guests)) {
		t.Errorf("version says %+v, want %+v and %d such guests", said, want, guests)
	}

	p.Write("main.go", "foo\n")
	p.Sh("agentspec build --target runc; test -s .agentspec/runc/config.json; agentspec run --target runc -- sed -i s/foo/bar/ main.go")
	if patch := p.Sh("agentspec diff; agentspec apply"); !strings.Contains(patch, "-foo\n+bar\n") || p.Read("main.go") != "bar\n" {
		t.Errorf("the patch is %q, and main.go %q", patch, p.Read("main.go"))
	}
	return p
}
