package uses

import (
	"maps"
	"slices"
)

const driver = "git runs it as a filter, or to compare or merge files"

// DriverKeys matches the keys of git's configuration whose commands run on files that attributes choose.
const DriverKeys = `^(filter\..*\.(clean|smudge|process)|diff\..*\.(textconv|command)|merge\..*\.driver)$`

// Drivers returns what the commands under [DriverKeys] use of a work tree. Git starts them in top, and
// does so unasked: for a status, for a checkout, and for an apply to a branch. links are the tree's symlinks.
func Drivers(tree, top string, commands map[string]string, links []string) []Use {
	c := newCollector(tree)
	for _, key := range slices.Sorted(maps.Keys(commands)) {
		newShell(c, top, map[string]string{top: top}).read(commands[key], buildLine)
	}
	return c.usesFor(driver, links)
}
