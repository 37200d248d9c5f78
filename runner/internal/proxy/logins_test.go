package proxy

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/test/testenv"
)

const awsKeys = `{"AccessKeyId": "AKIAREALREALREAL", "SecretAccessKey": "real-secret-key", "SessionToken": "real-session-token"}`

// loginRig has one login, whose file holds content. Its server answers with each request's line and headers.
func loginRig(t *testing.T, s plan.Secret, content string, rules ...egress.Rule) *rig {
	server := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/error" {
			w.WriteHeader(http.StatusBadRequest)
		}
		if r.URL.Path == "/error" || r.URL.Path == "/headers" {
			fmt.Fprint(w, r.Header)
		}
		echo(w, r)
	})
	s.From.File = filepath.Join(t.TempDir(), "login")
	testenv.WriteFile(t, s.From.File, content)
	vault, err := secret.Open(t.Context(), []plan.Secret{s}, map[string]plan.SecretSource{s.Name: s.From}, "", "")
	testenv.Check(t, err)
	r := newRig(t, server, rules...)
	r.Vault = vault
	_, r.token, _ = strings.Cut(vault.Env()[0], "=")
	return r
}

func cloudRule(field string, host egress.Pattern, requests ...egress.Request) egress.Rule {
	r := rule(host, requests...)
	r.Preset = egress.CloudPreset + field
	return r
}

func awsRig(t *testing.T, rules ...egress.Rule) *rig {
	s := plan.Secret{
		Name: "AWS", Cloud: plan.AWS, Broker: []egress.Pattern{"*.aws.test"},
		Services: []string{"s3", "redshift", "execute-api"}, Regions: []string{"eu-west-1"},
	}
	return loginRig(t, s, awsKeys, rules...)
}

func signedFor(service, region string) string {
	return fmt.Sprintf("Authorization: AWS4-HMAC-SHA256 Credential=%s/20260101/%s/%s/aws4_request, SignedHeaders=host, Signature=0",
		secret.DummyAWSKey, region, service)
}

func (r *rig) post(host, path, body string, headers ...string) answer {
	head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n%s\r\n\r\n", path, host, len(body), strings.Join(headers, "\r\n"))
	return r.secure(strings.ToLower(host)).ask(head + body)
}

func TestAWSIsSignedOnlyForWhatIsNamedAndReturnsNoCredential(t *testing.T) {
	r := awsRig(t, cloudRule("aws", "*.aws.test"))
	s3 := signedFor("s3", "eu-west-1")
	redshift := signedFor("redshift", "eu-west-1")
	r.send("b.aws.test", "GET /key", s3).is(http.StatusOK, "[GET /key]")
	r.post("b.aws.test", "/?delete", "<Delete/>", s3).is(http.StatusOK, "")
	r.send("b.aws.test", "GET /key", signedFor("s3", "us-east-1")).is(http.StatusForbidden, "does not grant s3 in us-east-1")
	r.send("b.aws.test", "GET /key", signedFor("ec2", "eu-west-1")).is(http.StatusForbidden, "does not grant ec2")
	r.send("b.aws.test", "GET /key").is(http.StatusForbidden, "only requests with the login")
	r.send("b.aws.test", "GET /key?AWSAccessKeyId=OTHER", s3).is(http.StatusForbidden, "no presigned URL")

	const refused = "could return credentials"
	r.send("b.aws.test", "GET /?session", s3).is(http.StatusForbidden, refused)
	r.post("S3-CONTROL.aws.test", "/v20180820/accessgrantsinstance/dataaccess", "", s3).is(http.StatusForbidden, refused)
	r.post("b.aws.test", "/", "Action=AssumeRole", s3).is(http.StatusForbidden, refused)
	const form = "a=b&Action=GetClusterCredentials"
	r.post("r.aws.test", "/", form, redshift, "Content-Type: application/x-www-form-urlencoded; x=json").is(http.StatusForbidden, refused)
	r.post("r.aws.test", "/", form, redshift, "Content-Type: application/json", "Connection: content-type").is(http.StatusForbidden, refused)
	r.post("r.aws.test", "/", `"`+form+`"`, redshift, "Content-Type: application/x-amz-json-1.1").is(http.StatusOK, "")
}

func TestNoReplyRepeatsTheKeysOfAWS(t *testing.T) {
	r := awsRig(t, cloudRule("aws", "*.aws.test"))
	for request, service := range map[string]string{"GET /error": "s3", "GET /headers": "execute-api"} {
		body := r.send("b.aws.test", request, signedFor(service, "eu-west-1")).body
		if !strings.Contains(body, "X-Amz-Security-Token") || strings.Contains(strings.ToLower(body), "real") {
			t.Errorf("%s of %s gives %s", request, service, body)
		}
	}
}

func TestGooglesHostsNeedItsLogin(t *testing.T) {
	s := plan.Secret{Name: "GOOGLE_CLOUD", Cloud: plan.Google, Broker: []egress.Pattern{"g.test"}}
	r := loginRig(t, s, value, cloudRule("gcloud", "g.test"))
	login := "Authorization: Bearer " + r.token
	r.send("g.test", "PUT /o", login).is(http.StatusOK, "")
	for _, headers := range [][]string{
		{}, {"Authorization: Bearer"}, {"Authorization: Bearer other"}, {signedFor("s3", "auto")}, {login, "Connection: Authorization"},
	} {
		r.send("g.test", "PUT /o", headers...).is(http.StatusForbidden, "only requests with the login")
	}
	r.send("g.test", "PUT /o?X-Goog-Credential=other", login).is(http.StatusForbidden, "no presigned URL")
}

func TestAWiderRuleDoesNotWidenALogin(t *testing.T) {
	const refused = "its login is not granted for"
	check := func(r *rig, host, login, granted string) {
		t.Helper()
		r.send(host, "GET "+granted, login).is(http.StatusOK, granted)
		r.send(host, "DELETE "+granted).is(http.StatusOK, granted)
		r.send(host, "DELETE "+granted, login).is(http.StatusForbidden, refused)
		r.send(host, "GET /other", login).is(http.StatusForbidden, refused)
		r.send(host, "GET "+granted+"/../../other", login).is(http.StatusForbidden, refused)
		r.send(host, "GET "+granted, login, "X-HTTP-Method-Override: DELETE").is(http.StatusForbidden, refused)
	}
	check(awsRig(t, rule("*"), cloudRule("aws", "b.aws.test", "GET /o/**")), "b.aws.test", signedFor("s3", "eu-west-1"), "/o/a")

	model := rule("g.test", "GET /o/**")
	model.Preset = egress.AgentPreset + "claude"
	google := plan.Secret{Name: "GOOGLE_CLOUD", Cloud: plan.Google, Broker: []egress.Pattern{"g.test"}}
	for _, granting := range []egress.Rule{cloudRule("gcloud", "g.test", "GET /o/**"), model} {
		r := loginRig(t, google, value, rule("*"), granting)
		check(r, "g.test", "Authorization: Bearer "+r.token, "/o/a")
	}

	session := fmt.Sprintf(`{"version": 1, "accessToken": %q, "expires": %q}`, value, time.Now().Add(time.Hour).Format(time.RFC3339))
	chatGPT := plan.Secret{Name: plan.ChatGPTLogin, Broker: []egress.Pattern{"c.test"}, From: plan.SecretSource{ChatGPT: true}}
	r := loginRig(t, chatGPT, session, rule("c.test"))
	check(r, "c.test", "Authorization: Bearer "+r.token, "/backend-api/codex/models")
}
