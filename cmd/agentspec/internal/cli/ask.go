package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// ask returns one line from the terminal, in lower case. At the end of input it is "q".
func ask(ctx context.Context, question string) string {
	fmt.Fprint(os.Stderr, question, " ")
	answer := make(chan string, 1)
	go func() {
		line := make([]byte, 256) // a terminal gives one line a read, so nothing meant for the command is taken
		if n, _ := os.Stdin.Read(line); n > 0 {
			answer <- strings.ToLower(strings.TrimSpace(string(line[:n])))
		} else {
			answer <- "q"
		}
	}()
	select {
	case a := <-answer:
		return a
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
		return "q"
	}
}

func confirm(ctx context.Context, question string) bool {
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line := make([]byte, 256) // a terminal gives one line a read, so nothing meant for the command is taken
		n, _ := os.Stdin.Read(line)
		answer <- strings.ToLower(strings.TrimSpace(string(line[:n])))
	}()
	select {
	case a := <-answer:
		return a == "y" || a == "yes"
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
		return false
	}
}
