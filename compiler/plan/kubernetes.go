package plan

// Kubernetes says where in a cluster a sandbox runs, and how its image gets there.
type Kubernetes struct {
	Registry     string            `json:"registry,omitempty"`  // the repository that the image is pushed to
	Namespace    string            `json:"namespace,omitempty"` // empty for the namespace of kubectl's context
	RuntimeClass string            `json:"runtimeClass,omitempty"`
	PullSecret   string            `json:"pullSecret,omitempty"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
}

// ArchLabel is the label that gives a node's processor.
const ArchLabel = "kubernetes.io/arch"

// Platform returns the platform of the nodes that k selects, or "" if k does not select one.
func (k Kubernetes) Platform() Platform {
	if arch := k.NodeSelector[ArchLabel]; arch != "" {
		return Platform("linux/" + arch)
	}
	return ""
}
