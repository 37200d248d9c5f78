package imagebuild

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/imagebuild/dockerbuild"
)

// featureDir is where a Feature is while it is installed. It is no part of the result.
const featureDir = "/tmp/agentspec-feature"

// findUser tells a Feature whom it installs for. An account that only the guest has added
// is none of the image's, and makes way for the one with that id that the Feature may create.
const findUser = `for table in passwd group; do
	while IFS= read -r row; do case $row in agent:x:1000:*) ;; *) printf '%s\n' "$row" ;; esac; done </etc/$table >/tmp/$table
	while IFS= read -r row; do printf '%s\n' "$row"; done </tmp/$table >/etc/$table
done
user=root
while IFS=: read -r name _ id _ _ home _; do if [ "$home" = "$HOME" ] && [ "$id" != 0 ]; then user=$name; fi; done </etc/passwd
export _REMOTE_USER="$user" _CONTAINER_USER="$user" _REMOTE_USER_HOME="$HOME" _CONTAINER_USER_HOME="$HOME"
`

// installScript runs a Feature's own script, with its options set.
const installScript = findUser + "cd " + featureDir + "\n. " + featureDir + ".env/options\n" +
	"chmod +x " + feature.Script + "\n./" + feature.Script

// featureLayers returns a layer for each Dev Container Feature. None is fetched or copied unless its layer is built.
func (b Builder) featureLayers(ctx context.Context) (layers []*layer, err error) {
	run := b.Artifact.Run
	visible := sync.OnceValues(func() (dockerbuild.Files, error) { return b.visibleFiles(ctx, run.Workspace) })
	var env []string
	for i, f := range run.Setup.Features {
		env = slices.Concat(env, f.Env)
		l := &layer{
			title: fmt.Sprintf("Feature %d/%d", i+1, len(run.Setup.Features)),
			key:   fmt.Sprintf("%q %s %q %v", f.Ref, f.Digest, f.Options, b.loginFor(f.Ref)),
			shown: []string{f.Ref}, imageEnv: env, env: run.Setup.Env, egress: run.Setup.Egress,
		}
		l.run = []string{installScript}
		fetch := func(ctx context.Context, _ string) (string, error) {
			return b.images().Feature(ctx, f, b.loginFor(f.Ref))
		}
		if dir, local := f.Dir(); local {
			all, err := visible()
			if err != nil {
				return nil, err
			}
			files := all.Below(b.realName(dir))
			if !slices.Contains(files.Names, feature.Script) {
				return nil, advice.Errorf("keep the Feature among the files that the sandbox gets",
					"%s/%s is absent, ignored or excluded", f.Ref, feature.Script)
			}
			content, err := b.digestOf(ctx, files, "Feature")
			if err != nil {
				return nil, err
			}
			l.key += content.String()
			fetch = func(ctx context.Context, dst string) (string, error) {
				return dst, b.copyFiles(ctx, files, dst, content)
			}
		}
		l.files = func(ctx context.Context, scratch string) (map[string]string, error) {
			dir, err := fetch(ctx, filepath.Join(scratch, "feature"))
			if err != nil {
				return nil, err
			}
			options := filepath.Join(scratch, "options")
			return map[string]string{featureDir: dir, featureDir + ".env": options}, writeOptions(options, dir, f)
		}
		layers = append(layers, l)
	}
	return layers, nil
}

// writeOptions makes the directory dst, with a script that sets the options of the Feature in dir.
func writeOptions(dst, dir string, f plan.DevFeature) error {
	m, err := feature.Read(dir, ".")
	if err != nil {
		return fmt.Errorf("%s: %w", f.Ref, err)
	}
	// A reviewer of the lock reads the digest, and the variables beside it must follow from that.
	if !slices.Equal([]string(m.ContainerEnv), f.Env) {
		return advice.Errorf("write the lock anew with  agentspec lock", "what the lock says of %s is not part of it", f.Ref)
	}
	var script strings.Builder
	variables := m.Variables(f.Options)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if name != "" {
			fmt.Fprintf(&script, "export %s=%s\n", name, text.AnyShell(variables[name]))
		}
	}
	if err := os.Mkdir(dst, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dst, "options"), []byte(script.String()), 0o644)
}
