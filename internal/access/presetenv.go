package access

import (
	"strings"

	"github.com/agentspec/agentspec/internal/access/grant"
)

// presetEnvInfix is in the name of each setting that is a variable of a preset or a cloud. Approvals store those names.
const presetEnvInfix = "egress.presets.env."

// variableOwners says which word of a spec sets the variables that start in some way.
var variableOwners = []struct {
	prefixes []string
	owner    grant.Bundle
}{
	{[]string{"AWS_"}, grant.Bundle{Name: "aws"}},
	{[]string{"CLOUDSDK_", "GOOGLE_", "GRPC_", "HTTPLIB2_"}, grant.Bundle{Name: "gcloud"}},
	{[]string{"NPM_", "YARN_", "COREPACK_"}, grant.Bundle{Kind: grant.Preset, Name: "npm"}},
	{[]string{"GOPROXY", "GOSUMDB"}, grant.Bundle{Kind: grant.Preset, Name: "go"}},
	{[]string{"CONDA_", "MAMBA_"}, grant.Bundle{Kind: grant.Preset, Name: "conda"}},
	{[]string{"JAVA_"}, grant.Bundle{Kind: grant.Preset, Name: "maven"}},
}

// presetVariable returns the name of the variable that s is, if a preset or a cloud sets it and not the spec's env.
func (s Setting) presetVariable() (name string, ok bool) {
	scope, name, ok := strings.Cut(s.Name, presetEnvInfix)
	return name, ok && s.Kind == "env" && !strings.ContainsAny(scope, `"`)
}

func ownerOf(variable string) grant.Bundle {
	for _, o := range variableOwners {
		for _, prefix := range o.prefixes {
			if strings.HasPrefix(variable, prefix) {
				return o.owner
			}
		}
	}
	return grant.Bundle{Name: "a preset"}
}

// presetEnvPhrase says, in a spec's words, that a preset sets a variable. With no value, it no longer does.
func presetEnvPhrase(s Setting, variable string, value []string) Phrase {
	owner := ownerOf(variable)
	text := Say(strings.TrimPrefix(string(owner.Kind)+" %s", " "), owner.Name)
	if scope, _, _ := strings.Cut(s.Name, "."+presetEnvInfix); scope != s.Name {
		text = Say("in %s, ", scope).then(text)
	}
	if value == nil {
		return text.then(Say(" no longer sets %s", variable))
	}
	return text.then(Say(" now sets %s to %s", variable, value[0]))
}
