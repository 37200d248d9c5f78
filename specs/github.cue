// Builds Go, reads GitHub, and comments on one repository's issues with a token that it never sees.
image: "docker.io/library/golang:1.26"

secrets: GITHUB_TOKEN: broker: hosts: ["api.github.com"]

egress: {
	presets: ["go", "github"]
	hosts: "api.github.com": {
		requests: ["POST /repos/acme/app/issues/*/comments"]
		maxUpload: "5MiB"
	}
}
