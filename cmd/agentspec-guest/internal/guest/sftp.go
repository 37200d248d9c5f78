package guest

import (
	"errors"
	"io"
	"os"

	"github.com/pkg/sftp"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// SFTP serves that protocol on standard input and output, for scp and for editors. An image need not have a server of its own.
func SFTP([]string) (int, error) {
	server, err := sftp.NewServer(channel.Conn(os.Stdin, os.Stdout))
	if err == nil {
		err = server.Serve()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return 0, err
}

// Shell becomes bash, or else sh, with the same arguments.
func Shell(args []string) (int, error) {
	exit := execute(append([]string{"bash"}, args...), os.Environ())
	if exit.Status == channel.StatusNotFound {
		exit = execute(append([]string{"sh"}, args...), os.Environ())
	}
	return int(exit.Status), errors.New(exit.Failure)
}
