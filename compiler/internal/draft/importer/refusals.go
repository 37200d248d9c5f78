package importer

import (
	"fmt"
	"slices"
	"strings"
)

// A refusal is why a setting is not carried over, and the nearest safe way to the same end.
type refusal struct{ reason, instead string }

var (
	forEditor = refusal{reason: "for the editor only"}
	forEngine = refusal{reason: "agentspec starts and stops the sandbox in its own way"}
	unknown   = refusal{reason: "agentspec has no such setting"}

	privileged   = refusal{"it would give the agent the whole machine", "do what needs root in  setup: run: [...]"}
	capabilities = refusal{
		"the command has no capabilities, and its system call filter is fixed",
		"do what needs root in  setup: run: [...]",
	}
	dockerSocket = refusal{
		"whoever can reach a container engine is root on its host",
		`give each container a sandbox of its own:  services: db: image: "postgres:17"  or  containers: images: ["postgres:17"]`,
	}
	hostNetwork = refusal{
		"the sandbox has no network but its egress rules",
		"list what it serves in  ports  and what it needs in  services",
	}
	noNetwork = refusal{
		"the sandbox has no network but its egress rules",
		`name each host that it needs:  egress: hosts: "api.example.org": {}`,
	}
	namespaces = refusal{
		"the sandbox shares no namespace with the host or another container",
		"run the programs that must see each other in the one sandbox",
	}
	devices = refusal{
		"the sandbox gets no device or GPU of the host",
		"run that work on the host, and reach it by an egress rule with an address",
	}
	desktop = refusal{
		"the host's display and sound would let the agent watch and type",
		"run headless, or serve a desktop on one of  ports",
	}
	sshKeys = refusal{
		"the agent would hold your SSH keys",
		`have git use your keys from the host:  git: "github.com/acme/*": {}`,
	}
	unpublished = refusal{
		"each run has its own services, and none listens on the host",
		"to reach one from the host, give it  localhost: true  and list its port in  ports",
	}
	oneNetwork  = refusal{reason: "every sandbox of a run can reach each of its services"}
	otherUser   = refusal{reason: "the command runs as the image's USER, or as uid 1000, and can write to all of the image"}
	tuning      = refusal{reason: "the only limits are those on cpus, memory, pids, disk and time"}
	scratch     = refusal{reason: "every path of the sandbox is writable, and is thrown away with the run"}
	alreadySo   = refusal{reason: "the sandbox is at least as strict already"}
	ownPlatform = refusal{reason: "the sandbox has the host's processor"}
	buildOption = refusal{reason: "a build takes only dockerfile, context, args and target"}
)

func addressRule(host string, ports ...int) string {
	return fmt.Sprintf(`egress: hosts: %q: {address: "127.0.0.1", ports: %s}`,
		host, strings.ReplaceAll(fmt.Sprint(ports), " ", ", "))
}

// refusals holds the settings that are never carried over, by their names in
// devcontainer.json, in Compose and as flags of docker run, less case and punctuation.
var refusals = []struct {
	names string
	refusal
}{
	{"privileged", privileged},
	{"capadd securityopt sysctl sysctls groupadd credentialspec", capabilities},
	{"useapisocket", dockerSocket},
	{`network networks net networkmode networkalias netalias dns dnsopt dnsoption dnssearch ip ip6 macaddress
		link links externallinks publishall`, noNetwork},
	{"pid ipc uts userns usernsmode cgroup cgroupns volumesfrom", namespaces},
	{"device devices devicecgrouprule devicecgrouprules gpus gpu runtime models", devices},
	{"user containeruser remoteuser updateremoteuseruid", otherUser},
	{"tmpfs", scratch},
	{"capdrop readonly", alreadySo},
	{"platform", ownPlatform},
	{`ulimit ulimits shmsize cpushares cpuset cpusetcpus cpusetmems cpuperiod cpuquota cpucount cpupercent
		cpurtperiod cpurtruntime blkioconfig blkioweight memreservation memoryreservation memswaplimit memoryswap
		memswappiness memoryswappiness oomkilldisable oomscoreadj storageopt`, tuning},
	{"name customizations extensions settings devport portsattributes otherportsattributes " +
		"waitfor codespaces", forEditor},
	{`containername hostname domainname init rm detach tty interactive stdinopen restart stopsignal stopgraceperiod
		stoptimeout healthcheck nohealthcheck label labels labelfile annotations logging logdriver logopt pull pullpolicy
		pullrefreshafter shutdownaction overridecommand expose attach scale develop cgroupparent isolation prestop deploy`,
		forEngine},
}

// refusalOf returns why a setting that no reader knows is left out.
func refusalOf(name string) refusal {
	name = strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name))
	for _, r := range refusals {
		if slices.Contains(strings.Fields(r.names), name) {
			return r.refusal
		}
	}
	return unknown
}

// refuse notes a setting by its name, with its value where that tells what is lost.
func (im *importer) refuse(setting, name string, value any) {
	r := refusalOf(name)
	shown := valueText(value)
	switch {
	case r == dockerSocket && shown != "false":
		im.askForEngine(setting)
		return
	case r == noNetwork && shown == "host":
		r = hostNetwork
	case r == noNetwork && shown == "none",
		r == capabilities && strings.HasPrefix(shown, "no-new-privileges") && !strings.Contains(shown, " "),
		(r == privileged || r == dockerSocket) && shown == "false":
		r = alreadySo
	}
	if r != forEditor && r != forEngine && r != unknown && shown != "" && shown != "true" {
		setting += " " + shown
	}
	im.omit(setting, r)
}
