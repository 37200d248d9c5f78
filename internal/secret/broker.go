package secret

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
)

func (e *entry) goesTo(host egress.Host) bool {
	return slices.ContainsFunc(e.Broker, func(p egress.Pattern) bool { return p.Matches(host) })
}

// Brokers reports whether some secret is brokered to host.
func (v *Vault) Brokers(host egress.Host) bool {
	return slices.ContainsFunc(v.entries, func(e *entry) bool { return e.goesTo(host) })
}

// NeedlesOf returns the needles of the secrets that are brokered to host. No other secret may be
// masked in its replies: a host that repeats the sandbox's text would then confirm guesses at that secret.
// The keys of AWS are not sent, and have [Signer.Needles].
func (v *Vault) NeedlesOf(host egress.Host) Needles {
	return v.needlesWhere(func(e *entry) bool { return e.goesTo(host) && e.Cloud != plan.AWS })
}

// PlaceholdersOf returns, by name, the placeholders of the secrets that are brokered to host.
// They come without their prefixes, so that each reads the same in a URL, a form and JSON.
func (v *Vault) PlaceholdersOf(host egress.Host) map[string][]byte {
	placeholders := map[string][]byte{}
	for _, e := range v.entries {
		if e.goesTo(host) && e.Cloud != plan.AWS {
			placeholders[e.Name] = []byte(strings.TrimPrefix(e.placeholder, e.Prefix))
		}
	}
	return placeholders
}

// Issued reports whether text is what the sandbox was given for one of the secrets: a placeholder, or a value
// that is handed over. It never looks at a brokered value, so the answer confirms no guess.
func (v *Vault) Issued(text string) bool {
	return slices.ContainsFunc(v.entries, func(e *entry) bool {
		if e.Broker != nil {
			return text == e.placeholder && e.Cloud != plan.AWS
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		return slices.ContainsFunc(e.needles, func(n needle) bool { return n.text() == text })
	})
}

// RequireTLS has a secret sent over verified TLS only, even to loopback. It must be called before [Vault.Inject] is.
func (v *Vault) RequireTLS(name string) {
	for _, e := range v.entries {
		if e.Name == name {
			e.tlsOnly = true
		}
	}
}

// A Transport says who could read a request on its way.
type Transport int

// The transports.
const (
	PlainText     Transport = iota // anyone on the network
	PlainLoopback                  // whichever program of this machine has the port
	VerifiedTLS                    // only a server with a certificate for the host
)

// A TransportError says that a request holds the placeholder of a secret which may not travel as the request would.
type TransportError struct{ reason string }

func (e *TransportError) Error() string { return e.reason }

func (e *entry) checkTransport(t Transport) error {
	switch {
	case t == VerifiedTLS:
		return nil
	case e.tlsOnly:
		const reason = "the secret %s is a login or is bound to its hosts by a policy, so it is sent only over verified TLS"
		return &TransportError{fmt.Sprintf(reason, e.Name)}
	case t != PlainLoopback:
		return &TransportError{fmt.Sprintf("the secret %s is not sent over plain HTTP", e.Name)}
	}
	return nil
}

// descriptiveHeaders are standard headers that carry no credential, and that servers commonly log or repeat.
// A placeholder stays as it is there.
var descriptiveHeaders = []string{
	"Accept", "Accept-Charset", "Accept-Language", "Access-Control-Request-Headers", "Access-Control-Request-Method",
	"Content-Disposition", "Content-Type", "Origin", "Range", "Referer", "Traceparent", "Tracestate", "User-Agent", "Via",
	"X-Correlation-Id", "X-Forwarded-For", "X-Forwarded-Host", "X-Request-Id",
}

// Inject swaps the placeholders of host's own secrets in a request's headers, and returns the names of those that it used.
// If one of them may not go by t, the error is a [*TransportError].
func (v *Vault) Inject(ctx context.Context, host egress.Host, header http.Header, t Transport) ([]string, error) {
	var used []string
	for _, e := range v.entries {
		if !e.goesTo(host) || e.Cloud == plan.AWS {
			continue
		}
		for name, values := range header {
			for i, text := range values {
				plain, encode := decodeBasic(text)
				if slices.Contains(descriptiveHeaders, name) || !strings.Contains(plain, e.placeholder) {
					continue
				}
				if err := e.checkTransport(t); err != nil {
					return nil, err
				}
				value, err := v.current(ctx, e)
				if err != nil {
					return nil, err
				}
				values[i] = encode(strings.ReplaceAll(plain, e.placeholder, value()))
				used = append(used, e.Name)
			}
		}
		if slices.Contains(used, e.Name) {
			e.nameAccount(header)
		}
	}
	return slices.Compact(used), nil
}

// CarriedBy returns the secrets of a host whose placeholders are in a header. It finds all that [Vault.Inject] would swap.
func (v *Vault) CarriedBy(host egress.Host, header http.Header) (carried []plan.Secret) {
	for _, e := range v.entries {
		holds := func(value string) bool {
			text, _ := decodeBasic(value)
			return strings.Contains(text, strings.TrimPrefix(e.placeholder, e.Prefix))
		}
		for _, values := range header {
			if e.goesTo(host) && slices.ContainsFunc(values, holds) {
				carried = append(carried, e.Secret)
				break
			}
		}
	}
	return carried
}

// nameAccount adds the header that goes with a token of ChatGPT.
func (e *entry) nameAccount(header http.Header) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.account != "" {
		header.Set("Chatgpt-Account-Id", e.account)
	}
}

// decodeBasic returns the credentials in a Basic header, or any other header as it is, and how to turn them back.
func decodeBasic(text string) (string, func(string) string) {
	scheme, encoded, _ := strings.Cut(text, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return text, func(s string) string { return s }
	}
	return string(decoded), func(s string) string { return scheme + " " + base64.StdEncoding.EncodeToString([]byte(s)) }
}
