package proxy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/secret/cloud"
	"github.com/agentspec/agentspec/runner/audit"
)

// A sandbox signs its requests to AWS with dummy keys. The proxy holds the scope of that signature to the spec, and signs again.

// maxSignedBody bounds a body that is hashed or searched before it is sent. S3's objects are neither.
const maxSignedBody = 32 << 20

const payloadHeader = "X-Amz-Content-Sha256"

// A signature is what the sandbox's own says of a request.
type signature struct {
	scope   secret.AWSScope
	headers []string
}

// A signing is a request that has been judged, and is to be signed.
type signing struct {
	signature
	signer  secret.Signer
	payload string // the hash of the body, or the word that stands for it
}

var dummySignature = regexp.MustCompile(
	`^AWS4-HMAC-SHA256 Credential=` + secret.DummyAWSKey + `/\d+/([a-z0-9-]+)/([a-z0-9-]+)/aws4_request, ?SignedHeaders=([a-z0-9;_.-]+), ?Signature=[0-9a-f]+$`)

// parseSignature reads an Authorization header that was made with the dummy keys.
func parseSignature(authorization string) (signature, bool) {
	m := dummySignature.FindStringSubmatch(authorization)
	if m == nil {
		return signature{}, false
	}
	return signature{secret.AWSScope{Region: m[1], Service: m[2]}, strings.Split(m[3], ";")}, true
}

// judgeSigning decides whether a request that has the dummy signature gets a real one. path is the one that will be sent.
func (x *exchange) judgeSigning(r *http.Request, path string) *refusal {
	dummy, isDummy := parseSignature(r.Header.Get("Authorization"))
	if !isDummy {
		return nil
	}
	refuse := func(format, detail string) *refusal {
		return &refusal{rule: x.rules[0].Name(), reason: fmt.Sprintf(format, text.Clip(detail, 200)), specific: true}
	}
	signer, granted := x.p.Vault.Signer(x.host, dummy.scope)
	if !granted {
		return refuse("aws does not grant %s at this host", dummy.scope.Service+" in "+dummy.scope.Region)
	}
	payload := r.Header.Get(payloadHeader)
	if strings.HasPrefix(payload, "STREAMING-AWS4-") {
		return refuse("%s signs each chunk, which the proxy cannot do again; turn off the client's chunked encoding", payload)
	}
	var body []byte
	if payload == "" || dummy.scope.Service != "s3" {
		var err error
		if body, err = x.holdBody(r, maxSignedBody); err != nil {
			return refuse("%s, which is the most that is signed for any service but S3", err.Error())
		}
	}
	if payload == "" {
		sum := sha256.Sum256(body)
		payload = hex.EncodeToString(sum[:])
	}
	if action := credentialAction(dummy.scope.Service, r, path, body); action != "" {
		return refuse("%s could return credentials, and the sandbox gets none", action)
	}
	x.signing = &signing{dummy, signer, payload}
	return nil
}

// credentialAction names what a request does, if that could return credentials.
func credentialAction(service string, r *http.Request, path string, body []byte) string {
	if service == "s3" { // Its paths are the names of objects.
		_, opensSession := r.URL.Query()["session"]
		isControl := strings.Contains(strings.ToLower(r.Host), "s3-control")
		if opensSession || isControl && strings.Contains(strings.ToLower(unescaped(path)), "/dataaccess") {
			return "a session or an access grant of S3"
		}
		// Another server that speaks S3 may serve STS at its root, whichever service the signature names.
		isForm := r.Method == http.MethodPost && path == "/" && !r.URL.Query().Has("delete")
		if isForm || len(actionsIn(r.URL.RawQuery)) > 0 {
			return "an action of another service"
		}
		return ""
	}
	if r.Header["Content-Encoding"] != nil && service != "monitoring" { // Only CloudWatch's clients compress.
		return "a compressed request"
	}
	actions := actionsIn(r.URL.RawQuery)
	if !isJSON(r.Header) || cloud.ListsItsSafeActions(service) {
		actions = append(actions, actionsIn(string(body))...)
	}
	for _, target := range r.Header["X-Amz-Target"] {
		actions = append(actions, target[strings.LastIndex(target, ".")+1:])
	}
	if service != "execute-api" && service != "es" && service != "lambda" { // The paths of those are their users' own words.
		actions = append(actions, strings.FieldsFunc(unescaped(path), func(c rune) bool { return c == '/' })...)
	}
	if len(actions) == 0 && cloud.ListsItsSafeActions(service) {
		return "a request that names no action"
	}
	if i := slices.IndexFunc(actions, func(action string) bool { return cloud.ReturnsCredentials(service, action) }); i >= 0 {
		return service + ":" + actions[i]
	}
	return ""
}

// isJSON reports whether no server could take a request's body for a form.
func isJSON(h http.Header) bool {
	return len(h["Content-Type"]) == 1 && jsonType.MatchString(h.Get("Content-Type"))
}

var jsonType = regexp.MustCompile(`(?i)^application/(json|x-amz-json-1\.[01]|x-ndjson|[a-z.-]+\+json)(; ?charset=[\w-]+)?$`)

// repeatsKeys reports whether a reply may hold the headers of its request. AWS's errors do, and so may what its users' own code answers.
func (s *signing) repeatsKeys(status int) bool {
	return status >= http.StatusMultipleChoices || s.scope.Service == "execute-api" || s.scope.Service == "lambda"
}

// actionsIn returns each action that a server could find in a query or a form.
func actionsIn(form string) (actions []string) {
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		if name := squeezed(unescaped(name)); name == "action" || name == "operation" {
			actions = append(actions, unescaped(value))
		}
	}
	return actions
}

// sign replaces the dummy signature of a request that is about to be sent. It covers the headers that the sandbox's did.
func (x *exchange) sign(out *http.Request, d destination) error {
	if x.signing.scope.Service != "s3" { // There the header says how an object is wanted, and no error is compressed.
		refuseCompression(out.Header)
	}
	for _, name := range []string{"Authorization", "X-Amz-Date", "X-Amz-Security-Token"} {
		out.Header.Del(name)
	}
	signed := &http.Request{Method: out.Method, Host: out.Host, URL: new(url.URL), Header: http.Header{}}
	*signed.URL = *out.URL
	for name, values := range out.Header {
		if slices.Contains(x.signing.headers, strings.ToLower(name)) && name != "Content-Length" {
			signed.Header[name] = values
		}
	}
	if err := x.signing.signer.Sign(x.p.ctx, signed, x.signing.payload, d.transport()); err != nil {
		return d.refuseTransport(err)
	}
	maps.Copy(out.Header, signed.Header)
	out.Host = signed.Host
	out.URL.RawQuery = signed.URL.RawQuery
	x.note(func(e *audit.Entry) { e.Secrets = append(e.Secrets, x.signing.signer.Name()) })
	return nil
}
