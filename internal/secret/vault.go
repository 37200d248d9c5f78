// Package secret holds a run's secrets, in memory only: it reads them, swaps them
// for their placeholders, and finds them where they should not be.
package secret

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

// A Value is the value of a secret. It is a function so that no format verb, encoder or reflection can print it.
type Value func() string

func valueOf(s string) Value { return func() string { return s } }

// A Vault holds the secrets of one run.
type Vault struct {
	entries []*entry
	dir     string // where commands run

	absent []string // the names of the optional secrets that are left out

	mu      sync.Mutex // guards the needles of the entries, and watched
	watched Needles    // see [Vault.Watch]
}

type entry struct {
	plan.Secret
	placeholder string
	tlsOnly     bool
	needles     Needles // the needles of every value that the secret has had

	mu      sync.Mutex
	value   Value
	account string // see [reading]
	read    time.Time
	due     time.Time // when it is read again; zero for never
}

// renewBefore is how long before its end a value is read again, unless that is over half of its life.
const renewBefore = 5 * time.Minute

// placeholderOf returns what stands for a secret in a run.
func placeholderOf(s plan.Secret, run string) string {
	name := cmp.Or(string(s.Cloud), s.Name)
	return fmt.Sprintf("%sagentspec-placeholder-%.13x", s.Prefix, sha256.Sum256([]byte(run+" "+name)))
}

// Open reads each secret from its source, by name. Commands run in dir. A secret
// that is optional and absent is left out; any other failure is an error.
// The placeholders follow from run, so that they stay the same when that is resumed.
func Open(ctx context.Context, secrets []plan.Secret, sources map[string]plan.SecretSource, dir, run string) (*Vault, error) {
	v := &Vault{dir: dir}
	var failures []error
	for _, s := range secrets {
		s.From = sources[s.Name]
		e := &entry{Secret: s, placeholder: placeholderOf(s, run), tlsOnly: s.Cloud == plan.Google}
		_, err := v.current(ctx, e)
		reason, isAbsent := errors.AsType[absentError](err)
		switch {
		case err == nil:
			v.entries = append(v.entries, e)
		case isAbsent && s.Optional:
			v.absent = append(v.absent, s.Name)
			debug.Decide(ctx, "leave out an optional secret", "name", s.Name, "reason", reason)
		case s.From.Cloud != "" || s.From.ChatGPT: // It has a hint of its own.
			return v, err
		default:
			failures = append(failures, err)
		}
	}
	if err := v.checkSharedFiles(); err != nil {
		return v, err
	}
	return v, advice.Wrap(errors.Join(failures...),
		"provide it there, bind the name to another source in "+dir+"/config.cue, or mark it  optional: true")
}

// Absent returns the names of the optional secrets whose sources hold nothing.
func (v *Vault) Absent() []string { return v.absent }

// checkSharedFiles refuses to hand over a secret that holds a brokered variable of the same env file.
func (v *Vault) checkSharedFiles() error {
	for _, hidden := range v.entries {
		if hidden.Broker == nil || hidden.From.Variable == "" {
			continue
		}
		for _, e := range v.entries {
			if e.Broker == nil && e.From.File == hidden.From.File && strings.Contains(e.value(), hidden.value()) {
				return advice.Errorf("keep "+hidden.Name+" out of it, or hand that over too",
					"%s is brokered, but its value is part of %s, which the sandbox would get", hidden.Name, e.Name)
			}
		}
	}
	return nil
}

// current returns a secret's value, read again if it has expired.
func (v *Vault) current(ctx context.Context, e *entry) (Value, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A laptop's monotonic clock stops while it sleeps, and a token's life does not.
	if e.value != nil && (e.due.IsZero() || time.Now().Round(0).Before(e.due)) {
		return e.value, nil
	}
	found, at, err := readShared(ctx, e.From, v.dir, e.read)
	if err == nil {
		err = v.take(e, found, at)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the secret %s from %v: %w", e.Name, e.From, err)
	}
	return e.value, nil
}

