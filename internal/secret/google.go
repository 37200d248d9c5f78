package secret

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	googleScope = "https://www.googleapis.com/auth/cloud-platform"
	googleHint  = "log in on the host, with  gcloud auth application-default login"
)

// googleFile returns where the user's Application Default Credentials are.
func googleFile() string {
	settings := cmp.Or(os.Getenv("CLOUDSDK_CONFIG"), filepath.Join(os.Getenv("HOME"), ".config", "gcloud"))
	return cmp.Or(os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"), filepath.Join(settings, "application_default_credentials.json"))
}

// readGoogle mints a token from the user's Application Default Credentials. It never asks a metadata service.
func readGoogle(ctx context.Context) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	data, err := fsutil.ReadRegular(fsutil.RealPath(googleFile()), maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return reading{}, advice.Errorf(googleHint, "there is no %s", googleFile())
	}
	if err != nil {
		return reading{}, err
	}
	data = fsutil.DecodeText(data)
	var file struct{ Type google.CredentialsType }
	if json.Unmarshal(data, &file) != nil {
		return reading{}, advice.Errorf(googleHint, "%s is not JSON", googleFile())
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, data, file.Type, googleScope)
	if err != nil {
		return reading{}, advice.Wrap(err, googleHint)
	}
	token, err := credentials.TokenSource.Token()
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its text has the whole reply.
		err = fmt.Errorf("the login is refused (%s)", cmp.Or(refused.ErrorCode, refused.Response.Status))
	}
	if err != nil {
		return reading{}, advice.Wrap(err, googleHint)
	}
	return reading{value: token.AccessToken, expires: token.Expiry}, nil
}

// GooglePlaceholder returns what stands for a token of Google Cloud, or "" if the vault has none.
// Its secrets for that cloud all have the same, since an SDK asks for a token before it says what for.
func (v *Vault) GooglePlaceholder() string {
	for _, e := range v.entries {
		if e.Cloud == plan.Google {
			return e.placeholder
		}
	}
	return ""
}
