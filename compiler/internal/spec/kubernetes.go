package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// kubernetes holds each name to the cluster's own rules, so that a mistake shows at its line.
func (c *checker) kubernetes(k plan.Kubernetes) plan.Kubernetes {
	const (
		section   = diag.Field("kubernetes")
		label     = `[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`
		subdomain = label + `(\.` + label + `){0,8}`
		word      = `[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?`
	)
	fits := func(pattern, s string) bool { return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(s) }
	if k.Registry != "" {
		const path = `[^/@\s]+(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+`
		repo, err := name.NewRepository(k.Registry, name.StrictValidation)
		if err != nil || !fits(path, k.Registry) || repo.RegistryStr() == "" {
			c.report(c.src.AtValue(section.Key("registry"),
				fmt.Sprintf("%q is not a registry's host and a repository, with no tag", k.Registry),
				`for example:  registry: "registry.example.org/team/agentspec"`))
		}
	}
	for _, f := range []struct{ field, value, pattern string }{
		{"namespace", k.Namespace, label}, {"runtimeClass", k.RuntimeClass, subdomain}, {"pullSecret", k.PullSecret, subdomain},
	} {
		if f.value != "" && !fits(f.pattern, f.value) {
			c.report(c.src.AtValue(section.Key(f.field), fmt.Sprintf("%q is not a name that Kubernetes allows", f.value),
				"use up to 63 small letters, digits and inner hyphens"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(k.NodeSelector)) {
		f := section.Key("nodeSelector").Key(key)
		value := k.NodeSelector[key]
		switch {
		case !fits(`(`+subdomain+`/)?`+word, key) || value != "" && !fits(word, value):
			c.report(c.src.AtLabel(f, fmt.Sprintf("%q is not a label that Kubernetes allows", key+"="+value),
				"take one from  kubectl get nodes --show-labels"))
		case key == plan.ArchLabel && !slices.Contains([]plan.Platform{plan.AMD64, plan.ARM64}, k.Platform()),
			key == "kubernetes.io/os" && value != "linux":
			problem := fmt.Sprintf("no sandbox runs on a node whose %s is %q", strings.TrimPrefix(key, "kubernetes.io/"), value)
			c.report(c.src.AtValue(f, problem, "select Linux on amd64 or arm64"))
		}
	}
	return k
}
