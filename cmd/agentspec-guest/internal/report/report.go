// Package report is the guest's mode with which an agent, or one of its hooks, tells the runner of its turns.
package report

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// patience bounds how long a report can hold up an agent.
const patience = 5 * time.Second

var errUsage = errors.New("usage: report working|waiting [MESSAGE | --prompt TEXT | --hook]")

// Main sends the report that its arguments describe.
func Main(args []string) (int, error) {
	report, err := parse(args)
	if err != nil {
		return 1, err
	}
	if err := send(report); err != nil {
		return 1, fmt.Errorf("cannot report to agentspec: %w", err)
	}
	return 0, nil
}

func parse(args []string) (inside.Report, error) {
	if len(args) == 0 {
		return inside.Report{}, errUsage
	}
	report := inside.Report{Activity: inside.Activity(args[0])}
	if report.Activity != inside.Working && report.Activity != inside.Waiting {
		return report, errUsage
	}
	switch rest := args[1:]; {
	case len(rest) == 0:
	case len(rest) == 1 && rest[0] == "--hook":
		event := readEvent(os.Stdin)
		report = event.report(report.Activity)
	case len(rest) == 2 && rest[0] == "--prompt":
		report.Prompt = rest[1]
	case len(rest) == 1:
		report.Message = rest[0]
	default:
		return report, errUsage
	}
	return report, nil
}

// send writes the request by hand, since net/http would add megabytes to the guest.
func send(report inside.Report) error {
	report.Prompt = report.Prompt[:min(len(report.Prompt), inside.MaxReportText)]
	report.Message = report.Message[:min(len(report.Message), inside.MaxReportText)]
	body, err := json.Marshal(report)
	if err != nil {
		return err
	}
	address, login := proxy()
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	const request = "POST http://%[1]s/ HTTP/1.1\r\nHost: %[1]s\r\nConnection: close\r\n%sContent-Length: %d\r\n\r\n%s"
	if _, err := fmt.Fprintf(conn, request, inside.ReportHost, login, len(body), body); err != nil {
		return err
	}
	status, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return err
	}
	if !strings.HasPrefix(status, "HTTP/1.1 204") {
		return fmt.Errorf("it answers %q", strings.TrimSpace(status))
	}
	return nil
}

// proxy returns the proxy's address. Where that is on the host's loopback, it also returns the header with its token.
func proxy() (address, login string) {
	u, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil || u.User.Username() != "agentspec" {
		return inside.ProxyAddress, ""
	}
	return u.Host, "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.String())) + "\r\n"
}
