package kubernetes

import (
	"bytes"
	"embed"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const (
	policyFile = "networkpolicy.yaml"
	jobFile    = "job.yaml"

	// The runner holds limits.time. The Job's deadline is for when the runner cannot, and also
	// covers the pod's start and prepare.
	deadlineSlack   = time.Hour
	defaultDeadline = 24 * time.Hour
)

//go:embed *.tmpl
var templates embed.FS

// manifests returns the NetworkPolicy and the Job, by the names of their files.
func manifests(run artifact.Run, id, image string, platform plan.Platform) (map[string][]byte, error) {
	k := run.Kubernetes
	deadline := defaultDeadline.Seconds()
	if run.Limits.Time > 0 {
		deadline = math.Ceil(float64(run.Limits.Time)) + deadlineSlack.Seconds()
	}
	nodes := map[string]string{"kubernetes.io/os": "linux"}
	if platform == "" {
		platform = k.Platform()
	}
	if _, arch, ok := strings.Cut(string(platform), "/"); ok {
		nodes[plan.ArchLabel] = arch
	}
	maps.Copy(nodes, k.NodeSelector)
	values := map[string]any{
		"ID": id, "Image": image, "Namespace": k.Namespace, "RuntimeClass": k.RuntimeClass,
		"PullSecret": k.PullSecret, "NodeSelector": nodes,
		"Deadline": int64(min(deadline, math.MaxInt32)), "Limits": resources(run.Limits),
		"User": user, "Guest": inside.Guest, "Flat": channel.Flat, "SecretsDir": inside.SecretsDir,
	}
	// Go's quoting of ASCII is also YAML's.
	all, err := template.New("").Funcs(template.FuncMap{"quote": strconv.QuoteToASCII}).ParseFS(templates, "*.tmpl")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, name := range []string{policyFile, jobFile} {
		var b bytes.Buffer
		if err := all.ExecuteTemplate(&b, name+".tmpl", values); err != nil {
			return nil, err
		}
		files[name] = b.Bytes()
	}
	return files, nil
}

// resources spells limits as quantities. With no requests beside them, they are the requests too.
func resources(l plan.Limits) map[string]string {
	amounts := map[string]string{}
	if l.CPUs > 0 {
		amounts["cpu"] = fmt.Sprintf("%.0fm", l.CPUs*1000)
	}
	for name, size := range map[string]plan.Bytes{"memory": l.Memory, "ephemeral-storage": l.Disk} {
		if size > 0 {
			amounts[name] = strings.TrimSuffix(size.String(), "B")
		}
	}
	return amounts
}
