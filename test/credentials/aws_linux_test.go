package credentials

import (
	"crypto/sha1"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

const (
	awsKeyID  = "AKIA" + marker
	awsSecret = "secret/" + marker
)

// withS3 starts MinIO, which verifies each signature, behind a server that ends TLS. It returns the lines of a spec that lead there.
func withS3(t *testing.T, p *testenv.Project) string {
	port := testenv.FreePort(t)
	cmd := p.Command(testenv.Client(t, testenv.MinIO), "server", "--quiet", "--address", fmt.Sprint("127.0.0.1:", port), p.Root+"/s3")
	cmd.Env = []string{
		"HOME=" + p.Root, "MINIO_ROOT_USER=" + awsKeyID, "MINIO_ROOT_PASSWORD=" + awsSecret,
		"MINIO_SITE_REGION=eu-west-1", "MINIO_DOMAIN=s3.eu-west-1.amazonaws.com", "MINIO_BROWSER=off", "MINIO_UPDATE=off",
	}
	server := p.Start(cmd)
	t.Cleanup(func() {
		_ = server.Process.Kill()
		server.Wait()
	})
	plain := &url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)}
	if !testenv.Eventually(func() bool {
		reply, err := http.Get(plain.String() + "/minio/health/cluster")
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	}) {
		t.Fatal("MinIO did not start:", server.Errs.String())
	}
	address := serve(t, httputil.NewSingleHostReverseProxy(plain).ServeHTTP)
	return locate(address, "s3.eu-west-1.amazonaws.com", "*.s3.eu-west-1.amazonaws.com") +
		fmt.Sprintf("mounts: \"/opt/boto\": source: %q\nenv: PYTHONPATH: \"/opt/boto\"\n", testenv.Client(t, testenv.Boto3))
}

const grantS3 = `aws: {profile: "dev", services: ["s3"], regions: ["eu-west-1"]}`

func withProfile(p *testenv.Project) {
	testenv.WriteFile(p.T, p.Home+"/.aws/credentials", "[dev]\naws_access_key_id = "+awsKeyID+"\naws_secret_access_key = "+awsSecret+"\n")
}

// python runs a program with boto3, which has a client s3 and a function that prints why a call fails.
func python(p *testenv.Project, program string) string {
	p.Write("program.py", `import boto3, botocore, io, sys
from botocore.config import Config
s3 = boto3.client("s3")
def refused(call):
    try:
        call()
        print("allowed")
    except botocore.exceptions.ClientError as e:
        print(e.response["ResponseMetadata"]["HTTPStatusCode"])
        print(e, file=sys.stderr)
`+program)
	return "/usr/bin/python3 -B program.py"
}

func TestS3AcceptsTheProxysSignature(t *testing.T) {
	onRuntimes(t, func(t *testing.T, p *testenv.Project) {
		withProfile(p)
		p.Spec(withS3(t, p) + grantS3)
		run(p, python(p, `
s3.create_bucket(Bucket="acme")
key = "a dir/ü+%41/credentials (1).txt"
s3.put_object(Bucket="acme", Key=key, Body=b"0123456789", Metadata={"by": "the  agent"})
print(s3.get_object(Bucket="acme", Key=key, Range="bytes=2-4")["Body"].read().decode())
print(s3.list_objects_v2(Bucket="acme", Prefix="a dir/")["KeyCount"])
s3.upload_fileobj(io.BytesIO(bytes(20 << 20)), "acme", "parts")
print(len(s3.get_object(Bucket="acme", Key="parts")["Body"].read()))
there = dict(endpoint_url="https://s3.eu-west-1.amazonaws.com")
refused(lambda: boto3.client("s3", region_name="us-east-1", **there).list_buckets())
refused(lambda: boto3.client("sts", **there).get_caller_identity())
refused(lambda: boto3.client("s3", aws_access_key_id="AKIASTRANGER", aws_secret_access_key="x").list_buckets())
refused(lambda: boto3.client("s3", config=Config(signature_version=botocore.UNSIGNED)).put_object(Bucket="acme", Key="x", Body=b"x"))
refused(lambda: s3.create_session(Bucket="acme"))
`)).Prints("234\n1\n20971520\n403\n403\n403\n403\n403\n")
		p.Agentspec("log", "--denied").Says("aws does not grant s3 in us-east-1").Says("aws does not grant sts in eu-west-1").
			Says("allows only requests with the login that the sandbox was given").Says("could return credentials")
	})
}

func TestTheAWSCommandLine(t *testing.T) {
	testenv.OnceOnly(t)
	testenv.LongOnly(t)
	t.Parallel()
	testenv.Require(t, "/usr/bin/aws") // One in the user's home directory would not be in the sandbox.
	p := newProject(t, "runc")
	withProfile(p)
	p.Spec(withS3(t, p) + grantS3)
	run(p, `unset PYTHONPATH # The CLI has libraries of its own.
		aws s3 mb s3://acme >&2; head -c 20000000 /dev/urandom >/tmp/parts
		aws s3 cp --quiet /tmp/parts s3://acme/a; aws s3 cp --quiet s3://acme/a s3://acme/b; aws s3 cp s3://acme/b - | cmp - /tmp/parts
		aws s3 rm s3://acme/a`).Prints("delete: s3://acme/a\n")
}

