// Package dockerfile reads of a Dockerfile what is needed without building it:
// the image that it starts from, and which files of its context it can use.
package dockerfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// MaxSize bounds a Dockerfile.
const MaxSize = 1 << 20

// A File is a Dockerfile, as far as the stage that is built.
type File struct {
	Text    []byte
	Base    string   // Base is the image that the stage starts from. It is empty for scratch.
	Sources []string // These patterns match all that the build may read of the context. In doubt, one of them is ".".

	// Commands is shell text: each RUN that can read the whole context, and each WORKDIR as a cd.
	Commands string
}

// Digest returns the digest of the Dockerfile's text.
func (f File) Digest() plan.Digest { return plan.Digest(digest.FromBytes(f.Text)) }

// Read reads the Dockerfile of a build, which cannot lead out of the workspace.
func Read(workspace string, b plan.Recipe) (File, error) {
	data, err := fsutil.ReadWithin(workspace, b.Dockerfile, MaxSize)
	if err != nil {
		const hint = "image.dockerfile names a file of the workspace, from the spec's directory"
		return File{}, advice.Errorf(hint, "cannot read the Dockerfile: %w", err)
	}
	return Parse(data, b.Target, b.Args), nil
}

var escapeDirective = regexp.MustCompile("(?i)\\A(\\s*#.*\n)*\\s*#\\s*escape\\s*=\\s*`")

var hereDocument = regexp.MustCompile(`\s\d*<<-?["']?(\w+)`)

// An instruction is a Dockerfile's instruction, joined into one line, with the lines of its here-documents.
type instruction struct {
	line      string
	documents []string
}

// instructions joins continued lines and drops comments. What only looks like
// the start of a here-document, having no end, hides nothing.
func instructions(text string) (list []instruction) {
	escape := `\`
	line := ""
	if escapeDirective.MatchString(text) {
		escape = "`"
	}
	parts := strings.Split(text+"\nEND", "\n")
	last := map[string]int{}
	for i, part := range parts {
		last[strings.TrimLeft(part, "\t")] = i
	}
	for i := 0; i < len(parts); i++ {
		part := parts[i]
		if trimmed := strings.TrimSpace(part); trimmed == "" || trimmed[0] == '#' {
			continue
		}
		part, continued := strings.CutSuffix(strings.TrimRight(part, " \t\n"), escape)
		line += part
		if continued {
			continue
		}
		first := i + 1
		for _, start := range hereDocument.FindAllStringSubmatch(line, -1) {
			if end := start[1]; last[end] > i {
				i += 1 + slices.IndexFunc(parts[i+1:], func(s string) bool { return strings.TrimLeft(s, "\t") == end })
			}
		}
		list = append(list, instruction{strings.TrimSpace(line), parts[first : i+1]})
		line = ""
	}
	return list
}

// Parse reads a Dockerfile for a target, which is empty for the last stage. What is wrong with it is for the builder to say.
func Parse(data []byte, target string, args map[string]string) File {
	f := File{Text: fsutil.DecodeText(data)}
	globals := map[string]string{}
	bases := map[string]string{"scratch": ""}
	stages := 0
	reached := false // The stage that is built has begun.
	for _, in := range instructions(string(f.Text)) {
		words := strings.Fields(in.line)
		keyword := strings.ToUpper(words[0])
		rest := words[1:]
		var flags []string
		for len(rest) > 0 && strings.HasPrefix(rest[0], "--") {
			flags = append(flags, rest[0])
			rest = rest[1:]
		}
		switch {
		case keyword == "ARG" && stages == 0:
			for _, word := range rest {
				name, value, _ := strings.Cut(word, "=")
				value = Expand(strings.Trim(value, `"'`), globals)
				globals[name] = cmp.Or(args[name], value)
			}
		case keyword == "FROM" && (len(rest) == 1 || len(rest) == 3 && strings.EqualFold(rest[1], "AS")):
			stages++
			if reached {
				return f
			}
			f.Base = Expand(strings.Trim(rest[0], `"'`), globals)
			if base, isStage := bases[strings.ToLower(f.Base)]; isStage {
				f.Base = base
			}
			if len(rest) == 3 {
				bases[strings.ToLower(rest[2])] = f.Base
				reached = strings.EqualFold(rest[2], target)
			}
		case keyword == "COPY" || keyword == "ADD":
			if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--from=") }) {
				f.Sources = append(f.Sources, copied(rest)...)
			}
		case keyword == "RUN":
			f.Sources = append(f.Sources, mounted(flags)...)
			if slices.ContainsFunc(f.Sources, WholeContext) {
				f.Commands += strings.Join(rest, " ") + "\n" + strings.Join(in.documents, "\n") + "\n"
			}
		case keyword == "WORKDIR":
			f.Commands += "cd " + strings.Join(rest, " ") + "\n"
		case keyword == "ONBUILD":
			f.Sources = append(f.Sources, ".")
		}
	}
	return f
}

