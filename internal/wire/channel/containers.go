package channel

import (
	"io/fs"
	"time"
)

// This file is what the containers of a run need of its guests.

// PublishChannel is opened by the runner, with a [Destination] whose port is 0 for any that is free. The guest listens
// on that port of its loopback and replies with its number, in two bytes. It stops when the runner ends its input,
// and then closes the channel. Each connection comes as a [DirectChannel] to [PublishedHost].
const PublishChannel = "publish@agentspec"

// PublishedHost stands for the ports of [PublishChannel]. It is no name that DNS could have.
const PublishedHost = "(published)"

// QueryChannel is opened by the runner. Its data is one [Query], as [Write] frames it, and then what that says.
// The guest ends with an [ExitRequest], whose status is [StatusNotFound] if a path is missing.
const QueryChannel = "query@agentspec"

// A Query asks the guest for one operation on its sandbox.
type Query struct {
	Verb   Verb
	Path   string
	Name   string // Name is that of an archive's top entry.
	Within string // Within is the directory that Path must lie in, also by way of symlinks. It is "/" for a whole sandbox.
}

// A Verb is what a [Query] asks for.
type Verb string

// The verbs.
const (
	StatVerb      Verb = "stat"      // The reply is a [FileInfo] in JSON.
	PackVerb      Verb = "pack"      // The reply is a tar archive.
	UnpackVerb    Verb = "unpack"    // A tar archive follows, to be laid over a directory.
	RemoveVerb    Verb = "remove"    // There is no reply.
	ListeningVerb Verb = "listening" // The reply is a list of TCP ports in JSON.
)

// A FileInfo describes a file of a sandbox.
type FileInfo struct {
	Size     int64
	Mode     fs.FileMode
	Modified time.Time
	Link     string // Link is the absolute path that a symlink leads to.
}