// take checks what was read at some time, and makes it the secret's value.
func (v *Vault) take(e *entry, found reading, at time.Time) error {
	s := found.value
	if e.File == "" || len(e.From.Command) > 0 { // a file that is handed over as a file keeps its bytes
		s = strings.TrimRight(strings.TrimPrefix(s, "\ufeff"), "\r\n")
	}
	hidden := []string{strings.TrimSpace(strings.TrimPrefix(s, "\ufeff"))}
	switch {
	case strings.TrimSpace(s) == "":
		return absentError("it is empty")
	case e.Cloud == plan.AWS:
		keys, expires, err := parseAWS(s)
		if err != nil {
			return err
		}
		found.expires = expires
		hidden = []string{keys.AccessKeyID, keys.SecretAccessKey, cmp.Or(keys.SessionToken, keys.SecretAccessKey)}
	case e.Broker != nil && !httpguts.ValidHeaderFieldValue(s):
		return errors.New("it holds a line break or a control character, which no header can")
	case e.Env && strings.Contains(s, "\x00"):
		return errors.New("it holds a NUL, which no variable can")
	}
	e.value = valueOf(s)
	e.account = found.account
	e.read = at
	e.due = dueAt(at, e.From.Refresh.Duration(), found.expires)
	for _, text := range hidden {
		v.remember(e, text)
	}
	return nil
}

// dueAt returns when a value that was read at some time is read again: after refresh, or before it expires. Either may be zero.
func dueAt(at time.Time, refresh time.Duration, expires time.Time) (due time.Time) {
	if refresh > 0 {
		due = at.Add(refresh)
	}
	if expires.IsZero() {
		return due
	}
	if early := expires.Add(-min(renewBefore, expires.Sub(at)/2)); due.IsZero() || early.Before(due) {
		return early
	}
	return due
}

// remember adds a text to those that are masked and searched for. Old values stay, as they may still be good.
func (v *Vault) remember(e *entry, text string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !slices.ContainsFunc(e.needles, func(n needle) bool { return n.text() == text }) {
		e.needles = append(e.needles, needlesFor(e.Name, text)...)
	}
}

// Needles returns all that gives a secret away. What the sandbox sees is masked with [Vault.NeedlesOf] instead.
func (v *Vault) Needles() Needles {
	needles := v.needlesWhere(func(*entry) bool { return true })
	v.mu.Lock()
	defer v.mu.Unlock()
	return append(needles, v.watched...)
}

func (v *Vault) needlesWhere(wanted func(*entry) bool) Needles {
	v.mu.Lock()
	defer v.mu.Unlock()
	var needles Needles
	for _, e := range v.entries {
		if wanted(e) {
			needles = append(needles, e.needles...)
		}
	}
	return needles
}

// Short returns the names of the secrets whose values are so short that other text is likely to hold them.
func (v *Vault) Short() (names []string) {
	for _, e := range v.entries {
		if len(e.value()) < minEncoded {
			names = append(names, e.Name)
		}
	}
	return names
}

// HandedOver returns the names of the secrets whose values the sandbox gets.
func (v *Vault) HandedOver() (names []string) {
	for _, e := range v.entries {
		if e.Broker == nil {
			names = append(names, e.Name)
		}
	}
	return append(names, v.watchedNames()...)
}

// Env returns the sandbox's variables: placeholders, and the values that the spec hands over.
func (v *Vault) Env() (env []string) {
	for _, e := range v.entries {
		switch {
		case e.Cloud == plan.AWS:
			env = append(env, "AWS_ACCESS_KEY_ID="+DummyAWSKey, "AWS_SECRET_ACCESS_KEY="+dummyAWSSecret)
		case e.Cloud == plan.Google: // This is for the gcloud command. The SDKs ask the proxy.
			env = append(env, "CLOUDSDK_AUTH_ACCESS_TOKEN="+e.placeholder)
		case e.Broker != nil:
			env = append(env, e.Name+"="+e.placeholder)
		case e.Env:
			env = append(env, e.Name+"="+e.value())
		}
	}
	return env
}

// Files returns the values that the spec hands over as files.
func (v *Vault) Files() (files []channel.SecretFile) {
	for _, e := range v.entries {
		if e.File != "" {
			files = append(files, channel.SecretFile{Name: e.Name, Path: e.File, Value: []byte(e.value())})
		}
	}
	return files
}

// KeepFresh sends each file's new value when the old one expires, until ctx ends. After a failure the old one stays.
func (v *Vault) KeepFresh(ctx context.Context, send func(channel.SecretFile)) {
	for _, e := range v.entries {
		if e.File == "" || e.From.Refresh == 0 {
			continue
		}
		go func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(max(e.From.Refresh.Duration(), time.Second)):
				}
				if value, err := v.current(ctx, e); err == nil {
					send(channel.SecretFile{Name: e.Name, Path: e.File, Value: []byte(value())})
				}
			}
		}()
	}
}
