package toolchains_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// A mirrored toolchain fetches a package from $MIRROR, builds a program with it, and prints 42.
type mirrored struct {
	toolchain
	publish string // It runs in the mirror's directory, and finds the project in $REPO.
}

var mirroredToolchains = []mirrored{
	{
		toolchain{"npm", "node", "npm", `cd /tmp; npm install --silent --no-audit --registry $MIRROR dep; node -p 'require("dep")'`, false},
		`cp $REPO/vendor/dep.tgz .
		echo '{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "dep", "version": "1.0.0", "dist": {"tarball": "'$MIRROR'/dep.tgz"}}}}' >dep`,
	},
	{
		toolchain{"go", "go", "go", `go mod edit -dropreplace example.test/dep -require example.test/dep@v1.0.0
			export GOPROXY=$MIRROR GOSUMDB=off GOTOOLCHAIN=local; go mod tidy; go run . 2>&1`, false},
		`mkdir -p example.test/dep/@v; cp -r $REPO/dep example.test/dep@v1.0.0; cp $REPO/dep/go.mod example.test/dep/@v/v1.0.0.mod
		echo '{"Version": "v1.0.0"}' >example.test/dep/@v/v1.0.0.info
		/usr/bin/python3 -c 'import glob, zipfile
with zipfile.ZipFile("example.test/dep/@v/v1.0.0.zip", "w") as z: [z.write(f) for f in glob.glob("example.test/dep@*/*")]'`,
	},
	{
		toolchain{"pip", "python", "python/bin/python", `python -m pip -q --disable-pip-version-check install -i $MIRROR -t /tmp/lib dep
			cd /tmp/lib; python -c 'import dep; print(dep.answer)'`, false},
		`mkdir dep; cp $REPO/vendor/*.whl dep`,
	},
	{
		toolchain{"cargo", "rust", "rust/bin/cargo", `sed -i 's/path = "dep"/version = "1", registry = "mirror"/' Cargo.toml
			CARGO_REGISTRIES_MIRROR_INDEX=sparse+$MIRROR/ cargo run -q`, false},
		`cp -r $REPO/dep dep-1.0.0; mkdir -p 3/d dep/1.0.0; tar -czf dep/1.0.0/download dep-1.0.0
		echo '{"dl": "'$MIRROR'"}' >config.json
		echo '{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$(sha256sum <dep/1.0.0/download | cut -c-64)'"}' >3/d/dep`,
	},
	{
		toolchain{"maven", "java", "mvn", `sed -i "s,file:///usr/share/maven-repo,$MIRROR," settings.xml
			mvn -B -q -s settings.xml package >&2; grep -q 'Tests run: 1, Failures: 0, Errors: 0' target/surefire-reports/*.txt; echo 42`, false},
		`ln -s /usr/share/maven-repo/* .`,
	},
	{
		toolchain{"gcc", "c", "gcc", `curl -fsS $MIRROR/dep.tgz | tar -C /tmp -xz; gcc -I/tmp/dep -o /tmp/app main.c /tmp/dep/dep.c; /tmp/app`, true},
		`tar -C $REPO -czf dep.tgz dep`,
	},
	{
		toolchain{"playwright", "browser", "playwright/node_modules/.bin/playwright-core", `export NODE_PATH=$TOOLS/playwright/node_modules
			node visit.js /usr/bin/chromium-headless-shell >/tmp/shell; node visit.js /usr/bin/chromium | diff - /tmp/shell; cat /tmp/shell`, false},
		`echo 'document.title = 42' >answer.js`,
	},
}

// The mirror has TLS, which the proxy opens, so each tool must trust the run's authority.
func TestToolsFetchFromAMirror(t *testing.T) {
	for _, tc := range mirroredToolchains {
		t.Run(tc.name, func(t *testing.T) {
			if !tc.quick && !testenv.Long() {
				t.Skip("make test LONG=1 runs it")
			}
			dirs := tc.locate(t)
			onEach(t, func(t *testing.T, p *testenv.Project) {
				tc.populate(t, p)
				dir := testenv.TempDir(t)
				var asked atomic.Bool
				port := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
					asked.Store(true)
					http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
				})
				url := fmt.Sprint("https://mirror.test:", port)
				p.Sh(fmt.Sprintf("REPO=$PWD MIRROR=%s; cd %q; %s", url, dir, tc.publish))
				p.Spec(opened("mirror.test", port) + dirs.mountField())
				p.Run(fmt.Sprintf("set -e; export MIRROR=%s TOOLS=%q PATH=%q:$PATH; %s", url, dirs.tools, dirs.bin, tc.script)).OK().Prints("42\n")
				if !asked.Load() {
					t.Error("the mirror was not asked")
				}
			})
		})
	}
}
