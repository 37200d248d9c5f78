package targets

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/inside"
)

// imageEnv returns what the Features and the spec's path add to the image's variables.
func imageEnv(p *plan.Plan, home string) (env []string) {
	for _, f := range p.Setup.Features {
		env = append(env, f.Env...)
	}
	if p.Path != nil {
		env = append(env, "PATH="+strings.ReplaceAll(":"+strings.Join(p.Path, ":"), ":~/", ":"+home+"/")[1:])
	}
	return env
}

// proxyEnv is set with or without egress rules: a denial explains itself, and a host can be allowed while the sandbox runs.
func proxyEnv() map[string]string {
	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	for name, value := range map[string]string{"HTTP_PROXY": "http://" + inside.ProxyAddress, "HTTPS_PROXY": "http://" + inside.ProxyAddress, "NO_PROXY": "localhost,127.0.0.1,::1"} {
		env[name], env[strings.ToLower(name)] = value, value
	}
	for name := range strings.FieldsSeq("SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO CONDA_SSL_VERIFY DENO_CERT") {
		env[name] = inside.CABundle
	}
	return env
}

var (
	userName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	homePath = regexp.MustCompile(`^/(home|opt|srv|var|usr|app|tmp)(/\w[\w.-]*)*$`)
)

// imageHome returns the home of the image's user. It is fixed when the spec is
// compiled, since the paths of mounts depend on it.
func imageHome(image *plan.Image) string {
	name := "agent"
	if image.Pin != nil {
		v := image.Pin.Platforms[slices.Min(slices.Collect(maps.Keys(image.Pin.Platforms)))]
		for _, e := range v.Env {
			if home, ok := strings.CutPrefix(e, "HOME="); ok && homePath.MatchString(home) {
				return home
			}
		}
		if user, _, _ := strings.Cut(v.User, ":"); user != "root" && userName.MatchString(user) {
			name = user
		}
	}
	return "/home/" + name
}
