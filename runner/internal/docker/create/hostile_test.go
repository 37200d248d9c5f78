package create

import (
	"fmt"
	"strings"
	"testing"
)

func withTop(members string) string  { return `{"Image": "app", ` + members + `}` }
func withHost(members string) string { return withTop(`"HostConfig": {` + members + `}`) }
func withBind(text string) string    { return withHost(fmt.Sprintf(`"Binds": [%q]`, text)) }
func withMount(members string) string {
	return withHost(`"Mounts": [{` + members + `}]`)
}

// numbered joins n texts, each made by a format from its number.
func numbered(n int, format string) string {
	var all []string
	for i := range n {
		all = append(all, fmt.Sprintf(format, i+1))
	}
	return strings.Join(all, ",")
}

func refuses(t *testing.T, kind, body, words string) {
	t.Helper()
	_, err := parseAs(kind, body)
	if err == nil || !strings.Contains(err.Error(), words) || len(err.Error()) > 1500 {
		t.Errorf("%.200s: got %.2000v, want a short error with %q", body, err, words)
	}
}

// powers are the values of HostConfig that give a container of Docker's more than a sandbox has.
var powers = map[string][]string{
	"Privileged":        {`true`, `1`, `"true"`},
	"CapAdd":            {`["SYS_ADMIN"]`, `"ALL"`},
	"Capabilities":      {`["CAP_NET_RAW"]`},
	"Sysctls":           {`{"net.ipv4.ip_forward": "1"}`},
	"Devices":           {`[{"PathOnHost": "/dev/fuse"}]`},
	"DeviceCgroupRules": {`["a *:* rwm"]`},
	"DeviceRequests":    {`[{"Count": -1}]`},
	"PidMode":           {`"host"`, `"container:db"`},
	"IpcMode":           {`"host"`, `"container:db"`},
	"UTSMode":           {`"host"`},
	"UsernsMode":        {`"host"`},
	"CgroupnsMode":      {`"host"`},
	"Cgroup":            {`"container:db"`},
	"CgroupParent":      {`"/"`},
	"NetworkMode":       {`"host"`, `"container:db"`, `"ns:/proc/1/ns/net"`},
	"SecurityOpt":       {`["seccomp=unconfined"]`, `["apparmor=unconfined"]`, `["label=disable"]`},
	"MaskedPaths":       {`[]`, `["/nothing"]`},
	"ReadonlyPaths":     {`[]`},
	"Runtime":           {`"other"`},
	"Isolation":         {`"process"`},
	"Annotations":       {`{"run.oci.handler": "x"}`},
	"StorageOpt":        {`{"size": "1T"}`},
	"VolumeDriver":      {`"nfs"`},
	"VolumesFrom":       {`["db"]`},
}

func TestPowersAreRefusedByName(t *testing.T) {
	for name, values := range powers {
		escaped := fmt.Sprintf(`\u%04x%s`, name[0], name[1:])
		folded := strings.ReplaceAll(name, "s", "ſ") // Go's decoder takes a long s for an s.
		for _, value := range values {
			for _, key := range []string{name, strings.ToLower(name), strings.ToUpper(name), escaped, folded} {
				refuses(t, "container", withHost(`"`+key+`": `+value), "HostConfig."+name+" ")
			}
			if value != `[]` {
				refuses(t, "container", withTop(`"`+name+`": `+value), name+" is refused")
			}
			refuses(t, "container", withHost(`"`+name+`": null, "`+strings.ToLower(name)+`": `+value), "twice")
		}
	}
}