// WholeContext reports whether one of a File's sources matches all of the context.
func WholeContext(source string) bool { return source == "." || strings.Trim(source, "*/") == "" }

// copied returns the sources among the arguments of COPY or ADD.
func copied(args []string) (sources []string) {
	var list []string
	if line := strings.Join(args, " "); json.Unmarshal([]byte(line), &list) == nil {
		args = list
	}
	for _, arg := range args[:max(len(args)-1, 0)] {
		if !strings.HasPrefix(arg, "<<") && !strings.Contains(arg, "://") {
			sources = append(sources, source(arg))
		}
	}
	return sources
}

// mounted returns what the flags of RUN mount of the context.
func mounted(flags []string) (sources []string) {
	for _, flag := range flags {
		if list, ok := strings.CutPrefix(flag, "--mount="); ok {
			options := map[string]string{"type": "bind"}
			for option := range strings.SplitSeq(strings.NewReplacer(`"`, "", "'", "").Replace(list), ",") {
				key, value, _ := strings.Cut(option, "=")
				options[strings.ToLower(key)] = value
			}
			if options["type"] == "bind" && options["from"] == "" {
				sources = append(sources, source(cmp.Or(options["source"], options["src"])))
			}
		}
	}
	return sources
}

// source makes a pattern of a path. From a part that only the builder can work out, it is the directory before.
func source(p string) string {
	if i := strings.IndexAny(p, "$\"'\\` !["); i >= 0 {
		p = path.Dir(p[:i] + "x")
	}
	return path.Join(".", path.Clean("/"+p))
}

// Select returns those of a context's files that the build can use: what the sources
// name and .dockerignore does not. isLink tells a symlink.
func (f File) Select(files []string, dockerignore []byte, isLink func(file string) bool) ([]string, error) {
	patterns, err := ignorefile.ReadAll(bytes.NewReader(dockerignore))
	if err != nil {
		return nil, err
	}
	ignored, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, fmt.Errorf(".dockerignore: %w", err)
	}
	everything := slices.Contains(f.Sources, ".")
	wanted, err := patternmatcher.New(f.Sources)
	if err != nil {
		return nil, err
	}
	var selected []string
	for _, file := range files {
		used := everything
		if !used {
			used, err = wanted.MatchesOrParentMatches(file)
			if err != nil {
				return nil, err
			}
			// A source may be a symlink, or lie behind one, and then the builder reads where that leads.
			onTheWay := slices.ContainsFunc(f.Sources, func(s string) bool {
				named, _ := path.Match(s, file)
				return named || strings.HasPrefix(s, file+"/")
			})
			if onTheWay && isLink(file) {
				return File{Sources: []string{"."}}.Select(files, dockerignore, isLink)
			}
		}
		if !used {
			continue
		}
		if hidden, err := ignored.MatchesOrParentMatches(file); err != nil {
			return nil, fmt.Errorf(".dockerignore: %w", err)
		} else if !hidden {
			selected = append(selected, file)
		}
	}
	return selected, nil
}
