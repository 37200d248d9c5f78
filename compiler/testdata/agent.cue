image: "registry.test/golang:1.26"
egress: presets: ["go"]
secrets: GITHUB_TOKEN: broker: hosts: ["api.github.com"]
egress: hosts: "api.github.com": requests: ["GET /repos/acme/**"]
limits: memory: "4g"
