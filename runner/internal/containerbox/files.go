package containerbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// maxAnswer bounds a guest's reply that is no archive.
const maxAnswer = 1 << 20

// files are those of a sandbox that lie within one directory. Its guest holds each path to that.
type files struct {
	guest  sandbox.Guest
	within string
}

func (f files) query(verb channel.Verb, path string) channel.Query {
	return channel.Query{Verb: verb, Path: path, Within: f.within}
}

// Stat is as in [docker.Files].
func (f files) Stat(ctx context.Context, path string) (docker.FileInfo, error) {
	info, err := ask[channel.FileInfo](ctx, f.guest, f.query(channel.StatVerb, path))
	return docker.FileInfo(info), err
}

// Pack is as in [docker.Files].
func (f files) Pack(ctx context.Context, path, name string, archive io.Writer) error {
	query := f.query(channel.PackVerb, path)
	query.Name = name
	return f.guest.Query(ctx, query, nil, archive)
}

// Unpack is as in [docker.Files].
func (f files) Unpack(ctx context.Context, dir string, archive io.Reader) error {
	return f.guest.Query(ctx, f.query(channel.UnpackVerb, dir), archive, io.Discard)
}

// Remove is as in [docker.Files].
func (f files) Remove(ctx context.Context, path string) error {
	return f.guest.Query(ctx, f.query(channel.RemoveVerb, path), nil, io.Discard)
}

// ask returns the guest's reply to a query that is answered in JSON.
func ask[T any](ctx context.Context, g sandbox.Guest, query channel.Query) (answer T, err error) {
	var reply boundedReply
	if err := g.Query(ctx, query, nil, &reply); err != nil {
		return answer, err
	}
	err = json.Unmarshal(reply.data.Bytes(), &answer)
	return answer, err
}

type boundedReply struct{ data bytes.Buffer }

func (r *boundedReply) Write(p []byte) (int, error) {
	if r.data.Len()+len(p) > maxAnswer {
		return 0, errors.New("the sandbox's answer is too long")
	}
	return r.data.Write(p)
}
