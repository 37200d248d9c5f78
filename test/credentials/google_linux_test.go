package credentials

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// Google's token endpoint and its storage are stand-ins. The SDK is the real one.
func TestGooglesSDKFindsThePlaceholder(t *testing.T) {
	onRuntimes(t, func(t *testing.T, p *testenv.Project) {
		var minted atomic.Int32
		tokens := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.FormValue("refresh_token") != "refresh-"+marker {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, `{"error": "invalid_grant", "error_description": %q}`, r.FormValue("refresh_token"))
				return
			}
			fmt.Fprintf(w, `{"access_token": "ya29.%s.%d", "token_type": "Bearer", "expires_in": 2}`, marker, minted.Add(1))
		})
		storage := serve(t, func(w http.ResponseWriter, r *http.Request) {
			newest := fmt.Sprintf("Bearer ya29.%s.%d", marker, minted.Load())
			fmt.Fprint(w, r.Header.Get("Authorization") == newest && minted.Load() > 1, " ", r.Header.Get("Authorization"))
		})
		logIn := func(refreshToken string) {
			testenv.WriteFile(t, p.Home+"/.config/gcloud/application_default_credentials.json", fmt.Sprintf(
				`{"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": %q, "token_uri": "http://127.0.0.1:%d"}`, refreshToken, tokens))
		}
		p.Spec(fmt.Sprintf(`gcloud: {project: "acme-dev", hosts: "storage.googleapis.com": address: %q}`, storage))
		p.Run("true").Exits(125).Says("gcloud auth application-default login")
		logIn("revoked-" + marker)
		p.Run("true").Exits(125).Says("invalid_grant").Omits(marker)
		logIn("refresh-" + marker)
		p.Write("program.py", `import google.auth, requests, time
from google.auth.transport.requests import AuthorizedSession
credentials, project = google.auth.default()
time.sleep(1.1)
url = "https://storage.googleapis.com/storage/v1/b"
print(project, AuthorizedSession(credentials).get(url).text)
print(requests.get(url, headers={"Authorization": "Bearer a-strangers"}).status_code, requests.put(url, data="x").status_code)
print(requests.get("https://oauth2.googleapis.com/tokeninfo").status_code)
`)
		run(p, "/usr/bin/python3 -W ignore program.py").Prints("acme-dev true Bearer " + strings.Repeat("*", len("ya29..2"+marker)) + "\n403 403\n403\n")
	})
}
