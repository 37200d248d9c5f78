package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// ask returns one line from the terminal, in lower case. At the end of input, or if ctx ends, it returns "q".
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

// confirm asks a question whose answer is no unless the user types yes.
func confirm(ctx context.Context, question string) bool { return isYes(ask(ctx, question+" [y/N]")) }

func isYes(answer string) bool { return answer == "y" || answer == "yes" }
