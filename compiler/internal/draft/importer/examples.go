package importer

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// exampleOf returns the file that the repository offers as a pattern for an env file, or "".
func (im *importer) exampleOf(ctx context.Context, file string) string {
	var names []string
	for _, word := range []string{"example", "sample", "template", "dist", "defaults"} {
		names = append(names, file+"."+word, file+"-"+word, file+"_"+word)
		if filepath.Base(file) == ".env" {
			names = append(names, filepath.Join(filepath.Dir(file), word+".env"), filepath.Join(filepath.Dir(file), "env."+word))
		}
	}
	for _, name := range names {
		info, err := os.Stat(name)
		if err == nil && info.Mode().IsRegular() && !im.outside(name) && !im.files.private(ctx, name) {
			return name
		}
	}
	return ""
}

// readExample returns the variables of an example, in the place of those of an env file that does not exist.
// One that it leaves empty is for the user to fill in, and so is read from that file.
func (im *importer) readExample(ctx context.Context, example, file string, outer map[string]string) (map[string]string, error) {
	values, err := im.readEnvFile(ctx, example, false, outer)
	if err != nil {
		return nil, err
	}
	for name, value := range values {
		if value == "" && credentialName().MatchString(name) {
			values[name] = im.files.hide(file, name, "")
		}
	}
	im.d.Omit("env file "+im.shownPath(file), "it does not exist, so the values of "+im.shownPath(example)+" are used", "")
	return values, nil
}

// loadExamples reads the example of the .env in dir. One that cannot be read gives nothing, since no setting names it.
func (im *importer) loadExamples(ctx context.Context, dir string) {
	example := im.exampleOf(ctx, filepath.Join(dir, ".env"))
	if example == "" {
		return
	}
	values, err := im.readEnvFile(ctx, example, false, nil)
	if err != nil {
		return
	}
	if im.examples == nil {
		im.examples = map[string]string{}
	}
	maps.Copy(im.examples, values)
}

// example returns the value that the project's example gives a variable, or "".
func (im *importer) example(name string) string {
	if value := im.examples[name]; len(references(value)) == 0 {
		return strings.TrimSpace(value)
	}
	return ""
}

// isAsInExample reports whether a variable of a private file is a plain setting that the repository shows anyway.
// As a secret, a value such as "development" would mark every change that has that word.
func (im *importer) isAsInExample(name, value string) bool {
	mayBeLogin := credentialName().MatchString(name) || strings.Contains(value, "@")
	return value != "" && value == im.example(name) && !mayBeLogin
}

// withExamples fills in the references in s from the project's example. It is for a setting that no secret can give.
func (im *importer) withExamples(s string) string {
	return replaceReferences(s, func(r reference) string {
		value := im.example(r.name)
		if value == "" || r.kind != onHost && r.kind != required && r.kind != inPrivate {
			return r.String()
		}
		im.d.Omit("${"+r.name+"}", "its value is that of the example env file", "")
		return value
	})
}
