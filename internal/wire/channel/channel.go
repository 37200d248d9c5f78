// Package channel defines what the runner and the guest say to each other.
//
// They share one byte stream, over which the guest is an SSH server. The stream
// has no other party, so neither side authenticates: SSH is there for its
// streams, flow control and half-close, and so that a runtime that logs
// standard output logs only ciphertext. All that the guest sends is hostile.
package channel

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"encoding/gob"
	"io"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// Version is each side's SSH identification. It changes whenever a message does.
const Version = "SSH-2.0-agentspec_3"

// Config returns the algorithms of both sides, chosen to start quickly.
func Config() ssh.Config {
	return ssh.Config{KeyExchanges: []string{ssh.KeyExchangeCurve25519}, Ciphers: []string{ssh.CipherAES128GCM}}
}

// ServerConfig returns the configuration of a server with a new key, which asks nothing of its client.
func ServerConfig(version string) (*ssh.ServerConfig, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{Config: Config(), ServerVersion: version, NoClientAuth: true}
	config.AddHostKey(signer)
	return config, nil
}

// The arguments of the guest's serve and listen modes.
const (
	// OwnDiscipline has it act on a terminal's special keys and size itself, for a kernel that does not.
	OwnDiscipline = "own-discipline"
	// RootOption, with a directory, makes it hosted: see [inside.Root].
	RootOption = "root="
	// HostsLoopback says that the runner's proxy has a port of its own.
	HostsLoopback = "hosts-loopback"
	// Flat says that it is an ordinary user already, who can make no user namespace and does not own the image.
	Flat = "flat"
	// HandsOver says that it has a line on which to hand its sockets to the runner.
	HandsOver = "hands-over"
	// OnDisk says that standard input is a disk that carries the channel.
	OnDisk = "on-disk"
)

// PortChannel is opened by the runner, with a [Destination]. It is a [Stream] to that port of the sandbox's loopback.
const PortChannel = "port@agentspec"

// CommandChannel is opened by the runner. Its data is one [Start], as
// [Write] frames it, and then standard input.
const CommandChannel = "command@agentspec"

// The requests on a command's channel, and their payloads in SSH's wire format.
const (
	ResizeRequest  = "resize"  // The runner sends a Size.
	SignalRequest  = "signal"  // The runner sends a Signal.
	HangUpRequest  = "hang-up" // The runner sends a HangUp.
	StartedRequest = "started" // The guest sends it with no payload.
	EndedRequest   = "ended"   // The guest sends an Exit, for a Background process that has ended by itself.
	ExitRequest    = "exit"    // The guest sends an Exit.
)

// The channels that the guest opens, each a [Stream] for one connection of the sandbox.
const (
	ProxyChannel  = "proxy@agentspec"  // It leads to the proxy's port, and speaks HTTP.
	DirectChannel = "direct@agentspec" // It leads to an address that the guest's DNS gave out, and is opened with a Destination.
)

// The requests that belong to no channel.
const (
	// PreflightRequest goes to the guest before all else, with a Preflight as [Write] frames it.
	// The reply says what is wrong, or is empty.
	PreflightRequest = "preflight@agentspec"
	// LookupRequest goes to the runner, with a host's name. The reply is its allowed ports, two bytes each.
	// A look-up of a record that the guest never has comes as the record's type, a space and the name, for the log alone.
	LookupRequest = "lookup@agentspec"
	// SecretRequest goes to the guest, with a SecretFile that has a new value.
	SecretRequest = "secret@agentspec"
)

// A Preflight is what the guest checks before any command runs.
type Preflight struct {
	Canary   string          // Canary is a file of the host, which the sandbox must not see.
	ReadOnly map[string]bool // ReadOnly says for each mount whether it must be read-only.
	Network  inside.Network
	Marker   string // The guest makes this file, by which the runner sees that the workspace is shared.
}

// FilesChannel is opened by the runner, for a sandbox that does not see the host's
// files. Its data is one [FileOrder], as [Write] frames it, and then what that says.
const FilesChannel = "files@agentspec"

// A FileOrder asks the guest for one operation, in the formats of package tree. Each group of fields is one operation.
type FileOrder struct {
	Put      string // An archive follows, to be unpacked at this path. The reply says what went wrong, or is [Done].
	ReadOnly bool

	List  string   // The reply is a listing of this directory.
	Skip  []string // These directories are not entered.
	Final bool     // Final says that nothing is running in the sandbox.

	Lay string // A layer follows, to be laid over this directory except within Skip. The reply is as for Put.

	Mark    []string // The guest notes the state of these trees, except within Skip. The reply is [Done].
	Changes bool     // The reply is a layer of what has changed in the marked trees, except within Skip.

	Installed   bool // The reply is an [Installed] in JSON, or null if nothing has run as root.
	RootChanges bool // The reply is a layer of what has changed since something first ran as root.

	From string // The reply is an archive of the files that Get names, from this directory.
	Get  []string
}

