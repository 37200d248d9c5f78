package guest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/paths"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

// serveQuery carries out one query, and says how that went.
func serveQuery(next ssh.NewChannel) {
	ch, requests, err := next.Accept()
	if err != nil {
		return
	}
	defer ch.Close()
	go ssh.DiscardRequests(requests)
	out := bufio.NewWriterSize(ch, 64<<10)
	err = answerQuery(bufio.NewReaderSize(ch, 64<<10), out)
	if err == nil {
		err = out.Flush()
	}
	var exit channel.Exit
	if err != nil {
		exit = failure(err)
	}
	if paths.IsMissing(err) {
		exit.Status = channel.StatusNotFound
	}
	_, _ = ch.SendRequest(channel.ExitRequest, false, ssh.Marshal(exit))
}

func answerQuery(in io.Reader, out io.Writer) error {
	query, err := channel.Read[channel.Query](in)
	if err != nil {
		return err
	}
	if query.Verb == channel.ListeningVerb {
		return json.NewEncoder(out).Encode(listeningPorts())
	}
	files, err := paths.Open(query.Within)
	if err != nil {
		return err
	}
	defer files.Close()
	switch query.Verb {
	case channel.StatVerb:
		info, err := files.Stat(query.Path)
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(info)
	case channel.PackVerb:
		return files.Pack(query.Path, query.Name, out)
	case channel.UnpackVerb:
		return files.Unpack(query.Path, in)
	case channel.RemoveVerb:
		return files.Remove(query.Path)
	}
	return fmt.Errorf("unknown query %q", query.Verb)
}
