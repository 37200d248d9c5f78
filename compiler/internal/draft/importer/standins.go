package importer

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// loginVariable matches the variables by which the image of a server makes its first user and database.
var loginVariable = regexp.MustCompile(`^(POSTGRES(QL)?|MYSQL|MARIADB|MSSQL|SA|MONGO_INITDB|RABBITMQ_DEFAULT|MINIO|REDIS)` +
	`(_ROOT|_SA)?_(USER|USERNAME|PASS|PASSWORD|DB|DATABASE)$`)

// useStandIns gives values of their own to the logins of the run's servers, where the user's could not get through:
// they are set nowhere, go by another name, or are a part of a value such as DATABASE_URL, which no secret can put together.
// A run's database is new and its own, so any login does as long as all the sandboxes agree on it.
func (im *importer) useStandIns() {
	containers := []*container{&im.container}
	logins := map[string]string{}
	for _, n := range im.neighbours {
		containers = append(containers, &n.container)
		for _, v := range n.env {
			if r, ok := soleReference(v.value); ok && loginVariable.MatchString(v.name) && r.kind != defaulted && r.kind != placeholder {
				logins[r.name] = cmp.Or(im.example(r.name), standIn(v.name))
			}
		}
	}
	if !im.needsStandIns(containers, logins) {
		return
	}
	fill := func(s string) string {
		return replaceReferences(s, func(r reference) string {
			if r.kind == defaulted {
				return r.String()
			}
			return cmp.Or(logins[r.name], r.String())
		})
	}
	for _, c := range containers {
		for i := range c.env {
			c.env[i].value = fill(c.env[i].value)
		}
		for i := range c.hooks {
			c.hooks[i].line = fill(c.hooks[i].line)
		}
		for _, words := range [][]string{c.command, c.entrypoint, c.ready} {
			for i := range words {
				words[i] = fill(words[i])
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(logins)) {
		im.omit("${"+name+"}", refusal{reason: "each run's servers are new, so the spec gives them a login of its own"})
	}
}

func standIn(variable string) string {
	if strings.Contains(variable, "PASS") {
		return "Throwaway-Passw0rd" // SQL Server wants all these kinds of character.
	}
	return "app"
}

// needsStandIns reports whether one of the logins could not get through, and nothing else that a sandbox gets holds one.
func (im *importer) needsStandIns(containers []*container, logins map[string]string) bool {
	needed := false
	for _, c := range containers {
		for _, v := range c.env {
			if last, _ := c.lookupEnv(v.name); last != v.value {
				continue
			}
			_, sole := soleReference(v.value)
			for _, r := range references(v.value) {
				isLogin := logins[r.name] != ""
				if !isLogin && im.holdsLogin(im.files.values[r.name], logins) {
					return false
				}
				needed = needed || isLogin && r.kind != defaulted && (!sole || r.name != v.name || im.files.values[r.name] == "")
			}
		}
	}
	return needed
}

// holdsLogin reports whether a private value is a URL with the user's own password in it.
func (im *importer) holdsLogin(value string, logins map[string]string) bool {
	for name := range logins {
		if own := im.files.values[name]; own != "" && strings.Contains(value, ":"+own+"@") {
			return true
		}
	}
	return false
}
