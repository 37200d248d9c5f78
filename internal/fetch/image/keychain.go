package image

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/docker-credential-helpers/credentials"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/agentspec/agentspec/internal/base/program"
)

const helperTimeout = 2 * time.Minute

// A keychain finds the user's logins where Docker and Podman keep them. The library's
// own would start a credential helper in the current directory, which is a clone.
type keychain struct{}

func (k keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), target)
}

func (keychain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	file, err := readLogins()
	if err != nil {
		return nil, err
	}
	for _, key := range []string{target.String(), target.RegistryStr()} {
		if key == name.DefaultRegistry {
			key = authn.DefaultAuthKey
		}
		login, err := loginFor(ctx, file, key)
		if err != nil {
			return nil, err
		}
		if login != (authn.AuthConfig{}) {
			return authn.FromConfig(login), nil
		}
	}
	return authn.Anonymous, nil
}

// readLogins reads the first of the files that there is. With none, the result is empty.
func readLogins() (*configfile.ConfigFile, error) {
	home, _ := os.UserHomeDir()
	paths := []string{
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), home+"/.docker"), "config.json"),
		os.Getenv("REGISTRY_AUTH_FILE"),
		filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), os.DevNull), "containers/auth.json"),
		filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config"), "containers/auth.json"),
	}
	i := slices.IndexFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && !info.IsDir()
	})
	if i < 0 {
		return configfile.New(""), nil
	}
	data, err := os.ReadFile(paths[i])
	if err != nil {
		return nil, err
	}
	file, err := config.LoadFromReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", paths[i], err)
	}
	return file, nil
}

// loginFor returns the login for a registry or a repository, or the zero value if there is none.
func loginFor(ctx context.Context, file *configfile.ConfigFile, key string) (authn.AuthConfig, error) {
	helper, ok := file.CredentialHelpers[key]
	if !ok {
		helper = file.CredentialsStore
	}
	if helper != "" {
		return askHelper(ctx, helper, key)
	}
	stored, err := file.GetAuthConfig(key)
	return authn.AuthConfig{
		Username: stored.Username, Password: stored.Password, Auth: stored.Auth,
		IdentityToken: stored.IdentityToken, RegistryToken: stored.RegistryToken,
	}, err
}

// askHelper speaks the protocol of https://github.com/docker/docker-credential-helpers.
func askHelper(ctx context.Context, helper, key string) (authn.AuthConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	helper = "docker-credential-" + helper
	cmd := program.Context{Env: program.UserEnv()}.Command(ctx, helper, "get")
	cmd.Stdin = strings.NewReader(key)
	cmd.Stderr = os.Stderr // The helper may ask the user to sign in.
	out, err := cmd.Output()
	if err != nil && credentials.IsErrCredentialsNotFoundMessage(string(out)) {
		return authn.AuthConfig{}, nil
	}
	var answer credentials.Credentials
	if err == nil {
		err = json.Unmarshal(out, &answer)
	}
	if err != nil {
		return authn.AuthConfig{}, fmt.Errorf("%s gives no login: %w", helper, err)
	}
	if answer.Username == "<token>" {
		return authn.AuthConfig{IdentityToken: answer.Secret}, nil
	}
	return authn.AuthConfig{Username: answer.Username, Password: answer.Secret}, nil
}
