package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func init() { programs["sandbox-exec"] = sandboxExec }

// sandboxExec hides the temporary directory, where the tests keep all their files, but for the
// profile's parameters. It does nothing about the network, or about anything else of a profile.
func sandboxExec(args []string) error {
	split := slices.Index(args, "--")
	if split < 2 || args[0] != "-f" {
		return errors.New("usage: sandbox-exec -f PROFILE [-DKEY=VALUE]... -- COMMAND")
	}
	if os.Getenv("STANDIN_INSIDE") == "" {
		cmd := exec.Command("/proc/self/exe", args...)
		cmd.Args[0], cmd.Env = "sandbox-exec", []string{"STANDIN_INSIDE=1"}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return cmd.Run()
	}
	profile, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	parameters := map[string]string{}
	for _, arg := range args[2:split] {
		key, value, _ := strings.Cut(arg, "=")
		parameters[strings.TrimPrefix(key, "-D")] = value
	}
	shown := map[string]*os.File{}
	for _, m := range regexp.MustCompile(`\(param "(\w+)"\)`).FindAllStringSubmatch(string(profile), -1) {
		value, set := parameters[m[1]]
		if !set {
			return fmt.Errorf("the parameter %s is not a string", m[1])
		}
		if f, err := os.Open(value); err == nil && !strings.HasPrefix(m[1], "PRIVATE") {
			shown[m[1]] = f
		}
	}
	errs := []error{syscall.Mount("tmpfs", "/tmp", "tmpfs", 0, "")}
	for key, f := range shown {
		errs = append(errs, show(f, strings.HasPrefix(key, "MOUNT") && !strings.Contains(string(profile), `file-write* file-map-executable (subpath (param "`+key+`"`)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return syscall.Exec(args[split+1], args[split+1:], nil)
}

func show(f *os.File, readOnly bool) error {
	if info, _ := f.Stat(); info.IsDir() {
		_ = os.MkdirAll(f.Name(), 0o755)
	} else if _, err := os.Stat(f.Name()); err != nil {
		_, _ = os.MkdirAll(filepath.Dir(f.Name()), 0o755), os.WriteFile(f.Name(), nil, 0o644)
	}
	err := syscall.Mount(fmt.Sprint("/proc/self/fd/", f.Fd()), f.Name(), "", syscall.MS_BIND, "")
	if err == nil && readOnly {
		err = unix.MountSetattr(unix.AT_FDCWD, f.Name(), 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	return err
}
