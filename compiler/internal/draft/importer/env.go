package importer

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

type variable struct{ name, value string }

// setEnv reads NAME=VALUE, or a bare name that stands for the host's variable.
func (im *importer) setEnv(s string) {
	name, value, ok := strings.Cut(s, "=")
	if !ok {
		value = reference{kind: onHost, name: name}.String()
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
		case name == "PATH" && im.owner == "" && im.extendPath(m.apply(value)):
		case fromHost && name != "PATH" && name != "HOME":
			im.writeSecret(im.out.At("secrets"), name, value)
		case im.checkLiteral(setting+"="+value, value):
			f := im.out.At("env", name).Set(m.apply(value))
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
		dirs[i] = homeVariable().ReplaceAllString(strings.Replace(formatReferences(dir), "${PATH}", plan.OwnPath, 1), "~/")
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

var homeVariable = lazy.Regexp(`^(\$HOME|\$\{HOME\})/`)

// readsFile matches the variables for which the official images also take NAME_FILE.
var readsFile = lazy.Regexp(`^(POSTGRES|MYSQL|MARIADB|MONGO_INITDB)(_ROOT)?_(USER|USERNAME|PASSWORD|DB|DATABASE)$`)

// dotenvOf returns the env file that sets a reference, as the spec names it.
func (im *importer) dotenvOf(r reference) (string, bool) {
	file := im.files.fileOf(r)
	rel, within := im.local(file)
	return rel, r.kind == inPrivate && within && slices.Contains(im.files.envFiles, file)
}

// writeSecret hands over, in the variable name, what value takes from the host.
func (im *importer) writeSecret(secrets *draft.Field, name, value string) {
	secrets.Comment = "Values from the host. A token is safer with  broker: hosts: [...]  in place of env."
	f := secrets.At(name)
	refs := references(value)
	f.Origin = "variable " + name
	r, sole := soleReference(value)
	file, inEnvFile := im.dotenvOf(r)
	switch {
	case !sole:
		f.Remark = "set it on the host to " + im.shown(value)
		im.omit("the value of variable "+name,
			refusal{"a secret cannot be put together from others", "export each on the host, as the comment beside it says"})
	case inEnvFile && r.name == name:
		f.At("from", "dotenv").Set(file)
	case inEnvFile && im.owner != "" && readsFile().MatchString(name) && secrets.At(r.name, "file").Empty():
		// A secret has the name of its variable in the env file, but this server can be given a file of any name.
		target := path.Join(inside.SecretsDir, r.name)
		im.writeSecret(secrets, r.name, value)
		secrets.At(r.name, "file").Set(target)
		im.out.At("env", name+"_FILE").Set(target)
		return
	case r.name != name:
		f.At("from", "env").Set(r.name)
		fallthrough
	default:
		if r.kind == inPrivate {
			f.Remark = "export it from " + im.shownPath(cmp.Or(im.files.fileOf(r), "its env file"))
		}
	}
	f.At("env").SetCUE("true")
	if !slices.ContainsFunc(refs, func(r reference) bool { return r.kind == required }) {
		f.At("optional").SetCUE("true")
	}
}
