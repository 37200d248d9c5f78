package conformance

import (
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// compile puts a static program in the workspace, so that it runs in any image.
func (s sandbox) compile(name, source string) {
	testenv.Require(s.T, "gcc")
	s.Write(name+".c", source)
	s.Sh("gcc -static -o " + name + " " + name + ".c")
}

// reachSource prints what the command can do of the things that only the guest may.
const reachSource = `
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
	int sock = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq loopback = {.ifr_name = "lo"};
	if (ioctl(sock, SIOCGIFFLAGS, &loopback) != 0) return 1;
	if (ioctl(sock, SIOCSIFFLAGS, &loopback) == 0) puts("configured the loopback");
	for (int i = 1; i < argc; i++) {
		int process = syscall(SYS_pidfd_open, atoi(argv[i]), 0);
		for (int fd = 0; fd < 64; fd++) {
			char path[64], target[64];
			snprintf(path, sizeof path, "/proc/%s/fd/%d", argv[i], fd);
			if (syscall(SYS_pidfd_getfd, process, fd, 0) >= 0) printf("took %s\n", path);
			if (readlink(path, target, sizeof target) >= 0 && getenv("LINKS")) printf("followed %s\n", path);
		}
	}
	puts("tried");
}`

// guestIsOutOfReach tries the guest and, where there is one, the relay. Both have no parent in the sandbox.
func guestIsOutOfReach(_ *testing.T, s sandbox) {
	s.compile("reach", reachSource)
	if s.inPod() { // There the command is the guest's own user, and a profile may refuse pidfd_getfd.
		s.Spec(`env: LINKS: "1"`)
	}
	const attempts = `
		./reach $(grep -l '^PPid:.0$' /proc/[0-9]*/status | cut -d/ -f3)
		grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/1/status | while read -r set bits; do
			test $((0x$bits >> 12 & 1)) = 0 || echo the guest has CAP_NET_ADMIN in $set
		done
		test $((0x$(sed -n 's/^CapEff:.//p' /proc/self/status) >> 12 & 1)) = 0 || test $(id -u) = 0 || echo has CAP_NET_ADMIN
		mkdir /other; mv -T /other /.agentspec && echo replaced the directory
		before=$(stat -c %d:%i /.agentspec); mv /.agentspec /moved; test "$(stat -c %d:%i /.agentspec)" = $before || echo renamed the directory`
	script := attempts
	if engine := s.Runtime.Target == "docker" || s.Runtime.Target == "podman"; !engine { // An engine never starts the guest by its path again.
		script += "\nrm -f /.agentspec/guest; test -x /.agentspec/guest || echo removed the guest"
	}
	s.Run(script).OK().Prints("tried\n")
	if !s.inPod() {
		s.Spec("sudo: true")
		s.Write("attempts", script)
		s.Run("sudo sh attempts").OK().Prints("tried\n")
	}
}

const lookUpSource = `
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
	for (int i = 1; i < argc; i++) {
		struct addrinfo *found, hints = {.ai_family = AF_INET, .ai_flags = AI_ADDRCONFIG};
		int err = getaddrinfo(argv[i], "80", &hints, &found);
		printf("%s: %s\n", argv[i], err ? gai_strerror(err) : "found");
	}
}`

func namesResolveForIPv4(t *testing.T, s sandbox) {
	if s.Runtime.Target == "docker" && !isRoot() {
		t.Skip("Docker gives a capability only to user 0")
	}
	s.compile("lookup", lookUpSource)
	s.Spec(pinned("granted.test", testenv.Serve(t, hello), ""))
	s.Run("./lookup localhost granted.test").OK().Prints("localhost: found\ngranted.test: found\n")
}
