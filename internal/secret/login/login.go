// Package login keeps the credentials that agents log in with, for the broker:
// in the system's keyring, or in a file that only the user can read.
package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/zalando/go-keyring"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret/chatgpt"
)

const (
	version        = 1
	maxIndex       = 1 << 20
	service        = "agentspec"
	keyringTimeout = 2 * time.Minute // the keyring may ask to be unlocked
)

// A Store is the logins of one user.
type Store struct{ dir string }

// In returns the store within agentspec's state directory.
func In(stateDir string) Store { return Store{filepath.Join(stateDir, "logins")} }

// A Login says where a credential is kept, and which hosts it was stored for. It never holds the value.
type Login struct {
	Version int              `json:"version"`
	Hosts   []egress.Pattern `json:"hosts"`
	Keyring bool             `json:"keyring"`
	ChatGPT bool             `json:"chatgpt,omitempty"` // the file is a session of package chatgpt
}

func (s Store) file(name string) string   { return filepath.Join(s.dir, name) }
func (s Store) record(name string) string { return s.file(name) + ".json" }

func (s Store) read(name string) (Login, error) {
	return fsutil.ReadJSON[Login](s.record(name), version, maxIndex)
}

// source names an item of the keyring by the file that it stands for, so that each AGENTSPEC_HOME has its own.
func (s Store) source(name string, l Login) plan.SecretSource {
	if l.Keyring {
		return plan.SecretSource{Keyring: s.file(name)}
	}
	return plan.SecretSource{File: s.file(name), ChatGPT: l.ChatGPT}
}

// Source returns where the value for a secret is stored, if it is. A login is
// good only for a secret that is brokered, and to none but its own hosts.
func (s Store) Source(secret plan.Secret) (_ plan.SecretSource, found bool, err error) {
	l, err := s.read(secret.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return plan.SecretSource{}, false, nil
	}
	if err != nil {
		return plan.SecretSource{}, false, advice.Wrap(err, "store it anew with  agentspec login")
	}
	foreign := func(host egress.Pattern) bool {
		return !slices.ContainsFunc(l.Hosts, func(own egress.Pattern) bool { return own.Covers(host) })
	}
	return s.source(secret.Name, l), secret.Broker != nil && !slices.ContainsFunc(secret.Broker, foreign), nil
}

// Holds reports whether a source is one of the store's.
func (s Store) Holds(source plan.SecretSource) bool {
	return filepath.Dir(cmp.Or(source.Keyring, source.File)) == s.dir
}

// Has reports whether a credential is stored.
func (s Store) Has(name string) bool {
	_, err := os.Stat(s.record(name))
	return err == nil
}

// Save stores a credential: in the keyring if that is wanted and there is one, and else in a file.
func (s Store) Save(
	ctx context.Context, name, value string, hosts []egress.Pattern, wantKeyring bool,
) (plan.SecretSource, error) {
	l := Login{Version: version, Hosts: hosts, Keyring: wantKeyring && hasKeyring()}
	old, oldErr := s.read(name)
	if errors.Is(oldErr, fsutil.ErrNewerFormat) {
		return plan.SecretSource{}, oldErr
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return plan.SecretSource{}, err
	}
	if l.Keyring {
		_, err := callKeyring(ctx, func() (string, error) { return "", keyring.Set(service, s.file(name), value) })
		if noKeyringService(err) {
			l.Keyring = false
		} else if err != nil {
			return plan.SecretSource{}, advice.About(advice.Keyring, "", fmt.Errorf("the keyring did not take it: %w", err),
				"unlock it, or store the value in a file")
		}
	}
	if !l.Keyring {
		if err := fsutil.WriteFile(s.file(name), []byte(value), 0o600); err != nil {
			return plan.SecretSource{}, err
		}
	}
	if err := fsutil.WriteJSON(s.record(name), l, 0o600); err != nil {
		return plan.SecretSource{}, err
	}
	if oldErr == nil && old.Keyring != l.Keyring {
		_ = s.deleteValue(ctx, name, old) // nothing leads to it any more
	}
	return s.source(name, l), nil
}

// SaveSession stores a sign-in to ChatGPT. It is always in a file, which can be locked and replaced in one step as it is renewed.
func (s Store) SaveSession(ctx context.Context, name string, session chatgpt.Session, hosts []egress.Pattern) (plan.SecretSource, error) {
	if err := s.Remove(ctx, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return plan.SecretSource{}, err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return plan.SecretSource{}, err
	}
	err := chatgpt.Locked(ctx, s.file(name), func() error { return fsutil.WriteJSON(s.file(name), session, 0o600) })
	if err != nil {
		return plan.SecretSource{}, err
	}
	l := Login{Version: version, Hosts: hosts, ChatGPT: true}
	return s.source(name, l), fsutil.WriteJSON(s.record(name), l, 0o600)
}

// Remove deletes a stored credential.
func (s Store) Remove(ctx context.Context, name string) error {
	l, err := s.read(name) // with a damaged record, the file is all that can be found
	if errors.Is(err, fsutil.ErrNewerFormat) {
		return err
	}
	if err := s.deleteValue(ctx, name, l); err != nil {
		return err
	}
	return os.Remove(s.record(name))
}

func (s Store) deleteValue(ctx context.Context, name string, l Login) error {
	if l.ChatGPT { // A renewal that is under way would write it again.
		return chatgpt.Locked(ctx, s.file(name), func() error { return os.RemoveAll(s.file(name)) })
	}
	if !l.Keyring {
		return os.RemoveAll(s.file(name))
	}
	_, err := callKeyring(ctx, func() (string, error) { return "", keyring.Delete(service, s.file(name)) })
	if errors.Is(err, keyring.ErrNotFound) {
		return nil
	}
	return advice.Wrap(err, "unlock the keyring, in a session that has one")
}

// FromKeyring returns the value of the item that a [plan.SecretSource] names.
func FromKeyring(ctx context.Context, item string) (string, error) {
	value, err := callKeyring(ctx, func() (string, error) { return keyring.Get(service, item) })
	return value, advice.About(advice.KeyringRead, "", err, "unlock the keyring, or log in again")
}

// hasKeyring looks for a session bus itself, since the library would start one.
func hasKeyring() bool {
	_, err := os.Stat(filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/nonexistent"), "bus"))
	return runtime.GOOS == "darwin" || os.Getenv("DBUS_SESSION_BUS_ADDRESS") != "" || err == nil
}

// noKeyringService reports whether err means that there is a bus, but no keyring on it.
func noKeyringService(err error) bool {
	e, _ := errors.AsType[dbus.Error](err)
	return e.Name == "org.freedesktop.DBus.Error.ServiceUnknown" || errors.As(err, new(*net.OpError))
}

// callKeyring bounds a call to the keyring, which cannot be cancelled.
func callKeyring(ctx context.Context, call func() (string, error)) (string, error) {
	if !hasKeyring() {
		return "", errors.New("this session has no keyring")
	}
	var value string
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(keyringTimeout):
		return "", fmt.Errorf("the keyring did not answer within %v", keyringTimeout)
	}
}
