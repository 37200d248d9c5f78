package git

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/base/text"
)

// These ask the user's configuration how they reach a server. Their helper and their ssh start outside the work tree, which is hostile.

// helperTimeout leaves time to unlock a keyring.
const helperTimeout = 2 * time.Minute

// Credential returns the login that the user's credential helper has for a URL. Nobody is asked for one, and none is stored or erased.
func (r Repo) Credential(ctx context.Context, url string) (user, password string, found bool) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	fill := r.User().In("/").WithEnv("GIT_ASKPASS=", "GCM_INTERACTIVE=never").Command(ctx, "credential", "fill")
	fill.Stdin = strings.NewReader("url=" + url + "\n\n")
	fill.WaitDelay = time.Second // A helper may leave a daemon behind.
	out, _ := fill.Output()      // It fails if no helper has a login.
	for line := range strings.Lines(string(out)) {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "="); key {
		case "username":
			user = value
		case "password":
			password = value
		}
	}
	return user, password, password != ""
}

// Rewritten returns the address that the user's url.*.insteadOf makes of a URL. It contacts nobody.
func (r Repo) Rewritten(ctx context.Context, url string) (Remote, bool) {
	address, _ := r.User().In("/").Line(ctx, "ls-remote", "--get-url", url) // A failure gives no address.
	return ParseRemote(address)
}

// SSH prepares the command with which the user's git would reach a server. It has no terminal to ask at.
// protocol is the value of GIT_PROTOCOL.
func (r Repo) SSH(ctx context.Context, protocol string, args ...string) *exec.Cmd {
	configured, _ := r.User().Line(ctx, "config", "--get", "core.sshCommand") // It fails if there is none.
	line := cmp.Or(os.Getenv("GIT_SSH_COMMAND"), configured, text.Shell(cmp.Or(os.Getenv("GIT_SSH"), "ssh")))
	outside := program.Context{Env: userEnv("GIT_PROTOCOL=" + protocol), SecretArgs: true}
	cmd := outside.Command(ctx, "sh", append([]string{"-c", line + ` "$@"`, "ssh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