// Installed lists the packages that were asked for by name since something first ran as root.
type Installed struct {
	System   string // the ID in /etc/os-release
	Manager  string // "apt" or "apk"
	Packages []string
}

// Done is the reply to a Put that went well.
const Done = "done"

// A Destination is what the sandbox claims to be connecting to.
type Destination struct {
	Host string
	Port uint32
}

// A Start is a process, and what the sandbox needs before it runs.
type Start struct {
	Process
	Roots   []byte // Roots holds the certificates to trust, in PEM.
	Secrets []SecretFile
	// OwnHome says that the home is the run's own, and lies in neither the workspace nor a mount.
	OwnHome bool
	// Forwards are reached at these ports of the sandbox's loopback, from now on.
	Forwards map[uint16]Destination
	// Sudo says that the sandbox's processes may run others as root, from now on.
	Sudo bool
	// Unkept, if set, has the guest note the state of all other files when something first runs as root.
	Unkept []string
}

// A SecretFile is a value that is handed over.
type SecretFile struct {
	Name, Path string
	Value      []byte
}

// A Process is a command and how to run it.
type Process struct {
	Command []string      `json:"command"`
	Env     []string      `json:"env"`
	Dir     string        `json:"dir"`
	User    string        `json:"user,omitempty"` // User is spelled as in an image's USER.
	Home    string        `json:"home"`
	Pids    uint64        `json:"pids,omitempty"`
	Limit   time.Duration `json:"limit,omitempty"` // After this long, the guest kills the command.

	AsRoot      bool  `json:"-"` // The command is root of its user namespace, as setup needs.
	Again       bool  `json:"-"` // The certificates, secrets and accounts stay as the last command had them.
	Beside      bool  `json:"-"` // It runs beside the sandbox's main command, so its end does not end other processes.
	SharesPids  bool  `json:"-"` // Pids bounds it and all other commands together.
	Background  bool  `json:"-"` // With Beside: its output is carried for as long as any process holds it open.
	Terminal    *Size `json:"-"` // Terminal is nil if the command has pipes.
	StderrApart bool  `json:"-"` // Standard error is a pipe although the command has a terminal.

	// Abilities are the variables in which the user's terminal describes itself. They count only with a Terminal.
	Abilities []string `json:"-"`

	// Places are where the workspace, the home, and the other volumes and mounts lie. The guest leaves none of its links there.
	Places []string `json:"-"`

	// Service, if set, holds the names of the service that the process belongs to. They stand for its own loopback.
	// Such a process is run as its image expects: an empty Home is its user's own, and as root it can step down with gosu.
	Service []string `json:"-"`
}

// A Size is the size of a terminal, in characters.
type Size struct{ Columns, Rows uint32 }

// A Signal is for the command's process group. Its name is as in "SIGINT".
type Signal struct{ Name string }

// A HangUp says that nothing reads one of the command's outputs any more.
type HangUp struct{ Stderr bool }

// An Exit says how a command ended, or why it never began.
type Exit struct {
	Status  uint32
	Failure string
}

// The statuses that do not come from the command.
const (
	StatusTimeLimit     = 124
	StatusFailure       = 125
	StatusNotExecutable = 126
	StatusNotFound      = 127
	StatusSignal        = 128 // The signal's number is added to this.
)

// Write sends one message towards the guest. Unlike an SSH request it can be of
// any size, and unlike JSON it keeps arguments that are not UTF-8.
func Write[T any](w io.Writer, message T) error {
	frame := bytes.NewBuffer(make([]byte, 4))
	if err := gob.NewEncoder(frame).Encode(message); err != nil {
		return err
	}
	binary.BigEndian.PutUint32(frame.Bytes(), uint32(frame.Len()-4))
	_, err := frame.WriteTo(w)
	return err
}

// Read receives what [Write] sent, and not a byte more. It trusts the sender,
// so it is for the guest alone.
func Read[T any](r io.Reader) (message T, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return message, err
	}
	err = gob.NewDecoder(io.LimitReader(r, int64(size))).Decode(&message)
	return message, err
}
