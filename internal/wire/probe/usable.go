package probe

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// What a sandbox must allow, for work to be done in it.
const (
	Temporary Promise = "temporary-files"
	Terminal  Promise = "terminal"
	TLS       Promise = "tls"
	Git       Promise = "git"
	Agent     Promise = "agent"
)

// temporaryFilesWork makes a file and a socket, at a path as long as those of Python and tsx.
func temporaryFilesWork() error {
	dir, err := os.MkdirTemp("", "probe-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "file"), []byte("x"), 0o600); err != nil {
		return err
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "listener-12345678"))
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := net.Dial("unix", listener.Addr().String())
	if err != nil {
		return err
	}
	return conn.Close()
}

// terminalWorks does what an agent does with one: it sets its size and raw mode, and reads a key.
func terminalWorks() error {
	keys, terminal, err := pty.Open()
	if err != nil {
		return err
	}
	defer keys.Close()
	defer terminal.Close()
	if err := pty.Setsize(keys, &pty.Winsize{Rows: 24, Cols: 80}); err != nil {
		return fmt.Errorf("cannot set its size: %w", err)
	}
	if _, err := term.MakeRaw(int(terminal.Fd())); err != nil {
		return fmt.Errorf("cannot set raw mode: %w", err)
	}
	if _, err := keys.WriteString("k"); err != nil {
		return err
	}
	read := make(chan error, 1)
	go func() {
		_, err := terminal.Read(make([]byte, 1))
		read <- err
	}()
	select {
	case err := <-read:
		return err
	case <-time.After(patience):
		return errors.New("a key did not arrive")
	}
}

// tlsWorks has the proxy answer for a host whose TLS it opens, and verifies that with the certificates that tools are given.
func tlsWorks(proxy, login, authority string) error {
	bundle, err := os.ReadFile(os.Getenv("SSL_CERT_FILE"))
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	conn, err := net.DialTimeout("tcp", proxy, patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", authority, login)
	reply := bufio.NewReader(conn) // Nothing follows the reply until the client speaks.
	for line := ""; line != "\r\n"; {
		if line, err = reply.ReadString('\n'); err != nil {
			return fmt.Errorf("the proxy did not answer: %w", err)
		}
	}
	host, _, _ := strings.Cut(authority, ":")
	return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: host}).Handshake()
}

const toolPatience = 5 * time.Minute

// Tools tries the image's own programs, and prints a [Report]. Its arguments, if any, are a command that starts the agent
// and ends by itself. An image need not have git.
func Tools(agent []string) (int, error) {
	report := Report{Broken: map[Promise]string{}}
	if _, err := exec.LookPath("git"); err == nil {
		report.note(Git, gitWorks())
	}
	if len(agent) > 0 {
		report.note(Agent, succeeds(agent...))
	}
	return 0, json.NewEncoder(os.Stdout).Encode(report)
}

func gitWorks() error {
	if err := succeeds("git", "status", "--short"); err != nil {
		return err
	}
	return succeeds("git", "commit", "--allow-empty", "--no-verify", "--message", "probe")
}

func succeeds(command ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), toolPatience)
	defer cancel()
	var said strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = io.Discard, &said, time.Second
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s: %w: %.300s", strings.Join(command, " "), err, strings.TrimSpace(said.String()))
	}
	return nil
}
