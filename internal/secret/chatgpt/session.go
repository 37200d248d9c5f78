// Package chatgpt signs in to a ChatGPT plan as Codex does, and keeps that session's token fresh.
//
// The session is agentspec's own. A refresh token works once, so using a copy of Codex's would log Codex out.
package chatgpt

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	version    = 1
	maxSession = 64 << 10

	// renewBefore is how long before its end a token is renewed. It is longer than a vault waits, so that the vault gets a new one.
	renewBefore = 6 * time.Minute
	// usualLife stands for the life of a token that does not tell it.
	usualLife = time.Hour

	signInAgain = "sign in again, with  agentspec login codex"
)

// CodexRequests are all that a session's token is sent with, whatever a spec allows. The same host serves the rest of the user's account.
var CodexRequests = []egress.Request{
	"POST /backend-api/codex/responses", "GET /backend-api/codex/responses",
	"POST /backend-api/codex/responses/compact", "GET /backend-api/codex/models",
}

// A Session is what is stored of a sign-in.
type Session struct {
	Version      int       `json:"version"`
	AccessToken  string    `json:"accessToken"`
	RefreshToken string    `json:"refreshToken"`
	Account      string    `json:"account"`
	Expires      time.Time `json:"expires"`
}

// tokens is a reply of the token endpoint. It leaves out what has not changed.
type tokens struct {
	ID      string `json:"id_token"`
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
}

// claims is what is needed of a JWT. Its signature is for the server to check.
type claims struct {
	Expires int64 `json:"exp"`
	Auth    struct {
		Account string `json:"chatgpt_account_id"`
	} `json:"https://api.openai.com/auth"`
}

func claimsOf(token string) (c claims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &c) // A token of another form claims nothing.
	}
	return c
}

func (s Session) with(t tokens) Session {
	s.Version = version
	s.AccessToken = cmp.Or(t.Access, s.AccessToken)
	s.RefreshToken = cmp.Or(t.Refresh, s.RefreshToken)
	access := claimsOf(s.AccessToken)
	s.Account = cmp.Or(claimsOf(t.ID).Auth.Account, access.Auth.Account, s.Account)
	s.Expires = time.Now().Add(usualLife)
	if access.Expires != 0 {
		s.Expires = time.Unix(access.Expires, 0)
	}
	return s
}

// Locked calls use while no other process renews or replaces the session in file.
func Locked(ctx context.Context, file string, use func() error) error {
	lock, err := fsutil.Lock(ctx, file+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	return use()
}

// Current returns the session in file, which it first renews if that is due. However many processes ask at once, one does that.
func Current(ctx context.Context, file string) (s Session, err error) {
	err = Locked(ctx, file, func() error {
		s, err = fsutil.ReadJSON[Session](file, version, maxSession)
		if err != nil || time.Until(s.Expires) > renewBefore {
			return advice.Wrap(err, signInAgain)
		}
		// Once the request is sent, the old refresh token is spent. So the answer is awaited and stored, even if this run is stopped.
		var renewed tokens
		grant := map[string]string{"client_id": clientID, "grant_type": "refresh_token", "refresh_token": s.RefreshToken}
		if err := postJSON(context.WithoutCancel(ctx), tokenPath, grant, &renewed); err != nil {
			return advice.Wrap(fmt.Errorf("it could not be renewed: %w", err), "if that lasts, "+signInAgain)
		}
		s = s.with(renewed)
		return fsutil.WriteJSON(file, s, 0o600)
	})
	return s, err
}
