package plan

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
