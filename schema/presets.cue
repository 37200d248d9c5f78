// What each of egress.presets allows: fetching, and never publishing.
package schema

#Preset: {
	// Hosts with fixed names, each as in egress.hosts.
	hosts: [string]: {ports: *[443] | [...int], requests: *_fetch | [...string]}

	// For an ecosystem whose hosts `agentspec lock` takes from the user's own
	// configuration: the requests allowed below each mirror's path.
	mirror?: [...string]

	// Variables that the ecosystem's client needs.
	env: [string]: string
}

_fetch: ["GET /**", "HEAD /**"]

#Presets: [string]: #Preset
#Presets: {
	go: mirror: _fetch

	// An install also asks for advisories, by POST.
	npm: mirror: ["GET /**", "HEAD /**", "POST /-/npm/v1/security/advisories/bulk", "POST /-/npm/v1/security/audits/quick"]

	debian: mirror: _fetch
	conda: mirror:  _fetch

	pypi: hosts: {"pypi.org": {}, "files.pythonhosted.org": {}}

	crates: hosts: {"index.crates.io": {}, "static.crates.io": {}, "crates.io": {}, "static.rust-lang.org": {}}

	maven: {
		hosts: {
			"repo.maven.apache.org": {}
			"repo1.maven.org": {}
			"plugins.gradle.org": {}
			"plugins-artifacts.gradle.org": {}
			"services.gradle.org": {}
		}

		// A JDK that the build downloads has a key store of its own.
		env: JAVA_TOOL_OPTIONS: "-Djavax.net.ssl.trustStore=/.agentspec/ca.jks"
	}

	rubygems: hosts: {"rubygems.org": {}, "index.rubygems.org": {}}

	ubuntu: hosts: {
		[_]: ports: [80, 443]
		"archive.ubuntu.com": {}
		"security.ubuntu.com": {}
		"ports.ubuntu.com": {}
	}

	alpine: hosts: "dl-cdn.alpinelinux.org": ports: [80, 443]

	// git fetches by a POST to git-upload-pack and pushes by one to
	// git-receive-pack. GraphQL and LFS's batch call can write, so they are left out.
	github: hosts: {
		"github.com": requests: ["GET /**", "HEAD /**", "POST /*/*/git-upload-pack"]
		"api.github.com": {}
		"codeload.github.com": {}
		"raw.githubusercontent.com": {}
		"objects.githubusercontent.com": {}
		"release-assets.githubusercontent.com": {}
	}
}
