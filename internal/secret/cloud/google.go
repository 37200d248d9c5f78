package cloud

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// GoogleTokenHost is where Google's SDKs exchange a refresh token.
const GoogleTokenHost egress.Host = "oauth2.googleapis.com"

var (
	googleAPIs = []egress.Pattern{"*.googleapis.com", "*.pkg.dev", "*.gcr.io", "gcr.io"}

	// googleIssuers mint tokens or keys for whoever has a token.
	googleIssuers = []string{"oauth2", "sts", "iam", "iamcredentials", "apikeys", "identitytoolkit", "securetoken", "www"}
)

// CheckGoogleHost returns an error unless a token for all of the user's Google Cloud may go to the hosts of a pattern.
func CheckGoogleHost(hosts egress.Pattern) error {
	if !slices.ContainsFunc(googleAPIs, func(api egress.Pattern) bool { return api.Covers(hosts) }) {
		return fmt.Errorf("%s is not an API of Google Cloud, so it cannot have your token", hosts)
	}
	for _, name := range googleIssuers {
		for _, domain := range []string{".googleapis.com", ".mtls.googleapis.com"} {
			if issuer := egress.Host(name + domain); hosts.Matches(issuer) {
				return fmt.Errorf("%s would hand real credentials to the sandbox", issuer)
			}
		}
	}
	if mayIssue(hosts) {
		return fmt.Errorf("%s could hand real credentials to the sandbox", hosts)
	}
	return nil
}

// mayIssue reports whether a pattern has another name of an issuer, such as sts.REGION.rep.googleapis.com or content-sts.googleapis.com.
func mayIssue(hosts egress.Pattern) bool {
	name, isAPI := strings.CutSuffix(string(hosts), ".googleapis.com")
	if !isAPI || strings.HasSuffix(name, ".storage") { // What comes before that is a bucket.
		return false
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '.' || r == '-' })
	return slices.ContainsFunc(words, func(word string) bool { return word == "*" || slices.Contains(googleIssuers, word) })
}
