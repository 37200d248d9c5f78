package kubernetes

import (
	"slices"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// This file looks for what a cluster can grant a pod behind the spec's back.

type podSpec struct {
	HostNetwork, HostPID, HostIPC, ShareProcessNamespace bool
	RuntimeClassName                                     string

	Containers, InitContainers []struct {
		Name, RestartPolicy string
		VolumeMounts        []struct{ MountPath string }
		Env, EnvFrom        []struct{ ValueFrom, SecretRef *struct{ SecretKeyRef any } }
	}
}

// addition names something that an admission webhook has added, and that the command could use; or else it returns "".
func (s podSpec) addition() string {
	if s.HostNetwork || s.HostPID || s.HostIPC || s.ShareProcessNamespace {
		return "a shared namespace"
	}
	for _, c := range s.InitContainers {
		if c.RestartPolicy == "Always" {
			return "the sidecar " + c.Name
		}
	}
	for _, c := range s.Containers {
		if c.Name != "agent" {
			return "the sidecar " + c.Name
		}
		for _, m := range c.VolumeMounts {
			if m.MountPath != inside.SecretsDir {
				return "a volume at " + m.MountPath
			}
		}
		for _, e := range slices.Concat(c.Env, c.EnvFrom) {
			if e.SecretRef != nil || e.ValueFrom != nil && e.ValueFrom.SecretKeyRef != nil {
				return "a Secret"
			}
		}
	}
	return ""
}

// A policy is a NetworkPolicy. Policies only add: any rule of any that selects a pod undoes the denial.
// A probe could not tell, since the usual rule opens the internet and leaves the cluster closed.
type policy struct {
	Metadata struct{ Name string }
	Spec     struct {
		PodSelector     selector
		PolicyTypes     []string
		Ingress, Egress []any
	}
}

func (p policy) opens(labels map[string]string) bool {
	s := p.Spec
	allowsIngress := len(s.Ingress) > 0 && slices.Contains(s.PolicyTypes, "Ingress")
	allowsEgress := len(s.Egress) > 0 && slices.Contains(s.PolicyTypes, "Egress")
	return s.PodSelector.selects(labels) && (allowsIngress || allowsEgress)
}

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct {
		Key, Operator string
		Values        []string
	}
}

// selects reports whether a pod with these labels matches. An unknown operator counts as a match.
func (s selector) selects(labels map[string]string) bool {
	for key, want := range s.MatchLabels {
		if value, has := labels[key]; !has || value != want {
			return false
		}
	}
	for _, e := range s.MatchExpressions {
		value, has := labels[e.Key]
		in := has && slices.Contains(e.Values, value)
		switch op := e.Operator; {
		case op == "In" && !in, op == "NotIn" && in, op == "Exists" && !has, op == "DoesNotExist" && has:
			return false
		}
	}
	return true
}
