package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// An object is what is read of a Job, a Pod or an Event.
type object struct {
	Kind     string
	Metadata struct {
		Name, UID, DeletionTimestamp string
		Labels                       map[string]string
	}
	Spec   podSpec
	Status struct {
		cause
		Phase             string
		Conditions        []condition
		ContainerStatuses []struct {
			State struct{ Waiting, Terminated *cause }
		}
	}
	cause // An Event has its cause at the top.
}

type cause struct {
	Reason, Message string
	ExitCode        int
}

func (c cause) String() string {
	if c.Message == "" && c.ExitCode != 0 {
		c.Message = fmt.Sprint("exit status ", c.ExitCode)
	}
	return strings.TrimSuffix(c.Reason+": "+text.Clip(c.Message, 1000), ": ")
}

type condition struct {
	cause
	Type, Status string
}

// condition returns the first condition that has this status and one of these types, or nil.
func (o *object) condition(status string, types ...string) *cause {
	for _, c := range o.Status.Conditions {
		if c.Status == status && slices.Contains(types, c.Type) {
			return &c.cause
		}
	}
	return nil
}

// A watch follows the Job of one run.
type watch struct {
	kubectl
	id           string
	runtimeClass string // This is the class that the spec names, if any.
	verified     bool   // The pod has run, and was found to be as it was asked for.
}

// ready is [artifact.Launch.Ready].
func (w *watch) ready(ask artifact.Ask) (bool, error) {
	var found struct{ Items []object }
	query := w.args("get", "jobs,pods", "--selector="+runLabel+"="+w.id, "--output=json")
	if err := decode(&found)(ask(query...)); err != nil {
		return false, unanswered(err)
	}
	var job, pod *object
	for i, o := range found.Items {
		if o.Kind == "Job" {
			job = &found.Items[i]
		} else {
			pod = &found.Items[i]
		}
	}
	switch why := w.endReason(job, pod); {
	case why != "":
		return false, failure(why)
	case pod == nil:
		return false, w.warning(ask, w.id, "FailedCreate")
	case pod.Status.Phase != "Running":
		return false, w.await(ask, pod)
	case w.verified:
		return true, nil
	}
	err := w.verifyPod(ask, pod)
	w.verified = err == nil
	return w.verified, err
}

// unanswered tells a refusal from a fault that may pass.
func unanswered(err error) error {
	if strings.Contains(err.Error(), "(Forbidden)") {
		return failure(err.Error())
	}
	return artifact.Pending("the cluster does not answer: " + err.Error())
}

func failure(why string) error {
	hint := (&artifact.Launch{Hints: hints}).Hint(why)
	return &advice.Error{Err: errors.New(why), Hint: cmp.Or(hint, "the cluster may say more in  kubectl events")}
}

// endReason returns why the pod will not run, or runs no more; or else "".
func (w *watch) endReason(job, pod *object) string {
	if job != nil {
		if c := job.condition("True", "Failed", "FailureTarget"); c != nil && c.Reason == "DeadlineExceeded" {
			return "the Job was ended: " + c.String()
		}
	}
	if pod == nil {
		if w.verified || job == nil || job.condition("True", "Failed") != nil {
			return "the pod was evicted or deleted"
		}
		return ""
	}
	if c := pod.condition("True", "DisruptionTarget"); c != nil {
		return "the pod was evicted: " + c.String()
	}
	switch {
	case pod.Status.Phase == "Failed" && pod.Status.Reason != "":
		return "the node gave up the pod: " + pod.Status.String()
	case pod.Metadata.DeletionTimestamp != "":
		return "the pod was deleted"
	}
	for _, c := range pod.Status.ContainerStatuses {
		if ended := c.State.Terminated; ended != nil {
			return "the pod ended: " + ended.String()
		}
		starting := []string{"", "ContainerCreating", "PodInitializing"}
		if waiting := c.State.Waiting; waiting != nil && !slices.Contains(starting, waiting.Reason) {
			return "the pod cannot start: " + waiting.String()
		}
	}
	return ""
}

// await waits a moment for a pod that has not started.
// A pod for which no node has room is not a failure, since the cluster may add a node.
func (w *watch) await(ask artifact.Ask, pod *object) error {
	if _, err := ask(w.args("wait", "--for=condition=Ready", "--timeout=2s", "pod/"+pod.Metadata.Name)...); err == nil {
		return nil
	}
	if c := pod.condition("False", "PodScheduled"); c != nil {
		return artifact.Pending(c.String())
	}
	return w.warning(ask, pod.Metadata.Name, "FailedCreatePodSandBox")
}

// warning looks for a failure that the cluster reports only as an event, and would try again for ever.
func (w *watch) warning(ask artifact.Ask, of, reason string) error {
	var events struct{ Items []object }
	query := w.args("get", "events", "--field-selector=involvedObject.name="+of+",reason="+reason, "--output=json")
	if err := decode(&events)(ask(query...)); err != nil {
		return artifact.Pending("the cluster's events cannot be read: " + err.Error())
	}
	for _, e := range slices.Backward(events.Items) {
		// The network plugin of a new node fails for a while, and pods that start together race for a quota's record.
		networkNotReady := strings.Contains(e.Message, "failed to setup network")
		lostRace := strings.Contains(e.Message, "Operation cannot be fulfilled")
		if networkNotReady || lostRace {
			return artifact.Pending(e.String())
		}
		return failure("the pod cannot start: " + e.String())
	}
	return nil
}

// verifyPod checks what the cluster has made of the pod, and has the pod own its policy.
func (w *watch) verifyPod(ask artifact.Ask, pod *object) error {
	const elsewhere = "use a namespace whose pods no webhook changes, in  kubernetes: namespace"
	if added := pod.Spec.addition(); added != "" {
		return advice.Errorf(elsewhere, "the cluster gave the pod %s, which the spec does not grant", added)
	}
	if w.runtimeClass != "" && pod.Spec.RuntimeClassName != w.runtimeClass {
		return advice.Errorf(elsewhere, "the cluster took the runtime class %s from the pod", w.runtimeClass)
	}
	var policies struct{ Items []policy }
	if err := decode(&policies)(ask(w.args("get", "networkpolicies", "--output=json")...)); err != nil {
		return unanswered(err)
	}
	for _, p := range policies.Items {
		if p.opens(pod.Metadata.Labels) {
			return advice.Errorf("use another namespace, or have that policy leave out the pods that have the label "+runLabel,
				"the NetworkPolicy %s also selects the pod, and allows it traffic", p.Metadata.Name)
		}
	}
	owner := fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","name":%q,"uid":%q}`, pod.Metadata.Name, pod.Metadata.UID)
	patch := fmt.Sprintf(`{"metadata":{"labels":{%q:""},"ownerReferences":[%s]}}`, ownedLabel, owner)
	if _, err := ask(w.args("patch", "networkpolicy/"+w.id, "--type=merge", "--patch="+patch)...); err != nil {
		return unanswered(err)
	}
	return nil
}
