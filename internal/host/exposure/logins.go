package exposure

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	gitHint    = `remove the mount, and have git use them from the host:  git: "github.com/acme/*": {}`
	brokerHint = "remove the mount, and broker the one token that is needed; docs/secrets.md says how"
	agentHint  = "remove the mount, and put  copyAgentSettings: true  in your config.cue, which leaves logins out"
)

var (
	awsLogin    = Refusal{"your AWS keys", `remove the mount, and have the proxy sign:  aws: {services: ["s3"], regions: ["eu-west-1"]}`}
	privateKeys = Refusal{"private keys", gitHint + "  or mount only the files that are needed"}
)

// logins has the usual places of logins, below the home.
var logins = []struct {
	path string
	Refusal
}{
	{".git-credentials", Refusal{"your git tokens", gitHint}},
	{".config/git/credentials", Refusal{"your git tokens", gitHint}},
	{".aws/credentials", awsLogin},
	{".aws/sso/cache", awsLogin},
	{".aws/cli/cache", awsLogin},
	{".aws/login", awsLogin},
	{".config/gcloud", Refusal{"your logins to Google Cloud", `remove the mount, and broker a token:  gcloud: hosts: "storage.googleapis.com": {}`}},
	{".config/gh/hosts.yml", Refusal{"your login to GitHub", `remove the mount, and broker it:  secrets: GH_TOKEN: broker: hosts: ["api.github.com"]`}},
	{".azure", Refusal{"your logins to Azure", brokerHint}},
	{".kube/config", Refusal{"your logins to clusters", brokerHint}},
	{".docker/config.json", Refusal{"your logins to registries", "remove the mount; for containers, set  containers: login: true"}},
	{".netrc", Refusal{"your passwords", brokerHint}},
	{".pypirc", Refusal{"your logins to Python's indexes", brokerHint}},
	{".claude/.credentials.json", Refusal{"your login to Claude", agentHint}},
	{".codex/auth.json", Refusal{"your login to Codex", agentHint}},
	{".gemini/oauth_creds.json", Refusal{"your login to Gemini", agentHint}},
	{".pi/agent/auth.json", Refusal{"your logins for pi", agentHint}},
}

// maxKeySearch bounds the files of a directory that are opened in the search for a key.
const maxKeySearch = 200

// LoginWithin reports whether a real path holds private keys or one of the user's logins. The Problem says which, and the Hint names
// the narrow grant. It knows logins by their usual places, and looks for keys in a file, a directory's own files and ~/.ssh.
func LoginWithin(source, home string) (Refusal, bool) {
	if login, found := LoginAt(source, home); found {
		return login, true
	}
	if ssh := fsutil.RealPath(filepath.Join(home, ".ssh")); fsutil.Inside(ssh, source) {
		source = ssh
	}
	if IsPrivateKey(source) {
		return privateKeys, true
	}
	dir, err := os.OpenFile(source, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return Refusal{}, false
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(maxKeySearch) // What cannot be listed is as closed to the sandbox.
	for _, entry := range entries {
		if entry.Type().IsRegular() && IsPrivateKey(filepath.Join(source, entry.Name())) {
			return privateKeys, true
		}
	}
	return Refusal{}, false
}

// LoginAt is [LoginWithin] for the usual places alone.
func LoginAt(source, home string) (Refusal, bool) {
	for _, l := range logins {
		place := fsutil.RealPath(filepath.Join(home, l.path))
		if _, err := os.Stat(place); err == nil && fsutil.Intersect(place, source) {
			return l.Refusal, true
		}
	}
	return Refusal{}, false
}

// keyStart finds a key in PEM, also within the JSON of a service account, or in PuTTY's form.
var keyStart = regexp.MustCompile(`(?m)(^|"private_key": ?")-----BEGIN [A-Z ]*PRIVATE KEY|^PuTTY-User-Key-File-`)

// IsPrivateKey reports whether a private key begins near the start of a regular file.
func IsPrivateKey(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 512)) // A file that cannot be read shows no key.
	return keyStart.Match(start)
}
