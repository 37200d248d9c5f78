package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/secret/cloud"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A cloud's field becomes a brokered secret and rules for its hosts. So approval, review and a policy treat it as they do those.

// The names of those secrets.
const (
	awsSecret    = "AWS"
	googleSecret = "GOOGLE_CLOUD"
)

const maxCloudNames = 32 // services, and regions

type awsFields struct {
	Services, Regions []string
	Profile           string
	Hosts             map[string]hostFields
}

type gcloudFields struct {
	Hosts   map[string]hostFields
	Project string
}

var (
	awsService  = lazy.Regexp(`^[a-z][a-z0-9-]{0,62}$`)
	awsRegion   = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+){0,4}$`)
	profileName = lazy.Regexp(`^[\w.@+/:=,-]{0,128}$`)
	projectID   = lazy.Regexp(`^[a-z0-9.:-]{0,128}$`)
)

func isClouds(r egress.Rule) bool { return strings.HasPrefix(r.Preset, egress.CloudPreset) }

// clouds gives a scope its fields aws and gcloud, each in the place of any that it has.
func (c *checker) clouds(to scope, in loginFields) {
	if in.AWS != nil {
		c.aws(to, to.base.Key(string(plan.AWS)), *in.AWS)
	}
	if in.GCloud != nil {
		c.gcloud(to, to.base.Key(string(plan.Google)), *in.GCloud)
	}
}

func (c *checker) aws(to scope, f diag.Field, in awsFields) {
	s, ok := c.awsSecret(awsSecret, f, in)
	if !ok {
		return
	}
	hosts := in.Hosts
	if hosts == nil {
		hosts = map[string]hostFields{}
		for _, host := range cloud.AWSHosts(s.Services, s.Regions) {
			hosts[host] = hostFields{Ports: []json.Number{portNumber(egress.HTTPSPort)}}
		}
	}
	c.addCloud(to, s, hosts)
	maps.Copy(to.env, awsEnv(in.Regions[0]))
}

// awsEnv returns the variables with which AWS's SDKs need no file. The dummy keys come with the secret.
func awsEnv(region string) map[string]string {
	return map[string]string{
		"AWS_REGION": region, "AWS_DEFAULT_REGION": region, "AWS_CA_BUNDLE": inside.CABundle, "AWS_EC2_METADATA_DISABLED": "true",
	}
}

// awsSecret returns the secret for some fields, without its hosts.
func (c *checker) awsSecret(name string, f diag.Field, in awsFields) (plan.Secret, bool) {
	before := len(c.diags)
	s := plan.Secret{
		Name: name, From: plan.SecretSource{Cloud: plan.AWS, Profile: in.Profile}, Cloud: plan.AWS, Field: f,
		Services: c.cloudNames(f.Key("services"), in.Services, awsService(), `"s3"`),
		Regions:  c.cloudNames(f.Key("regions"), in.Regions, awsRegion, `"eu-west-1"`),
	}
	for i, service := range in.Services {
		if signed := cloud.AWSSigningName(service); signed != service {
			c.report(c.src.AtValue(f.Key("services").Index(i), fmt.Sprintf("no request is signed for %s", service), fmt.Sprintf("write %q", signed)))
		} else if cloud.OnlyIssuesCredentials(service) {
			c.report(c.src.AtValue(f.Key("services").Index(i), fmt.Sprintf("%s would hand real credentials to the sandbox", service),
				"remove it; to use a role, name a profile that assumes it"))
		}
	}
	if !profileName().MatchString(in.Profile) {
		c.report(c.src.AtValue(f.Key("profile"), fmt.Sprintf("%q is not the name of a profile", in.Profile), `for example:  profile: "dev"`))
	}
	return s, len(c.diags) == before
}

func (c *checker) cloudNames(f diag.Field, names []string, form *regexp.Regexp, example string) []string {
	if len(names) == 0 || len(names) > maxCloudNames {
		c.report(c.src.AtValue(f, fmt.Sprintf("%s needs from 1 to %d names", f, maxCloudNames), "for example:  ["+example+"]"))
	}
	for i, name := range names {
		if !form.MatchString(name) {
			c.report(c.src.AtValue(f.Index(i), fmt.Sprintf("%q is not one name in small letters", name), "write each in full, such as "+example))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (c *checker) gcloud(to scope, f diag.Field, in gcloudFields) {
	for _, host := range slices.Sorted(maps.Keys(in.Hosts)) {
		pattern, problem, _ := HostPattern(host)
		if problem != "" { // It is reported with its rule.
			continue
		}
		if err := cloud.CheckGoogleHost(pattern); err != nil {
			c.report(c.src.AtLabel(f.Key("hosts").Key(host), err.Error(), `name each API that is needed, such as "storage.googleapis.com"`))
		}
	}
	c.googleProject(f.Key("project"), in.Project)
	c.addCloud(to, googleSecretAt(googleSecret, f), in.Hosts)
	to.env["CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"] = inside.CABundle
	to.env["CLOUDSDK_CORE_CHECK_GCE_METADATA"] = "false"
	to.env["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = inside.CABundle
	to.env["HTTPLIB2_CA_CERTS"] = inside.CABundle
	if in.Project != "" {
		to.env["GOOGLE_CLOUD_PROJECT"] = in.Project
		to.env["CLOUDSDK_CORE_PROJECT"] = in.Project
	}
}

func (c *checker) googleProject(f diag.Field, id string) {
	if !projectID().MatchString(id) {
		c.report(c.src.AtValue(f, fmt.Sprintf("%q is not the ID of a project", id), `for example:  project: "acme-dev"`))
	}
}

func googleSecretAt(name string, f diag.Field) plan.Secret {
	return plan.Secret{Name: name, From: plan.SecretSource{Cloud: plan.Google}, Cloud: plan.Google, Field: f}
}

// addCloud gives a scope a cloud's secret, and a rule for each host that gets it.
func (c *checker) addCloud(to scope, s plan.Secret, hosts map[string]hostFields) {
	f := s.Field.Key("hosts")
	name := egress.CloudPreset + string(s.Cloud)
	*to.rules = slices.DeleteFunc(*to.rules, func(r egress.Rule) bool { return r.Preset == name })
	*to.secrets = slices.DeleteFunc(*to.secrets, func(other plan.Secret) bool { return other.Name == s.Name })
	before := len(c.diags)
	s.Broker = c.presetHosts(to, name, f, hosts)
	if len(c.diags) == before && (len(s.Broker) == 0 || slices.Contains(s.Broker, egress.Any)) {
		c.report(c.src.AtValue(f, fmt.Sprintf("%s must name the hosts that get your login", f), `list each, and not "*"`))
	}
	*to.secrets = append(*to.secrets, s)
}

// cloudClash reports a secret that a cloud's field has too, and one that only such a field can broker.
func (c *checker) cloudClash(f diag.Field, name string, in secretFields, others []plan.Secret) {
	for _, other := range others {
		isKey := other.Cloud == plan.AWS && slices.Contains(cloud.AWSKeyVariables, name)
		if other.Cloud != "" && (other.Name == name || isKey) {
			c.report(c.src.AtLabel(f, fmt.Sprintf("%s is also set by %s", name, cmp.Or(other.Field, diag.Field(other.Cloud))), "remove one"))
			return
		}
	}
	if in.Broker != nil && name == "AWS_SECRET_ACCESS_KEY" {
		c.report(c.src.AtLabel(f, "AWS's keys sign requests and are never sent, so a placeholder for one cannot be swapped",
			`have the proxy sign, with  aws: {services: ["s3"], regions: ["eu-west-1"]}`).AsWarning())
	}
}
