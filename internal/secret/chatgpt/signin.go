package chatgpt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
)

const (
	issuer    = "https://auth.openai.com"
	tokenPath = "/oauth/token"
	clientID  = "app_EMoamEEZ73f0CkXaXp7hrann" // Codex's, which is public

	requestTimeout = time.Minute
	codeLife       = 15 * time.Minute
)

// SignIn makes a new session by a device code. show is given the page at which the user is to enter that code.
// OpenAI's flow is its own, and not that of RFC 8628.
func SignIn(ctx context.Context, show func(page, code string)) (Session, error) {
	var device device
	err := postJSON(ctx, "/api/accounts/deviceauth/usercode", map[string]string{"client_id": clientID}, &device)
	if err != nil {
		return Session{}, advice.Wrap(fmt.Errorf("cannot get a code to sign in with: %w", err), "check your connection, and try again")
	}
	show(issuer+"/codex/device", device.Code)
	seconds, _ := device.Interval.Int64()
	granted, err := awaitGrant(ctx, device.ID, device.Code, time.Duration(min(max(seconds, 1), 60))*time.Second)
	if err != nil {
		return Session{}, err
	}
	form := url.Values{
		"grant_type": {"authorization_code"}, "client_id": {clientID}, "redirect_uri": {issuer + "/deviceauth/callback"},
		"code": {granted.Code}, "code_verifier": {granted.Verifier},
	}
	var first tokens
	if err := post(ctx, tokenPath, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()), &first); err != nil {
		return Session{}, advice.Wrap(fmt.Errorf("the code was not exchanged: %w", err), "try again")
	}
	if first.Access == "" || first.Refresh == "" {
		return Session{}, advice.Errorf("try again", "the sign-in gave no tokens")
	}
	return Session{}.with(first), nil
}

// A device is a sign-in that waits for the user.
type device struct {
	ID       string      `json:"device_auth_id"`
	Code     string      `json:"user_code"`
	Interval json.Number `json:"interval"` // seconds between two polls
}

type grant struct {
	Code     string `json:"authorization_code"`
	Verifier string `json:"code_verifier"`
}

func awaitGrant(ctx context.Context, id, code string, interval time.Duration) (granted grant, err error) {
	for end := time.Now().Add(codeLife); time.Now().Before(end); {
		err := postJSON(ctx, "/api/accounts/deviceauth/token", map[string]string{"device_auth_id": id, "user_code": code}, &granted)
		refused, _ := errors.AsType[statusError](err)
		if refused.status != http.StatusForbidden && refused.status != http.StatusNotFound { // Those mean "not yet".
			return granted, advice.Wrap(err, "try again")
		}
		select {
		case <-ctx.Done():
			return grant{}, ctx.Err()
		case <-time.After(interval):
		}
	}
	return grant{}, advice.Errorf("allow sign-in by a device code in ChatGPT's security settings, and try again",
		"the code was not entered within %v", codeLife)
}

// A statusError is a refusal by the issuer. Of the reply it holds only a known code, since the rest could repeat a token.
type statusError struct {
	status int
	code   string
}

func (e statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s answered %d %s", issuer, e.status, e.code))
}

var errorCode = regexp.MustCompile(`refresh_token_(expired|reused|invalidated)|invalid_grant`)

func postJSON[T tokens | grant | device](ctx context.Context, path string, fields map[string]string, reply *T) error {
	body, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return post(ctx, path, "application/json", bytes.NewReader(body), reply)
}

func post[T tokens | grant | device](ctx context.Context, path, contentType string, body io.Reader, reply *T) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, issuer+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	client := http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxSession/2))
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return statusError{response.StatusCode, string(errorCode.Find(data))}
	}
	if json.Unmarshal(data, reply) != nil {
		return fmt.Errorf("the reply of %s is not the JSON that was expected", issuer)
	}
	return nil
}
