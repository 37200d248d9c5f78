package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Kubernetes says where in a cluster a sandbox runs, and how its image gets there.
type Kubernetes struct {
	Registry     string            `json:"registry,omitempty"`  // a repository
	Namespace    string            `json:"namespace,omitempty"` // empty for the context's
	RuntimeClass string            `json:"runtimeClass,omitempty"`
	PullSecret   string            `json:"pullSecret,omitempty"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
}

// ArchLabel is the label that gives a node's processor.
const ArchLabel = "kubernetes.io/arch"

// Platform returns that of the nodes that k selects, or "" if it leaves that open.
func (k Kubernetes) Platform() Platform {
	if arch := k.NodeSelector[ArchLabel]; arch != "" {
		return Platform("linux/" + arch)
	}
	return ""
}

// Grants lists what k needs approved: it has the user's logins used on a registry and in a cluster.
func (k Kubernetes) Grants() []Grant {
	if k.Registry == "" {
		return nil
	}
	s := fmt.Sprintf("push the image to %s, and run it in namespace %s with runtime class %s",
		k.Registry, cmp.Or(k.Namespace, "(the context's)"), cmp.Or(k.RuntimeClass, "(the default)"))
	if k.PullSecret != "" {
		s += ", pulled with the Secret " + k.PullSecret
	}
	for _, label := range slices.Sorted(maps.Keys(k.NodeSelector)) {
		s += fmt.Sprintf(", on nodes with %s=%s", label, k.NodeSelector[label])
	}
	return []Grant{{Kind: ClusterGrant, Text: s, Field: "kubernetes"}}
}