func TestAccessSaysThatACloudsRulesNeedItsLogin(t *testing.T) {
	t.Parallel()
	p := newProject(t, "runc")
	p.Spec(grantS3)
	p.Agentspec("build", "--target", "runc").OK()
	page := p.Read(".agentspec/runc/access.md")
	for _, want := range []string{"**anything**, with that cloud's login only", "login: `AWS profile"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in:\n%s", want, page)
		}
	}
}

var peakMemory = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

func TestALargeUploadTakesLittleMemory(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	size := 256 << 20
	if testenv.Long() {
		size = 1 << 30
	}
	p := newProject(t, "runc")
	withProfile(p)
	p.Spec(withS3(t, p) + grantS3)
	cmd := p.RunCommand(fmt.Sprintf("truncate -s %d /tmp/large; ", size) + python(p, `
s3.create_bucket(Bucket="acme")
s3.put_object(Bucket="acme", Key="large", Body=open("/tmp/large", "rb"))
print(s3.head_object(Bucket="acme", Key="large")["ContentLength"], "sent")
`) + "; cat")
	input, err := cmd.StdinPipe()
	testenv.Check(t, err)
	process := p.Start(cmd)
	process.Await("sent")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid))
	testenv.Check(t, err)
	input.Close()
	process.Wait().OK().Prints(fmt.Sprint(size, " sent\n"))
	peak, _ := strconv.Atoi(string(peakMemory.FindSubmatch(status)[1]))
	t.Logf("the runner's peak was %d MiB for %d MiB", peak>>10, size>>20)
	if peak>>10 > 128 && !testenv.Race {
		t.Error("that is too much")
	}
}

// The portal is a stand-in. Its keys last two seconds, and the first that it gives are wrong.
func TestKeysFromSingleSignOnAreRenewed(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	p := newProject(t, "runc")
	var issued atomic.Int32
	portal := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		secret := awsSecret
		if issued.Add(1) == 1 || r.Header.Get("X-Amz-Sso_bearer_token") != "sso-"+marker {
			secret = "wrong-" + marker
		}
		fmt.Fprintf(w, `{"roleCredentials": {"accessKeyId": %q, "secretAccessKey": %q, "expiration": %d}}`, awsKeyID, secret, time.Now().UnixMilli()+2000)
	})
	p.Env = append(p.Env, fmt.Sprint("AWS_ENDPOINT_URL_SSO=http://127.0.0.1:", portal))
	testenv.WriteFile(t, p.Home+"/.aws/config", "[profile dev]\nsso_session = acme\nsso_account_id = 1\nsso_role_name = dev\n"+
		"[sso-session acme]\nsso_region = eu-west-1\nsso_start_url = https://sso.acme.test\n")
	p.Spec(withS3(t, p) + grantS3)
	p.Run("true").Exits(125).Says("aws sso login")
	testenv.WriteFile(t, fmt.Sprintf("%s/.aws/sso/cache/%x.json", p.Home, sha1.Sum([]byte("acme"))),
		fmt.Sprintf(`{"accessToken": "sso-%s", "expiresAt": %q}`, marker, time.Now().Add(time.Hour).UTC().Format(time.RFC3339)))
	run(p, "sleep 1.1; "+python(p, `print(s3.list_buckets()["Buckets"])`)).Prints("[]\n")
}

// The services are a stand-in, which repeats the request's headers in an error as AWS does.
func TestCallsThatReturnCredentialsAreRefused(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	p := newProject(t, "runc")
	p.Env = append(p.Env, "AWS_ACCESS_KEY_ID="+awsKeyID, "AWS_SECRET_ACCESS_KEY="+awsSecret, "AWS_SESSION_TOKEN=session-"+marker)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if !strings.Contains(r.Header.Get("Authorization"), awsKeyID) || r.Header.Get("X-Amz-Security-Token") != "session-"+marker {
			t.Errorf("the request has %v", r.Header)
		}
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintf(w, "<ErrorResponse><Error><Message>%v</Message></Error></ErrorResponse>", r.Header)
	})
	p.Spec(fmt.Sprintf(`mounts: "/opt/boto": source: %q
		env: PYTHONPATH: "/opt/boto"
		aws: {services: ["sts", "iam", "ecr", "codeartifact", "redshift"], regions: ["us-east-1"]}
		`, testenv.Client(t, testenv.Boto3)) + locate(address, "sts.amazonaws.com", "sts.us-east-1.amazonaws.com", "iam.amazonaws.com",
		"api.ecr.us-east-1.amazonaws.com", "codeartifact.us-east-1.amazonaws.com", "redshift.us-east-1.amazonaws.com"))
	run(p, python(p, `
import logging
logging.basicConfig(filename="/tmp/wire", level=logging.DEBUG)
sts, iam, ecr = (boto3.client(name) for name in ("sts", "iam", "ecr"))
for call in sts.get_caller_identity, iam.list_roles, ecr.describe_repositories:
    refused(call)
refused(sts.get_session_token)
refused(lambda: sts.assume_role(RoleArn="arn:aws:iam::123456789012:role/admin", RoleSessionName="me"))
refused(iam.create_access_key)
refused(ecr.get_authorization_token)
refused(lambda: boto3.client("codeartifact").get_authorization_token(domain="acme"))
refused(lambda: boto3.client("redshift").get_cluster_credentials(DbUser="me", ClusterIdentifier="c"))
`)).Prints("418\n418\n418\n" + strings.Repeat("403\n", 6)).
		Says("AssumeRole operation: agentspec: ").Says("GetAuthorizationToken operation: agentspec: ")
}
