package guest

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/tree"
)

// serveFiles carries out one order. The runner tells a failure by what the reply lacks.
func (g *guest) serveFiles(ch ssh.Channel) {
	defer ch.Close()
	order, err := channel.Read[channel.FileOrder](ch)
	switch {
	case err != nil:
	case order.Put != "":
		answer(ch, tree.Unpack(bufio.NewReaderSize(ch, 64<<10), order.Put, order.ReadOnly))
	case order.Lay != "":
		answer(ch, tree.ApplyLayer(bufio.NewReaderSize(ch, 64<<10), order.Lay, order.Skip))
	case order.Mark != nil:
		g.mark.Store(tree.MarkTrees(order.Mark, order.Skip))
		answer(ch, nil)
	case order.Changes:
		out := bufio.NewWriterSize(ch, 64<<10)
		_, _ = g.mark.Load().WriteLayer(out, order.Skip), out.Flush()
	case order.Installed:
		_ = json.NewEncoder(ch).Encode(g.rootWatch.installed())
	case order.RootChanges:
		_ = g.rootWatch.writeLayer(ch)
	case order.List != "":
		_ = tree.List(ch, order.List, order.Skip, order.Final)
	default:
		out := bufio.NewWriterSize(ch, 64<<10)
		_, _ = tree.SendFiles(out, order.From, order.Get), out.Flush()
	}
}

func answer(ch ssh.Channel, err error) {
	reply := channel.Done
	if err != nil {
		reply = err.Error()
	}
	time.Sleep(tree.Settling)
	_, _ = io.WriteString(ch, reply)
}

// Find succeeds if there is something at a path.
func Find(args []string) (int, error) {
	if len(args) != 1 {
		return 0, errors.New("usage: find PATH")
	}
	_, err := os.Lstat(args[0])
	return 0, err
}
