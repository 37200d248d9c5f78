package importer

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/plan"
)

type variable struct{ name, value string }

// setEnv reads NAME=VALUE, or a bare name that stands for the host's variable.
func (im *importer) setEnv(s string) {
	name, value, ok := strings.Cut(s, "=")
	if !ok {
		value = reference{onHost, name}.String()
	}
	im.env = append(im.env, variable{name, value})
}

func (c *container) lookupEnv(name string) (string, bool) {
	for _, v := range slices.Backward(c.env) {
		if v.name == name {
			return v.value, true
		}
	}
	return "", false
}

// hostOnly holds the variables that lead to something of the host's that no sandbox gets.
var hostOnly = map[string]refusal{
	"DISPLAY":                  desktop,
	"WAYLAND_DISPLAY":          desktop,
	"XAUTHORITY":               desktop,
	"XDG_RUNTIME_DIR":          desktop,
	"PULSE_SERVER":             desktop,
	"DBUS_SESSION_BUS_ADDRESS": desktop,
	"SSH_AUTH_SOCK":            sshKeys,
	"DOCKER_HOST":              dockerSocket,
}

func isProxyVariable(name string) bool {
	return slices.Contains([]string{"http_proxy", "https_proxy", "no_proxy", "all_proxy"}, strings.ToLower(name))
}

func (im *importer) writeEnv(m moves) {
	values := map[string]string{}
	for _, v := range im.env {
		values[v.name] = v.value
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		setting := "variable " + name
		value := replaceReferences(values[name], func(r reference) string {
			if r.kind == defaulted {
				im.noteDefault(r.name)
				return ""
			}
			return r.String()
		})
		refs := references(value)
		fromHost := slices.ContainsFunc(refs, func(r reference) bool { return r.kind != inImage && r.kind != placeholder })
		refused, isHostOnly := hostOnly[name]
		switch {
		case name == "" || len(references(name)) > 0:
			im.omit(setting, refusal{reason: "its name is not known"})
		case isProxyVariable(name):
			im.omit(setting, refusal{reason: "the sandbox's proxy is agentspec's own"})
		case isHostOnly && (fromHost || refused == sshKeys):
			im.omit(setting, refused)
		case name == "PATH" && im.extendPath(m.apply(value)):
		case fromHost && name != "PATH" && name != "HOME":
			im.writeSecret(im.d.At("secrets"), name, value)
		case im.checkLiteral(setting+"="+value, value):
			f := im.d.At("env", name).Set(m.apply(value))
			f.Origin = setting
			if m.apply(value) != value && !strings.Contains(value, im.root) {
				f.Remark = "was " + value
			}
		}
	}
}

// extendPath carries over a PATH that adds directories to the image's, and reports whether value is one.
func (im *importer) extendPath(value string) bool {
	dirs := strings.Split(value, ":")
	for i, dir := range dirs {
		dirs[i] = homeVariable.ReplaceAllString(strings.Replace(formatReferences(dir), "${PATH}", plan.OwnPath, 1), "~/")
	}
	if !slices.Contains(dirs, plan.OwnPath) {
		return false
	}
	if len(dirs) > 1 && dirs[len(dirs)-1] == plan.OwnPath {
		dirs = dirs[:len(dirs)-1]
	}
	for _, dir := range dirs {
		im.d.At("path").Include(draft.Quote(dir)).Origin = "directory " + dir + " of PATH"
	}
	return true
}

var homeVariable = regexp.MustCompile(`^(\$HOME|\$\{HOME\})/`)

// writeSecret hands over, in the variable name, what value takes from the host.
func (im *importer) writeSecret(secrets *draft.Field, name, value string) {
	secrets.Comment = "Values from the host's variables. A token is safer with  broker: hosts: [...]  in place of env."
	f := secrets.At(name)
	refs := references(value)
	f.Origin = "variable " + name
	switch whole := len(refs) == 1 && value == refs[0].String(); {
	case !whole:
		f.Remark = "set it on the host to " + im.shown(value)
	case refs[0].name != name:
		f.At("from", "env").Set(refs[0].name)
		fallthrough
	default:
		if refs[0].kind == inPrivate {
			f.Remark = "export it from " + im.shownPath(cmp.Or(im.files.definedIn[refs[0].name], "its env file"))
		}
	}
	f.At("env").SetCUE("true")
	if !slices.ContainsFunc(refs, func(r reference) bool { return r.kind == required }) {
		f.At("optional").SetCUE("true")
	}
}
