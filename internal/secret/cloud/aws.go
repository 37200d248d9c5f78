// Package cloud holds facts of AWS and Google Cloud that both the compiler and the proxy need:
// where their services are, and which of their calls return credentials. It makes no request.
package cloud

import (
	"regexp"
	"slices"
	"strings"
)

// AWSKeyVariables are those from which AWS's SDKs take their keys.
var AWSKeyVariables = []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}

// awsEndpoints has the hosts of each service that is not only at SERVICE.REGION.amazonaws.com. A name that ends in a dot is followed by that region and domain.
var awsEndpoints = map[string][]string{
	"s3":          {"s3.", "*.s3."},
	"dynamodb":    {"dynamodb.", "streams.dynamodb.", "*.ddb."},
	"bedrock":     {"bedrock.", "bedrock-runtime.", "bedrock-agent.", "bedrock-agent-runtime."},
	"ecr":         {"api.ecr."},
	"ses":         {"email."},
	"sagemaker":   {"api.sagemaker.", "runtime.sagemaker."},
	"execute-api": {"*.execute-api."},
	"es":          {"es.", "*.es."},
	"iam":         {"iam.amazonaws.com"},
	"route53":     {"route53.amazonaws.com"},
	"cloudfront":  {"cloudfront.amazonaws.com"},
	"sts":         {"sts.", "sts.amazonaws.com"},
}

// AWSHosts returns patterns for the usual hosts of some services in some regions, sorted.
func AWSHosts(services, regions []string) (hosts []string) {
	for _, service := range services {
		for _, region := range regions {
			hosts = append(hosts, awsHosts(service, region)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

func awsHosts(service, region string) (hosts []string) {
	domain := region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		domain += ".cn"
	}
	endpoints, unusual := awsEndpoints[service]
	if !unusual {
		endpoints = []string{service + "."}
	}
	for _, host := range endpoints {
		if strings.HasSuffix(host, ".") {
			host += domain
		}
		hosts = append(hosts, host)
	}
	if service == "s3" && region == "us-east-1" {
		hosts = append(hosts, "s3.amazonaws.com", "*.s3.amazonaws.com")
	}
	return hosts
}

// AWSSigningName returns the name with which requests are signed, for what the CLI calls a service.
func AWSSigningName(service string) string {
	switch service {
	case "s3api":
		return "s3"
	case "bedrock-runtime":
		return "bedrock"
	case "cloudwatch":
		return "monitoring"
	case "stepfunctions":
		return "states"
	}
	return service
}

// OnlyIssuesCredentials reports whether a service of AWS has no other use.
func OnlyIssuesCredentials(service string) bool {
	return slices.Contains([]string{"awsssoportal", "sso", "sso-oauth", "signin", "cognito-identity", "rolesanywhere", "eks-auth"}, service)
}

// ListsItsSafeActions reports whether a service of AWS takes only the actions that are known to return no credential.
func ListsItsSafeActions(service string) bool { return service == "sts" || service == "iam" }

// ReturnsCredentials reports whether an action of an AWS service may return credentials, or make some that the caller knows.
// It goes by the name. For a service whose actions are paths, action is a segment of one.
func ReturnsCredentials(service, action string) bool {
	action = strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(action))
	switch service {
	case "sts":
		return action != "getcalleridentity"
	case "iam":
		return !strings.HasPrefix(action, "get") && !strings.HasPrefix(action, "list") && !strings.HasPrefix(action, "simulate")
	}
	return credentialWords.MatchString(action) && !strings.HasPrefix(action, "list") && !strings.HasPrefix(action, "describe")
}

var credentialWords = regexp.MustCompile(
	`credential|accesskey|apikey|assumerole|assumeuser|presigned|accessdetails|computeaccess|instanceaccess|passworddata|userpassword|` +
		`keysandcert|initiateauth|authchallenge|(authorization|auth|access|federation|session|login|cli|web|create)token`)
