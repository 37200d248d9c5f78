package mirror

import (
	"context"
	"errors"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/program"
)

// An Ask runs a command somewhere and returns its output.
type Ask func(ctx context.Context, command []string) (string, error)

// OnHost asks the user's own tools.
func OnHost(ctx context.Context, command []string) (string, error) {
	return program.Ask(ctx, command[0], command[1:]...)
}

// An ecosystem says how to ask for its mirror. The first command that gives a URL decides.
type ecosystem struct {
	commands   [][]string
	parse      func(output string) Mirror
	imageFirst bool
	hint       string

	// A user names a mirror by one of these variables, or by that setting in one of those files.
	variables []string
	setting   string
	files     []string // relative to the home
	// elsewhere holds the variables that name another such file.
	elsewhere []string
}

var ecosystems = map[string]ecosystem{
	"go": {
		commands: [][]string{{"go", "env", "GOPROXY", "GOSUMDB"}},
		parse:    parseGo,
		hint:     "install Go here or in the image, with a GOPROXY that names a proxy",

		variables: []string{"GOPROXY"},
		setting:   "GOPROXY",
		files:     []string{".config/go/env", "Library/Application Support/go/env"},
		elsewhere: []string{"GOENV"},
	},
	"npm": {
		commands: [][]string{{"npm", "config", "get", "registry"}},
		parse:    parseURLs,
		hint:     "install npm here or in the image, with no login in its registry's URL",

		variables: []string{"NPM_CONFIG_REGISTRY", "npm_config_registry"},
		setting:   "registry",
		files:     []string{".npmrc"},
		elsewhere: []string{"NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "NPM_CONFIG_GLOBALCONFIG"},
	},
	"conda": {
		commands: [][]string{
			{"conda", "config", "--show", "channel_alias"},
			{"micromamba", "config", "list", "--all", "channel_alias"},
			{"mamba", "config", "list", "--all", "channel_alias"},
		},
		parse: parseURLs,
		hint:  "install conda or micromamba here or in the image",

		variables: []string{"CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"},
		setting:   "channel_alias",
		files:     []string{".condarc", ".mambarc", ".conda/.condarc", ".config/conda/.condarc"},
		elsewhere: []string{"CONDARC", "MAMBARC"},
	},
	"debian": {
		commands: [][]string{{"sh", "-c", "cd /etc/apt && cat sources.list sources.list.d/*.list " +
			"sources.list.d/*.sources mirrors/*.list 2>/dev/null; true"}},
		parse:      parseApt,
		imageFirst: true,
		hint:       "use an image whose /etc/apt names its sources",
	},
}

// Find asks for a preset's mirror: on the host, and else in the image, which is nil if there is none.
func Find(ctx context.Context, preset string, host, image Ask) (Mirror, error) {
	eco := ecosystems[preset]
	places := []Ask{host, image}
	if eco.imageFirst {
		slices.Reverse(places)
	}
	var failures []error
	for _, ask := range slices.DeleteFunc(places, func(a Ask) bool { return a == nil }) {
		for _, command := range eco.commands {
			out, err := ask(ctx, command)
			if m := eco.parse(out); err == nil && len(m.URLs) > 0 {
				return m, nil
			}
			if !errors.Is(err, exec.ErrNotFound) {
				failures = append(failures, err)
			}
		}
	}
	return Mirror{}, &advice.Error{
		Err:  errors.Join(append([]error{errors.New("no tool names one")}, failures...)...),
		Hint: eco.hint + ", or name its hosts in egress.hosts",
	}
}

var urlPattern = regexp.MustCompile(`https?://[^\s"']+`)

// withoutLogin drops what must not be written to a lock.
func withoutLogin(s string) string {
	u, err := url.Parse(s)
	if err != nil {
		return ""
	}
	u.User = nil
	u.RawQuery = ""
	u.Fragment = ""
	return u.String()
}

func parseURLs(output string) (m Mirror) {
	for _, s := range urlPattern.FindAllString(output, -1) {
		s = withoutLogin(s)
		if s != "" && !slices.Contains(m.URLs, s) {
			m.URLs = append(m.URLs, s)
		}
	}
	return m
}

func parseGo(output string) Mirror {
	proxies, sumDB, _ := strings.Cut(output, "\n")
	var urls []string
	for _, p := range strings.FieldsFunc(proxies, func(r rune) bool { return r == ',' || r == '|' }) {
		p = strings.TrimSpace(p)
		if !strings.Contains(p, "://") && strings.Contains(p, ".") {
			p = "https://" + p
		}
		urls = append(urls, p)
	}
	m := parseURLs(strings.Join(urls, " "))
	m.SumDB = urlPattern.ReplaceAllStringFunc(strings.TrimSpace(sumDB), withoutLogin)
	return m
}

// parseApt reads one-line sources, deb822 sources and lists of mirrors.
func parseApt(output string) Mirror {
	var sources strings.Builder
	for line := range strings.Lines(output) {
		line, _, _ = strings.Cut(strings.TrimSpace(line), "#")
		if strings.HasPrefix(line, "deb") || strings.HasPrefix(strings.ToLower(line), "uris:") ||
			strings.HasPrefix(line, "http") {
			sources.WriteString(line + "\n")
		}
	}
	return parseURLs(sources.String())
}
