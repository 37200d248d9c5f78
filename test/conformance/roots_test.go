package conformance

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

// ownRootsAreReplaced has an image with the files of roots that certifi, Java and Chromium go by.
func ownRootsAreReplaced(t *testing.T, s sandbox) {
	const certifi = "/lib/python3.13/site-packages/certifi/cacert.pem"
	layer := testenv.Tar(t,
		testenv.File("usr/local"+certifi, "own"), testenv.File("app/venv"+certifi, "own"),
		testenv.File("opt/jdk/lib/security/cacerts", "own"), testenv.File("sdk/8/jre/lib/security/cacerts", "own"),
		testenv.File("sdk/8/bin/java", ""), testenv.Symlink("usr/local/bin/java", "/sdk/8/bin/java"),
		testenv.File("home/agent/.pki/nssdb/pkcs11.txt", "name=own\n"))
	config := v1.Config{Env: []string{"PATH=/workspace/venv/bin:/app/venv/bin:/usr/local/bin:/bin"}}
	image := s.registry.Push(t, "roots:1", testenv.Image(t, config, testenv.Busybox(t), layer))
	s.Write("venv"+certifi, "the workspace's\n")
	s.Write("venv/bin/sudo", "the workspace's\n")
	const script = `set -e; cat venv` + certifi + `; test ! -L venv/bin/sudo
		for prefix in /usr/local /app/venv; do cmp $prefix` + certifi + ` /.agentspec/ca.pem; done
		for prefix in /opt/jdk /sdk/8/jre; do cmp $prefix/lib/security/cacerts /.agentspec/ca.jks; done
		grep ^name= ~/.pki/nssdb/pkcs11.txt`
	s.SpecWith(image, "")
	const want = "the workspace's\nname=own\nname=agentspec\n"
	s.Run(script + "; touch work").OK().Prints(want)
	s.Agentspec("run", "--trust", "--resume", "1", "--", "sh", "-c", script).OK().Prints(want)

	testenv.WriteFile(t, s.Home+"/pki/nssdb/pkcs11.txt", "name=the user's\n")
	s.SpecWith(image, `mounts: "~/.pki": {source: "~/pki", mode: "copy"}`)
	s.Run(script).OK().Prints("the workspace's\nname=the user's\n").Says("changed nothing")
}
