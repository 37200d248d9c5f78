// Package sudo stands in for sudo(8) in a sandbox, where no program can gain a privilege.
//
// [Main] is the command. It hands its arguments and its standard streams to [Serve], which
// the guest has started as root of another user namespace, and which runs them there.
package sudo

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

const usage = "usage: sudo [-EHinsS] [-u root] [-D DIRECTORY] [NAME=VALUE...] COMMAND..."

// allVariables is the value of --preserve-env without a list.
const allVariables = "*"

// options are what sudo was asked for.
type options struct {
	user, group, dir string
	preserved        []string
	keepAll, setHome bool
	login, shell     bool
	list, validate   bool
	forget           bool
	help, version    bool
	assignments      []string
	command          []string
}

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

func parse(args []string) (options, error) {
	var o options
	flags := pflag.NewFlagSet("sudo", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	flags.StringVarP(&o.user, "user", "u", "root", "")
	flags.StringVarP(&o.group, "group", "g", "root", "")
	flags.StringVarP(&o.dir, "chdir", "D", "", "")
	flags.StringSliceVarP(&o.preserved, "preserve-env", "E", nil, "")
	flags.Lookup("preserve-env").NoOptDefVal = allVariables
	flags.BoolVarP(&o.setHome, "set-home", "H", false, "")
	flags.BoolVarP(&o.login, "login", "i", false, "")
	flags.BoolVarP(&o.shell, "shell", "s", false, "")
	flags.BoolVarP(&o.list, "list", "l", false, "")
	flags.BoolVarP(&o.validate, "validate", "v", false, "")
	flags.BoolVarP(&o.forget, "reset-timestamp", "k", false, "")
	flags.BoolVarP(&o.forget, "remove-timestamp", "K", false, "")
	flags.BoolVarP(&o.help, "help", "h", false, "")
	flags.BoolVarP(&o.version, "version", "V", false, "")
	// These are about a password, which is never asked for, and about groups, of which there is one.
	flags.BoolP("non-interactive", "n", false, "")
	flags.BoolP("stdin", "S", false, "")
	flags.BoolP("askpass", "A", false, "")
	flags.BoolP("preserve-groups", "P", false, "")
	flags.StringP("prompt", "p", "", "")
	rest := args
	for { // Options may follow an assignment.
		if err := flags.Parse(rest); err != nil {
			return o, fmt.Errorf("%w\n%s", err, usage)
		}
		rest = flags.Args()
		if len(rest) == 0 || !assignment.MatchString(rest[0]) {
			break
		}
		o.assignments = append(o.assignments, rest[0])
		rest = rest[1:]
	}
	o.command = rest
	for _, name := range o.preserved {
		o.keepAll = o.keepAll || name == allVariables
	}
	if o.login && o.shell {
		return o, errors.New("-i and -s cannot go together")
	}
	return o, nil
}

func isRoot(name string) bool { return name == "root" || name == "#0" }

var shellSpecial = regexp.MustCompile(`[^\w$\x{80}-\x{10FFFF}-]`)

// arguments returns what is run. As in sudo, the shell of -i and -s expands variables in a command, and nothing else.
func (o options) arguments(shell string) []string {
	if !o.login && !o.shell {
		return o.command
	}
	args := []string{shell}
	if o.login {
		args = append(args, "-l")
	}
	if len(o.command) == 0 {
		return args
	}
	var words []string
	for _, word := range o.command {
		word = strings.ReplaceAll(shellSpecial.ReplaceAllString(word, `\$0`), "\\\n", "'\n'")
		if word == "" {
			word = "''"
		}
		words = append(words, word)
	}
	return append(args, "-c", strings.Join(words, " "))
}
