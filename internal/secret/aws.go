package secret

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// The keys with which a sandbox signs. They prove nothing, and only tell the proxy to sign again.
const (
	DummyAWSKey    = "AKIAAGENTSPECSANDBOX"
	dummyAWSSecret = "agentspec-placeholder-and-not-a-real-key"
)

// undatedSession is how long temporary keys are taken to last if their source does not say.
const undatedSession = 10 * time.Minute

// awsKeys is the value of a secret for AWS, in the JSON of a credential_process.
type awsKeys struct {
	AccessKeyID     string `json:"AccessKeyId"`
	SecretAccessKey string
	SessionToken    string    `json:",omitempty"`
	Expiration      time.Time `json:",omitzero"`
}

// readAWS returns the keys of a profile, or with none those that the AWS CLI would use. It never asks a metadata service.
func readAWS(ctx context.Context, profile string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	const hint = "log in on the host, as with  aws sso login  or  aws configure"
	settings, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(profile), config.WithDefaultRegion("us-east-1"),
		config.WithEC2IMDSClientEnableState(imds.ClientDisabled), config.WithLogger(logging.Nop{}))
	if err != nil {
		return "", advice.Wrap(err, "name a profile of ~/.aws/config")
	}
	if aws.IsCredentialsProvider(settings.Credentials, (*ec2rolecreds.Provider)(nil)) {
		return "", advice.Errorf(hint, "it has no keys")
	}
	found, err := settings.Credentials.Retrieve(ctx)
	if errors.As(err, new(*processcreds.ProviderError)) { // That error quotes what the program printed.
		return "", advice.Errorf("run that command yourself to see why it fails", "its credential_process gave no keys")
	}
	if err != nil {
		return "", advice.Wrap(err, hint)
	}
	keys := awsKeys{AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken}
	if found.CanExpire {
		keys.Expiration = found.Expires
	}
	data, err := json.Marshal(keys)
	return string(data), err
}

// parseAWS reads a secret's value, and returns when it expires. That is zero if it never does.
func parseAWS(value string) (awsKeys, time.Time, error) {
	var keys awsKeys
	if json.Unmarshal([]byte(value), &keys) != nil || keys.AccessKeyID == "" || keys.SecretAccessKey == "" {
		return awsKeys{}, time.Time{}, advice.Errorf("have it give what  aws configure export-credentials  prints", "it holds no keys of AWS")
	}
	if keys.SessionToken != "" && keys.Expiration.IsZero() {
		return keys, time.Now().Add(undatedSession), nil
	}
	return keys, keys.Expiration, nil
}

// An AWSScope is what a request is signed for.
type AWSScope struct{ Service, Region string }

// A Signer signs requests with the keys of one secret.
type Signer struct {
	vault *Vault
	entry *entry
	scope AWSScope
}

// SignsFor reports whether requests to a host are signed for any scope.
func (v *Vault) SignsFor(host egress.Host) bool {
	return slices.ContainsFunc(v.entries, func(e *entry) bool { return e.Cloud == plan.AWS && e.goesTo(host) })
}

// Signer returns the one for a host and a scope, if a secret is granted for both.
func (v *Vault) Signer(host egress.Host, scope AWSScope) (Signer, bool) {
	for _, e := range v.entries {
		if e.Cloud == plan.AWS && e.goesTo(host) && slices.Contains(e.Services, scope.Service) && slices.Contains(e.Regions, scope.Region) {
			return Signer{v, e, scope}, true
		}
	}
	return Signer{}, false
}

// Name returns that of the signer's secret.
func (s Signer) Name() string { return s.entry.Name }

// Needles returns what gives the signer's keys away. AWS repeats some of them when it refuses a signature.
func (s Signer) Needles() Needles {
	return s.vault.needlesWhere(func(e *entry) bool { return e == s.entry })
}

// Sign signs a request and all of its headers, and puts its query in the form that was signed.
// If the secret may not go by t, the error is a [*TransportError].
func (s Signer) Sign(ctx context.Context, r *http.Request, payloadHash string, t Transport) error {
	if err := s.entry.checkTransport(t); err != nil {
		return err
	}
	value, err := s.vault.current(ctx, s.entry)
	if err != nil {
		return err
	}
	keys, _, err := parseAWS(value())
	if err != nil {
		return err
	}
	credentials := aws.Credentials{AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = s.scope.Service == "s3" })
	if err := signer.SignHTTP(ctx, credentials, r, payloadHash, s.scope.Service, s.scope.Region, time.Now()); err != nil {
		return fmt.Errorf("cannot sign the request: %w", err)
	}
	return nil
}
