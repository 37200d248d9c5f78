package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A syntax lists a subcommand's flags. Each has a pattern for its value, or "" if it takes none.
type syntax map[string]string

// parse returns the values of the flags at the start of args, and the rest.
func (s syntax) parse(args []string) (flags map[string][]string, rest []string, err error) {
	flags = map[string][]string{}
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		name, value, joined := strings.Cut(args[0], "=")
		pattern, known := s[name]
		if pattern != "" && !joined && len(args) > 1 {
			args, value = args[1:], args[1]
		}
		if !known || !regexp.MustCompile("^("+pattern+")$").MatchString(value) {
			return nil, nil, fmt.Errorf("unknown option or bad value: %s %q", name, value)
		}
		flags[name] = append(flags[name], value)
	}
	return flags, args, nil
}

// note records a call where STANDIN_DIR says, and fails it with the words of a file there that is named after it.
func note(program string, args []string) error {
	dir := filepath.Join(os.Getenv("STANDIN_DIR"), program)
	if _, err := os.Stat(dir); err != nil || os.Getenv("STANDIN_DIR") == "" || len(args) == 0 {
		return nil
	}
	if f, err := os.OpenFile(filepath.Join(dir, "calls"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		fmt.Fprintln(f, strings.Join(args, " "))
		f.Close()
	}
	if words, err := os.ReadFile(filepath.Join(dir, "fail-"+args[0])); err == nil {
		return errors.New(strings.TrimSpace(string(words)))
	}
	return nil
}

// version returns that of the program which is stood in for, unless STANDIN_VERSION names another.
func version(usual string) string { return cmp.Or(os.Getenv("STANDIN_VERSION"), usual) }

// docker runs the tests' own engine, which lies beside the stand-ins.
func docker(stdin io.Reader, args ...string) *exec.Cmd {
	self, _ := os.Executable()
	bin := filepath.Dir(self)
	cmd := exec.Command(filepath.Join(bin, "docker"), append([]string{"--host", "unix://" + filepath.Dir(bin) + "/docker.sock"}, args...)...)
	cmd.Stdin, cmd.Stderr, cmd.Env = stdin, os.Stderr, []string{}
	return cmd
}

// become replaces this process with a command.
func become(cmd *exec.Cmd) error { return syscall.Exec(cmd.Path, cmd.Args, cmd.Env) }

func importImage(img v1.Image, name string) error {
	layers, err := img.Layers()
	if err != nil {
		return err
	}
	files, err := layers[0].Uncompressed()
	if err != nil {
		return err
	}
	return docker(files, "import", "-", name).Run()
}
