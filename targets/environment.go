package targets

import (
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/inside"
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
	for name, value := range map[string]string{
		"HTTP_PROXY":  "http://" + inside.ProxyAddress,
		"HTTPS_PROXY": "http://" + inside.ProxyAddress,
		"NO_PROXY":    "localhost,127.0.0.1,::1",
	} {
		env[name] = value
		env[strings.ToLower(name)] = value
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
		"PIP_CERT", "CARGO_HTTP_CAINFO", "CONDA_SSL_VERIFY", "DENO_CERT",
	} {
		env[name] = inside.CABundle
	}
	return env
}
