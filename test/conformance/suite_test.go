package conformance

import (
	"flag"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/artifact"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

var only = flag.String("target", "", "test only this target")

func TestMain(m *testing.M) { testenv.Main(m) }

// A sandbox is a fresh project on the target under test, with a busybox image from a registry.
type sandbox struct {
	*testenv.Project
	registry *testenv.Registry
}

type promise func(t *testing.T, s sandbox)

var promises = []promise{
	verified, unprivileged, ownEnvironment, noHostFiles, loopbackOnly, writableRoot, mountsKeepModes, mountInWorkspace, noMountPointOnTheHost, hostImage,
	imageUsers, imageWithoutShell,
	exitStatuses, pipes, closedPipe, signals, leftoversEnd,
	terminalSize, terminalKeys, terminalRestored, terminalOnlyForBoth,
	timeLimit, timeLimitWhileSuspended, processLimit, memoryLimit, cpuLimit, diskLimit,
	onlyGrantedHosts, requestRules, rawTCP, allowWhileRunning, uploadLimit,
	secretsHandedOver, secretsBrokered, portsReachTheHost,
	changesComeBack, lockedTreesAreRemoved, killedRunner, crashedGuest,
	setupAndPrepare, resumed, detached, copiedMounts, cachesFollowApply, filesInAndOut,
	execBesideRealPrograms, emptyWritesReturn, programsUndisturbed, stopsAndContinues, interactivePrograms, shellBesideTheCommand,
	debuggedProgramsWork, promptsKeepToTheirTerminal, forked, resetsArePassedOn, tunnelsEndWithTheirClients,
	servicesRun, containersRun, sudoGivesRoot,
	guestIsOutOfReach, namesResolveForIPv4, ownRootsAreReplaced, bothSidesSeeWritesAtOnce,
}

func TestConformance(t *testing.T) {
	registry := testenv.NewRegistry(t)
	ran := false
	for place, rt := range testenv.Runtimes() {
		if *only != "" && *only != string(rt.Target) {
			continue
		}
		ran = true
		t.Run(rt.Name, func(t *testing.T) {
			image := imageFor(t, rt, registry)
			for _, promise := range dealt(promisesOf(rt), rt, place) {
				t.Run(nameOf(promise), func(t *testing.T) {
					t.Parallel()
					s := sandbox{testenv.NewProject(t, rt, image), registry}
					s.skipIfRefused()
					promise(t, s)
				})
			}
		})
	}
	if !ran {
		t.Fatalf("there is no target %q", *only)
	}
}

func imageFor(t *testing.T, rt testenv.Runtime, registry *testenv.Registry) string {
	switch rt.Target {
	case "seatbelt":
		return "host"
	case "tart":
		return testenv.MachineImage(t, registry)
	}
	return registry.Push(t, "busybox:1", testenv.Image(t, v1.Config{Env: []string{"FROM_IMAGE=1", "BOTH=image"}}, testenv.Busybox(t)))
}

func (s sandbox) skipIfRefused() {
	if s.Runtime.Target == "apple" && isRoot() {
		s.T.Skip("target apple does not run as root")
	}
}

// onAMac are the promises of a container that need neither /proc on the host nor a mount of one file.
var onAMac = []promise{
	verified, unprivileged, ownEnvironment, noHostFiles, loopbackOnly, exitStatuses, pipes, signals, terminalSize, terminalKeys, timeLimit, processLimit,
	onlyGrantedHosts, rawTCP, secretsHandedOver, secretsBrokered, portsReachTheHost, changesComeBack, setupAndPrepare, resumed, detached,
	servicesRun, containersRun,
}

// promisesOf returns all that rt must keep. The first is the run of agentspec verify.
func promisesOf(rt testenv.Runtime) []promise {
	switch target, _ := targets.Lookup(rt.Target); {
	case rt.Target == "kubernetes" && !testenv.Long():
		return append([]promise{verified, killedRunner, guestIsOutOfReach, namesResolveForIPv4, ownRootsAreReplaced}, inACluster...)
	case rt.Target == "kubernetes":
		return slices.Concat(promises, inACluster, longInACluster)
	case rt.Target == "bochs":
		return interpreted
	case artifact.Unseal(target).Hosted:
		return hostedPromises
	case rt.Target == "apple" || runtime.GOOS == "darwin":
		return onAMac
	}
	return promises
}

// dealt returns this user's share. Between them, root and the ordinary user hold runc and gVisor to every promise.
// Each other runtime gets the first and a sample, which differs with its place in the list. A machine, which is emulated, gets only the first.
func dealt(all []promise, rt testenv.Runtime, place int) (share []promise) {
	oneIn := 32
	switch {
	case rt.Target == "kubernetes":
		return all
	case rt.Machine() && testenv.Halves():
		if testenv.Dealt(place, 2) {
			return all[:1]
		}
		return nil
	case rt.Name == "runc" || rt.Name == "gvisor":
		oneIn = 2
	}
	for i, promise := range all {
		if testenv.Dealt(i+place, oneIn) || i == 0 {
			share = append(share, promise)
		}
	}
	return share
}

func TestEveryTargetIsUnderTest(t *testing.T) {
	tested := map[string]bool{}
	for _, rt := range testenv.Runtimes() {
		tested[string(rt.Target)] = true
	}
	for _, target := range targets.All() {
		if !tested[string(target.Name)] {
			t.Errorf("target %s has no runtime in testenv.Runtimes", target.Name)
		}
	}
}

func nameOf(p promise) string {
	name := runtime.FuncForPC(reflect.ValueOf(p).Pointer()).Name()
	return name[strings.LastIndex(name, ".")+1:]
}

func isRoot() bool { return os.Geteuid() == 0 }

// ownKernel reports whether the sandbox has a kernel other than the host's.
func (s sandbox) ownKernel() bool { return s.Runtime.Target == "gvisor" }

func (s sandbox) enforces(f plan.Requirement) bool {
	target, err := targets.Lookup(s.Runtime.Target)
	testenv.Check(s.T, err)
	enforced, _ := target.Enforces(f)
	return enforced
}
