package terminal

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

func TestOutputThatWaitsLeavesTheSameScreen(t *testing.T) {
	size := channel.Size{Columns: 80, Rows: 24}
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"\x1b[31m", "\x1b[38;5;208m", "\x1b[4m", "\x1b[24m", "é漢", "\t", "\r", "\r\n", "\r\n", strings.Repeat("text ", 40)}
	output := []byte("first\r\n\x1b[7m\x1b[0m\x1b[1m") // Only the dropped lines say that all is bold.
	for len(output) < trimEvery {
		output = append(output, strings.Repeat("long ", 20_000)+"\r\n"...)
	}
	output = output[:trimEvery*6/10]
	for line := 0; len(output) < trimEvery*11/10; line++ {
		output = fmt.Append(output, pieces[random.IntN(len(pieces))], line)
	}
	waiting, direct := NewConsole(size, io.Discard), NewConsole(size, io.Discard)
	defer waiting.Close()
	defer direct.Close()
	_, _ = direct.emulator.Write(output)
	for rest := output; len(rest) > 0; {
		n, _ := waiting.Write(rest[:min(len(rest), 1+random.IntN(300))])
		rest = rest[n:]
	}
	if kept := len(waiting.unseen.data); kept == 0 || kept > trimEvery*3/4 {
		t.Errorf("%d bytes wait", kept)
	}
	if !bytes.Equal(waiting.redraw(), direct.redraw()) {
		t.Error("the screens differ")
	}
}

func TestAQueryBehindWaitingOutputIsAnswered(t *testing.T) {
	c := NewConsole(channel.Size{Columns: 80, Rows: 24}, io.Discard)
	defer c.Close()
	for _, part := range []string{"one\r\n\x1b[31mtwo\x1b", "[6", "n"} {
		_, _ = io.WriteString(c, part)
	}
	answer := make([]byte, 64)
	if n, _ := c.Read(answer); string(answer[:n]) != "\x1b[2;4R" {
		t.Errorf("got %q", answer[:n])
	}
}

func TestAQueryIsAnsweredWhereverItIsSplit(t *testing.T) {
	for _, output := range []string{"\x1b[H\x1b[6n", "\x1b[>c", "é\x9b6n", "\x1b[?25$p", "\x1b]11;?\x1b\\"} {
		for at := range len(output) {
			c := NewConsole(channel.Size{Columns: 80, Rows: 24}, io.Discard)
			_, _ = io.WriteString(c, output[:at])
			_, _ = io.WriteString(c, output[at:])
			if len(c.unseen.data) > 0 {
				t.Errorf("after %q, %q waits", output[:at], c.unseen.data)
			} else if n, _ := c.Read(make([]byte, 64)); n == 0 {
				t.Errorf("%q has no answer", output)
			}
			c.Close()
		}
	}
}
