package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
)

// MainIsolated is [Main] in a network namespace with no way out, where any user may listen on port 443.
func MainIsolated(m *testing.M) {
	const marker = "AGENTSPEC_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		Main(m)
	}
	flags, drop := []string{"--net"}, ""
	if os.Geteuid() != 0 {
		flags, drop = append(flags, "--map-current-user", "--keep-caps"), "setpriv --inh-caps=-all --ambient-caps=-all"
	}
	script := `ip link set lo up; echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; exec ` + drop + ` "$@"`
	cmd := exec.Command("unshare", slices.Concat(flags, []string{"sh", "-ec", script, "sh"}, os.Args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), marker+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin"), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
