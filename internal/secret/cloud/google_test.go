package cloud

import (
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
)

func TestNoNameOfAnIssuerGetsGooglesToken(t *testing.T) {
	for hosts, allowed := range map[egress.Pattern]bool{
		"storage.googleapis.com": true, "*.storage.googleapis.com": true, "my-iam.storage.googleapis.com": true,
		"us-east5-aiplatform.googleapis.com": true, "storage.us-east1.rep.googleapis.com": true, "*.pkg.dev": true,
		"example.org": false, "*.googleapis.com": false, "sts.mtls.googleapis.com": false, "content-iamcredentials.googleapis.com": false,
		"sts.us-east1.rep.googleapis.com": false, "*.rep.googleapis.com": false, "*.us-east1.rep.googleapis.com": false,
	} {
		if err := CheckGoogleHost(hosts); (err == nil) != allowed {
			t.Errorf("%s gives %v", hosts, err)
		}
	}
}
