package toolchains_test

import (
	"fmt"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

const javaGet = `class Get {
	public static void main(String[] args) throws Exception {
		java.net.URI.create(args[0]).toURL().openStream().transferTo(System.out);
	}
}`

// Chromium has a database of the user's own by the time the command starts.
func TestClientsWithRootsOfTheirOwn(t *testing.T) {
	testenv.LongOnly(t)
	for _, program := range []string{"node", "javac", "certutil", "chromium-headless-shell"} {
		testenv.Require(t, program)
	}
	onEach(t, func(t *testing.T, p *testenv.Project) {
		port := testenv.ServeTLS(t, hello)
		p.Spec(opened("api.test", port) + `prepare: run: ["rm -r ~/.pki; mkdir -p ~/.pki/nssdb; certutil -N --empty-password -d sql:$HOME/.pki/nssdb"]`)
		p.Write("Get.java", javaGet)
		p.Write("get.mjs", `process.stdout.write(await (await fetch(process.argv[2])).text())`)
		p.Run(fmt.Sprintf(`set -e; url=https://api.test:%d/
			node get.mjs $url
			env -i node --use-openssl-ca get.mjs $url
			env -i java Get.java $url
			env -i chromium-headless-shell --no-sandbox --dump-dom $url | grep -o hello
			chromium-headless-shell --no-sandbox --dump-dom $url | grep -o hello`, port)).
			OK().Prints("hello\nhello\nhello\nhello\nhello\n")
	})
}