func TestHostileContainers(t *testing.T) {
	for _, c := range []struct{ body, words string }{
		{``, "not valid JSON"},
		{`[]`, "must be a JSON object"},
		{`null`, "must be a JSON object"},
		{`{"Image": "app"} {"HostConfig": {"Privileged": true}}`, "not valid JSON"},
		{withTop(`"OnBuild": ` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000)), "not valid JSON"},
		{withTop(`"OnBuild": "` + strings.Repeat("x", MaxBody) + `"`), "larger than 1 MiB"},
		{`{}`, "names no Image"},
		{withTop(`"Image": "other"`), `"Image" twice`},
		{withTop(`"HostConfig": {}, "hostconfig": {"Privileged": true}`), `"HostConfig" twice`},
		{withTop(`"HostConfig": "x"`), "HostConfig must be a JSON object"},
		{withTop(`"Novelty": 1`), `"Novelty"`},
		{withHost(`"Resources": {"Devices": [{}]}`), `"Resources"`},
		{withHost(`"` + strings.Repeat("k", 100_000) + `": 1`), "does not accept"},
		{withTop(numbered(maxMembers, `"k%d": 0`)), "more than 4096 entries"},

		{`{"Image": "app\n"}`, "control character"},
		{withTop(`"Cmd": ["a\u0000b"]`), "Cmd has an entry with a NUL"},
		{withTop(`"Cmd": [` + numbered(maxArguments+1, `"%d"`) + `]`), "Cmd has more than"},
		{withTop(`"Entrypoint": "` + strings.Repeat("x", maxArgument+1) + `"`), "128 KiB"},
		{withTop(`"Env": ["=x"]`), "no name"},
		{withTop(`"User": "root\n"`), "control character"},
		{withTop(`"WorkingDir": "../x"`), "absolute path"},
		{withTop(`"Hostname": "a\n127.0.0.1 b"`), "Hostname has"},
		{withTop(`"Labels": {` + numbered(maxLabels+1, `"%d": ""`) + `}`), "at most 512"},
		{withTop(`"Labels": {"a": "` + strings.Repeat("x", maxLabelText) + `"}`), "256 KiB together"},
		{withTop(`"StopSignal": "99"`), "invalid signal"},
		{withTop(`"StopTimeout": 99999999999`), "out of range"},
		{withTop(`"Healthcheck": {"Test": ["CMD"]}`), "Healthcheck.Test"},
		{withTop(`"Healthcheck": {"Interval": 1}`), "Healthcheck.Interval"},
		{withTop(`"Healthcheck": {"Retries": -1}`), "negative"},
		{withHost(`"ConsoleSize": [65536, 1]`), "ConsoleSize"},

		{withTop(`"ExposedPorts": {"0/tcp": {}}`), "ports begin at 1"},
		{withTop(`"ExposedPorts": {"65536/tcp": {}}`), "ExposedPorts"},
		{withTop(`"ExposedPorts": {` + numbered(maxPorts+1, `"%d": {}`) + `}`), "at most 256 TCP ports"},
		{withTop(`"ExposedPorts": {` + numbered(maxMembers+1, `"%d/udp": {}`) + `}`), "more than 4096 entries"},
		{withHost(`"PortBindings": {"80": [{}], "80": [{"HostPort": "1"}]}`), `"80" twice`},
		{withHost(`"PortBindings": {"80": [{"HostPort": "65536"}]}`), "not a port"},
		{withHost(`"PortBindings": {"80/` + strings.Repeat("x", 100_000) + `": [1]}`), "not a port"},
		{withHost(`"PortBindings": {` + numbered(maxPorts+1, `"%d": [{}]`) + `}`), "at most 256 TCP ports"},

		{withTop(`"NetworkingConfig": {"EndpointsConfig": {"host": {}}}`), `"host" is refused`},
		{withTop(`"NetworkingConfig": {"EndpointsConfig": {"none": {}, "a": {}}}`), "can have no other"},
		{withTop(`"NetworkingConfig": {"EndpointsConfig": {"default": {}, "bridge": {}}}`), "twice"},
		{withTop(`"NetworkingConfig": {"EndpointsConfig": {"a": {"Aliases": ["b c"]}}}`), "Aliases[0]"},
		{withTop(`"NetworkingConfig": {"EndpointsConfig": {"a": {"Aliases": [` + numbered(maxAliases+1, `"a%d"`) + `]}}}`), "more than 64"},
		{withTop(`"NetworkingConfig": {"EndpointsConfig": {"a": {"DriverOpts": {"x": "y"}}}}`), "DriverOpts is refused"},
		{withTop(`"NetworkingConfig": {"EndpointsConfig": {` + numbered(maxNetworks+1, `"n%d": {}`) + `}}`), "more than 32"},

		{withBind("/var/run/docker.sock:/var/run/docker.sock"), "cannot have the Docker socket"},
		{withBind("../up:/data"), "not a volume's name"},
		{withBind("a/b:/data"), "not a volume's name"},
		{withBind("/workspace:data"), "absolute path"},
		{withBind("/workspace:/"), "nothing can be mounted"},
		{withBind("/workspace:/data/../proc/sys"), "nothing can be mounted"},
		{withBind("/workspace://dev"), "nothing can be mounted"},
		{withBind("/workspace:/data:rshared"), `"rshared" is refused`},
		{withBind("/workspace:" + strings.Repeat("/d", 65)), "64 levels"},
		{withHost(`"Binds": ["/a\u0000:/b"]`), "absolute path"},
		{withHost(`"Binds": ["/a:/data", "/b:/data/"]`), "duplicate mount point"},
		{withHost(`"Binds": [` + numbered(maxMounts+1, `"/%d"`) + `]`), "at most 64 mounts"},
		{withHost(`"Tmpfs": {"/sys": ""}`), "nothing can be mounted"},
		{withTop(`"Volumes": {"/proc": {}}`), "nothing can be mounted"},
		{withMount(`"Type": "image", "Source": "other", "Target": "/data"`), `"image" is refused`},
		{withMount(`"Type": "bind", "Source": "relative", "Target": "/data"`), "absolute path"},
		{withMount(`"Type": "volume", "Source": "/etc", "Target": "/data"`), "not a volume's name"},
		{withMount(`"Type": "tmpfs", "Source": "/etc", "Target": "/data"`), "no Source"},
		{withMount(`"Type": "bind", "BindOptions": {"Propagation": "rshared"}`), "Propagation is refused"},
		{withMount(`"Type": "volume", "VolumeOptions": {"DriverConfig": {"Name": "nfs"}}`), "Name is refused"},
		{withMount(`"Type": "volume", "VolumeOptions": {"Subpath": "../x"}`), "Subpath is refused"},
		{withMount(`"Type": "volume", "VolumeOptions": {"DriverConfig": {"Options": {"o": "bind", "device": "/"}}}`), "Options is refused"},
	} {
		refuses(t, "container", c.body, c.words)
	}
}

