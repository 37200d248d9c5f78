package importer

import (
	"fmt"
	"strconv"

	"github.com/agentspec/agentspec/compiler/plan"
)

// setLimit carries over a limit on cpus, memory or pids. To Docker, zero or less is none.
func (im *importer) setLimit(setting, limit, value string) {
	n, err := strconv.ParseFloat(value, 64)
	f := im.out.At("limits", limit)
	switch {
	case !im.checkLiteral(setting, value), err == nil && n <= 0:
		return
	case limit != "memory" && err == nil && n < 1<<40:
		f.SetCUE(strconv.FormatFloat(n, 'f', -1, 64))
	case err == nil && n < 1<<60:
		f.Set(plan.Bytes(n).String())
	default:
		f.Set(value)
	}
	f.Origin = setting + " " + value
}

func (im *importer) serviceLimits(s settings) {
	deploy := s.object("deploy")
	resources := deploy.object("resources")
	limits := resources.object("limits")
	for _, l := range []variable{{"cpus", "cpus"}, {"mem_limit", "memory"}, {"pids_limit", "pids"}} {
		if value := take[any](s, l.name, ""); value != nil {
			im.setLimit(l.name, l.value, valueText(value))
		}
		if value := take[any](limits, l.value, ""); value != nil {
			im.setLimit(limits.prefix+l.value, l.value, valueText(value))
		}
	}
	for name := range resources.object("reservations").all() {
		r := tuning
		if name == "devices" {
			r = devices
		}
		im.omit("deploy.resources.reservations."+name, r)
	}
	for name := range deploy.all() {
		im.omit(deploy.prefix+name, forEngine)
	}
}

func (im *importer) requirements(s settings) {
	for name, value := range s.all() {
		switch setting := s.prefix + name; {
		case name == "storage":
			instead := fmt.Sprintf("for those,  limits: disk: %q", valueText(value))
			im.omit(setting, refusal{"only firecracker and qemu have a disk of their own", instead})
		case name != "cpus" && name != "memory":
			im.refuse(setting, name, value)
		case im.d.At("limits", name).Empty():
			im.setLimit(setting, name, valueText(value))
			im.d.At("limits").Comment = "What the dev container asks for at least is here the most that it gets."
		default:
			im.omit(setting, refusal{reason: "the container's own limit is used"})
		}
	}
}
