package access_test

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/access"
)

func TestChangesToRepositoriesAndClouds(t *testing.T) {
	t.Parallel()
	const (
		s3      = `aws: {services: ["s3"], regions: ["eu-west-1"], hosts: "b.s3.test": {}}` + "\n"
		readS3  = `aws: {services: ["s3"], regions: ["eu-west-1"], hosts: "b.s3.test": requests: ["GET /**"]}`
		anyHost = `egress: hosts: "*": {}` + "\n"
		graphql = `egress: hosts: "a.test": requests: `
	)
	for _, c := range []struct{ before, now, widened string }{
		{`git: "g.test/a/*": {}`, `git: "g.test/a/b": {}, git: "g.test/a/c*": {}`, ""},
		{`git: "g.test/a/*": {}`, `git: "g.test/a/**": {}`, "g.test/a/** can now be fetched"},
		{`git: "g.test/a/**": {}`, `git: "g.test/a": {}`, "g.test/a can now be fetched"},
		{`git: "g.test/*/b": {}`, `git: "g.test/~root/b": {}`, "can now be fetched"},
		{`git: "g.test/a/b": {}`, `git: "g.test:8443/a/b": {}`, "can now be fetched"},
		{`prepare: git: "g.test/a/b": {}`, `git: "g.test/a/b": {}`, "can now be fetched"},
		{`git: "g.test/a/*": push: ["x/*"]`, `git: "g.test/a/b": push: ["x/y/*", "x/z"]`, ""},
		{`git: "g.test/a/b": push: ["x/*"]`, `git: "g.test/a/b": push: ["x*"]`, "x* of g.test/a/b can now be pushed to"},
		{`git: {"g.test/a/*": {}, "g.test/a/b": push: ["x"]}`, `git: "g.test/a/*": push: ["x"]`, "can now be pushed to"},
		{`git: "g.test/a/b": {}`, `git: "g.test/a/b": {}, prepare: run: ["x"]`, "while secrets are granted"},
		{graphql + `["POST /**"]`, graphql + `["POST /graphql query", "POST /graphql mutation a"]`, ""},
		{graphql + `["POST /graphql query"]`, graphql + `["POST /graphql mutation a"]`, "mutation a"},
		{graphql + `["POST /graphql mutation a"]`, graphql + `["POST /graphql"]`, "POST /graphql"},
		{s3, strings.Replace(s3, `["s3"]`, `["s3", "iam"]`, 1), "AWS can now sign for iam"},
		{s3, strings.Replace(s3, `"eu-west-1"`, `"eu-west-1", "us-east-1"`, 1), "AWS can now sign in us-east-1"},
		{anyHost + readS3, anyHost + s3, "with the cloud's login"},
		{anyHost + s3, anyHost + readS3, ""},
		{`git: "g.test/a/b": {}, egress: hosts: "g.test": maxUpload: "1MiB"`, `git: "g.test/a/b": {}`, "more than 1MiB in a run, by git"},
		{s3, s3 + `aws: profile: "admin"`, "the AWS profile admin"},
		{s3, s3 + `egress: hosts: "b.s3.test": {}`, "with any credential or none"},
		{`gcloud: hosts: "a.googleapis.com": {}`, `gcloud: hosts: "b.googleapis.com": {}`, "GOOGLE_CLOUD can now be sent to"},
		{`agent: "claude"`, `agent: {name: "claude", via: bedrock: region: "us-east-1"}`, "AWS_BEDROCK"},
	} {
		summary := func(fields string) access.Summary { return access.Summarize(load(t, fields).Plan(), access.AsWritten) }
		got := ""
		for _, f := range access.Compare(summary(c.before), summary(c.now)).Only(access.Widened) {
			got += f.Text.String() + "\n"
		}
		if !strings.Contains(got, c.widened) || c.widened == "" && got != "" {
			t.Errorf("from %s to %s, this widens: %s", c.before, c.now, got)
		}
	}
}

func TestPoliciesBoundRepositoriesAndClouds(t *testing.T) {
	t.Parallel()
	const (
		limited = `git: "g.test/a/*": push: ["*"], egress: hosts: "g.test": maxUpload: "1MiB"`
		bedrock = `agent: {name: "claude", via: bedrock: {region: "us-east-1", profile: "admin"}}`
		push    = `prepare: git: "g.test/a/b": push: ["x/*"]`
		s3      = `aws: {services: ["s3"], regions: ["eu-west-1"]}`
	)
	for _, c := range []struct {
		spec, policy string
		passes       bool
	}{
		{push, `git: "g.test/a/*": push: ["*"], egress: {}`, true},
		{push, `git: "g.test/a/*": push: ["x/y"]`, false},
		{push, `git: {}`, false},
		{push, `egress: hosts: "g.test": {}`, false},
		{push, `secrets: names: ["A"]`, false},
		{push, `denyHosts: ["g.test"]`, false},
		{push, `spec: prepare: git: [string]: push: []`, false},
		{s3, `aws: {services: ["s3"], regions: ["eu-west-1"]}, secrets: brokered: ["*"]`, true},
		{push, limited, false},
		{push + `, prepare: egress: hosts: "g.test": maxUpload: "1MiB"`, limited, true},
		{s3, `secrets: hosts: "AWS_*": ["*.amazonaws.com"]`, true},
		{s3 + `, aws: hosts: "other.test": {}`, `secrets: hosts: "AWS_*": ["*.amazonaws.com"]`, false},
		{bedrock, `secrets: hosts: AWS: ["s3.amazonaws.com"]`, false},
		{bedrock, `spec: aws?: profile?: "dev"`, false},
		{s3 + `, aws: profile: "dev"`, `spec: aws?: profile?: "dev"`, true},
		{s3 + `, aws: profile: "dev", ` + bedrock, `spec: aws?: profile?: "dev"`, false},
		{s3, `aws: services: ["bedrock"]`, false},
		{s3, `aws: regions: []`, false},
		{s3, `egress: {}`, false},
		{s3, `spec: aws?: error("no")`, false},
		{`gcloud: hosts: "a.googleapis.com": {}`, `secrets: names: []`, false},
		{`egress: hosts: "a.test": requests: ["POST /g mutation a"]`, `egress: hosts: "a.test": requests: ["POST /g query"]`, false},
	} {
		if got := passes(t, load(t, c.spec), c.policy); got != c.passes {
			t.Errorf("%s passes %s: %v", c.spec, c.policy, got)
		}
	}
}
