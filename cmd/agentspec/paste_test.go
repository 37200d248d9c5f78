package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestAPastedImageReachesTheProgram(t *testing.T) {
	p := testenv.NewProject(t, runc, "host")
	var picture bytes.Buffer
	testenv.Check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	file := filepath.Join(p.Home, "Screen Shot.png")
	testenv.WriteFile(t, file, picture.String())
	const reader = `echo ready; read line; line=${line#*200~}; sha256sum "${line%???01~}" || echo unreadable`

	paste := func(shown string, args ...string) {
		t.Helper()
		term := p.OnTerminal(p.Command("agentspec", args...))
		term.Await("ready")
		term.Type("\x1b[200~'" + file + "'\x1b[201~\r")
		term.Await(shown)
		term.Wait().OK()
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(picture.Bytes()))
	paste(sum, "run", "--", "sh", "-c", reader)
	p.OnTerminal(p.Command("agentspec", "run", "-d", "--name", "going", "--", "sh", "-c", reader)).Wait().OK()
	defer p.Agentspec("stop", "going")
	paste(sum, "exec", "going", "--", "sh", "-c", reader)
	paste(sum, "attach", "going")

	testenv.WriteFile(t, filepath.Join(p.Home, ".config/agentspec/config.cue"), "terminal: clipboard: true\n")
	paste("unreadable", "run", "--", "sh", "-c", reader)
}