func TestOtherHostileBodies(t *testing.T) {
	for _, c := range []struct{ kind, body, words string }{
		{"exec", `{"Cmd": ["id"], "privileged": true}`, "Privileged is refused"},
		{"exec", `{"Cmd": []}`, "no exec command"},
		{"exec", `{"Cmd": ["id"], "Env": ["A=\u0000"]}`, "NUL"},
		{"exec", `{"Cmd": ["id"], "WorkingDir": "up"}`, "absolute path"},
		{"exec", `{"Cmd": ["id"], "ConsoleSize": [1, 65536]}`, "ConsoleSize"},
		{"volume", `{"Name": "../up"}`, "not a volume's name"},
		{"volume", `{"Driver": "nfs"}`, "Driver is refused"},
		{"volume", `{"DriverOpts": {"type": "none", "o": "bind", "device": "/"}}`, "DriverOpts is refused"},
		{"volume", `{"ClusterVolumeSpec": {"Group": "a"}}`, "ClusterVolumeSpec is refused"},
		{"network", `{"Name": "a", "Scope": "swarm"}`, "Scope is refused"},
		{"network", `{"Name": "a", "Ingress": true}`, "Ingress is refused"},
		{"network", `{"Name": "a", "ConfigOnly": true}`, "ConfigOnly is refused"},
		{"network", `{"Name": "a", "IPAM": {"Driver": "dhcp"}}`, "IPAM.Driver is refused"},
		{"network", `{"Name": "a", "IPAM": {"Options": {"a": "b"}}}`, "IPAM.Options is refused"},
		{"network", `{}`, "no Name"},
		{"network", `{"Name": "a/b"}`, "Name has"},
		{"network", `{"Name": "a", "Driver": "host"}`, "Driver is refused"},
		{"network", `{"Name": "a", "Driver": "macvlan"}`, "Driver is refused"},
		{"network", `{"Name": "a", "Options": {"parent": "eth0"}}`, "Options is refused"},
		{"network", `{"Name": "a", "ConfigFrom": {"Network": "b"}}`, "ConfigFrom.Network is refused"},
		{"connection", `{}`, "no Container"},
		{"connection", `{"Container": "a", "EndpointConfig": {"MacAddress": "02:00:00:00:00:01"}}`, "MacAddress has no effect"},
	} {
		refuses(t, c.kind, c.body, c.words)
	}
}
