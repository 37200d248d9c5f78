// Package audit is the record of what a sandbox tried to reach: one line of JSON
// for each decision, in a file that the sandbox cannot touch.
package audit

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/text"
)

const (
	version  = 1
	maxBytes = 256 << 20
	maxField = 1024
	poll     = 100 * time.Millisecond
)

// A Verdict is what was decided.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

// The methods of entries that are not HTTP requests.
const (
	Connect = "CONNECT" // a tunnel through the proxy's port
	TCP     = "TCP"     // a connection to an address from the guest's DNS
	DNS     = "DNS"     // a look-up that was refused
)

// An Entry is one decision, and what came of it. Its texts come from the sandbox.
type Entry struct {
	Version  int       `json:"version"`
	ID       int64     `json:"id"`
	Time     time.Time `json:"time"`
	Host     string    `json:"host"`
	Port     uint16    `json:"port"`
	Method   string    `json:"method"`
	Path     string    `json:"path,omitempty"` // without the query
	Verdict  Verdict   `json:"verdict"`
	Rule     string    `json:"rule"`              // that decided it
	Reason   string    `json:"reason,omitempty"`  // for a denial, or for an allowed request that failed
	Fix      string    `json:"fix,omitempty"`     // the line of a spec that would allow it
	Command  string    `json:"command,omitempty"` // or the command that would
	Status   int       `json:"status,omitempty"`
	Secrets  []string  `json:"secrets,omitempty"` // the names of those that were swapped in
	Sent     int64     `json:"sent"`
	Received int64     `json:"received"`
	Open     bool      `json:"open,omitempty"` // it is still going on; a later entry with this ID ends it
}

// A Log is the writer of one run's entries.
type Log struct {
	path string
	mask func(string) string

	mu      sync.Mutex
	file    *os.File // made for the first entry
	size    int
	firstID int64
	failed  error
}

// NewLog returns a log that passes every text from the sandbox through mask.
func NewLog(path string, mask func(string) string) *Log { return &Log{path: path, mask: mask} }

// Err returns why no more can be logged, if that is so. What cannot be logged must not be allowed.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size > maxBytes {
		return errors.New("the run's log has reached its limit of 256 MiB")
	}
	return l.failed
}

// Write appends an entry.
func (l *Log) Write(e Entry) {
	for _, s := range []*string{&e.Host, &e.Method, &e.Path, &e.Reason, &e.Fix, &e.Command} {
		*s = text.Clip(l.mask(*s), maxField)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil { // prepare, or an earlier start of the run, may have written some
		if info, err := os.Stat(l.path); err == nil {
			l.size, l.firstID = int(info.Size()), info.Size()
		}
	}
	e.Version, e.ID = version, e.ID+l.firstID
	line, err := json.Marshal(e)
	if l.size > maxBytes && e.Verdict == Deny || l.failed != nil {
		return
	}
	if l.file == nil && err == nil {
		l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err == nil {
		_, err = l.file.Write(append(line, '\n'))
	}
	l.size, l.failed = l.size+len(line)+1, err
}

// Close ends the log.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file.Close()
	l.failed = fs.ErrClosed
}

// Read passes each entry of the log at path to use. For as long as live reports true, it waits for more.
func Read(ctx context.Context, path string, live func() bool, use func(Entry) error) error {
	var offset int64
	for {
		more := live()
		if err := readFrom(path, &offset, use); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !more {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

// readFrom leaves a last line that has no end for the next call.
func readFrom(path string, offset *int64, use func(Entry) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Seek(*offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		*offset += int64(len(line))
		var e Entry
		if err := errors.Join(err, json.Unmarshal(line, &e)); err != nil {
			return err
		}
		if err := use(e); err != nil {
			return err
		}
	}
}
