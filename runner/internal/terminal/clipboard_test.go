package terminal

import (
	"bytes"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/vt"
)

// filtered returns what reaches the terminal of output that comes in writes of some size.
func filtered(output string, size int) string {
	var got bytes.Buffer
	w := &clipboardFilter{to: &got}
	for piece := range slices.Chunk([]byte(output), size) {
		_, _ = w.Write(piece)
	}
	return got.String()
}

func TestClipboardSequencesAreLeftOut(t *testing.T) {
	for name, sequence := range map[string]string{
		"ended by BEL":            "\x1b]52;c;eA==\a",
		"ended by ST":             "\x1b]52;c;eA==\x1b\\",
		"a query":                 "\x1b]52;c;?\a",
		"wrapped lines":           "\x1b]52;c;eA\r\n==\a",
		"C1 bytes":                "\x9d52;c;eA==\x9c",
		"C1 characters":           "\u009d52;c;eA==\u009c",
		"leading zeros":           "\x1b]00052;c;eA==\a",
		"many leading zeros":      "\x1b]" + strings.Repeat("0", 500) + "52;c;eA==\a",
		"a number that overflows": "\x1b]4294967348;c;eA==\a",
		"a sign":                  "\x1b]+52;c;eA==\a",
		"a control in the number": "\x1b]5\x002;c;eA==\a",
		"a second ESC":            "\x1b\x1b]52;c;eA==\a",
		"tmux":                    "\x1bPtmux;\x1b\x1b]52;c;eA==\a\x1b\\",
		"tmux in tmux":            "\x1bPtmux;\x1b\x1bPtmux;\x1b\x1b\x1b\x1b]52;c;eA==\a\x1b\x1b\\\x1b\\",
		"tmux in pieces":          "\x1bPtmux;\x1b\x1b\x1b\\\x1bPtmux;]52;c;eA==\a\x1b\\",
		"screen":                  "\x1bP\x1b]52;c;eA==\a\x1b\\",
		"screen in pieces":        "\x1bP\x1b]5\x1b\\\x1bP2;c;eA==\a\x1b\\",
		"kitty":                   "\x1b]5522;type=read;Lg==\x1b\\",
		"kitty's remote control":  "\x1bP@kitty-cmd{}\x1b\\",
		"iTerm2":                  "\x1b]1337;Copy=:eA==\a",
		"iTerm2's capture":        "\x1b]1337;CopyToClipboard=\a\x1b]1337;EndCopy\a",
		"iTerm2's older number":   "\x1b]50;CopyToClipboard=\a",
	} {
		for _, size := range []int{1, 2, 3, 4096} {
			if got := filtered("before"+sequence+"after", size); got != "beforeafter" {
				t.Errorf("%s, in writes of %d: %q", name, size, got)
			}
		}
	}
}

func TestOtherOutputPassesAtOnce(t *testing.T) {
	for _, output := range []string{
		"$ ", "]52;c;eA==\a", "“quoted”52;", "Ð ѝ52; 😝", "caf\xe9 ", "\x1b[31mred\x1b[m\x1b[?1049h\x1b(B\x1b7",
		"\x1b]0;title 52;\a", "\x1b]8;;https://a.test/\x1b\\link\x1b]8;;\x1b\\", "\x1b]11;?\a", "\x1b]112\a", "\x1b]104\x1b\\",
		"\x1b]520;x\a", "\x1b]1337;File=inline=1:eA==\a", "\x1b]1337;SetMark\a", "\x1b]P0ffffff",
		"\x1bP0;1q#0~\x1b\\", "\x1bP+q544e\x1b\\", "\x1bP$qm\x1b\\", "\x1b_Ga=q\x1b\\",
	} {
		for _, size := range []int{1, 4096} {
			if got := filtered(output, size); got != output {
				t.Errorf("%q in writes of %d became %q", output, size, got)
			}
		}
	}
}

// Outside UTF-8, the last byte of "Ý" starts an OSC.
func TestOutputCannotTakeTheTerminalOutOfUTF8(t *testing.T) {
	for _, sequence := range []string{"\x1b%@", "\x1b%/A", "\x1b\x1b%@", "\x1b%\x1b%@"} {
		for _, size := range []int{1, 4096} {
			if got := filtered("a"+sequence+"Ý52;", size); got != "aÝ52;" {
				t.Errorf("%q in writes of %d: %q", sequence, size, got)
			}
		}
	}
}

func TestAStrayByteSwallowsNoText(t *testing.T) {
	if got := filtered("a\x9d b\x90 c\x9d12x", 1); got != "a b c12x" {
		t.Errorf("got %q", got)
	}
}

func TestTheFilterHoldsLittle(t *testing.T) {
	for _, start := range []string{"\x1b", "\x1b]", "\x1b]52;", "\x1b]1337;", "\x1bP", "\x9d"} {
		for _, filler := range []string{"0", "A", "\x00", "\x1b"} {
			f := &clipboardFilter{to: io.Discard}
			_, _ = f.Write([]byte(start + strings.Repeat(filler, 10_000)))
			if held := len(f.header) + len(f.partial); held > 2*maxHeader {
				t.Errorf("%q and many %q: it holds %d bytes", start, filler, held)
			}
		}
	}
}

// lenient finds a clipboard sequence as the most forgiving of terminals would, once the controls that it skips are gone.
var (
	skipped = regexp.MustCompile(`[\x00-\x06\x08-\x17\x19\x1c-\x1f\x7f]`)
	lenient = regexp.MustCompile(`(?i)(\x1b[^ -~\x18\x1a]*\]|\x{9d})[ +]*0*(52;|5522;|(1337|50);(end)?copy)|\x1bPtmux;`)
)

// checkStreams sends two streams to one terminal, in turns of some size.
func checkStreams(t *testing.T, stdout, stderr string, size int) {
	t.Helper()
	var screen bytes.Buffer
	writers := []io.Writer{&clipboardFilter{to: &screen}, &clipboardFilter{to: &screen}}
	for at := 0; at < max(len(stdout), len(stderr)); at += size {
		for i, output := range []string{stdout, stderr} {
			_, _ = io.WriteString(writers[i], output[min(at, len(output)):min(at+size, len(output))])
		}
	}
	if found := lenient.Find(skipped.ReplaceAll(screen.Bytes(), nil)); found != nil {
		t.Fatalf("%q and %q in writes of %d gave %q", stdout, stderr, size, screen.String())
	}
	if whole, split := filtered(stdout, len(stdout)+1), filtered(stdout, size); whole != split {
		t.Fatalf("%q gave %q, but %q in writes of %d", stdout, whole, split, size)
	}
}

var fragments = []string{
	"\x1b", "\x1b", "]", "\x1b]", "\x1b]5", "5", "2", "2;", "52;", "0", ";", "\x1b]52;", "\x1b]0;", "1337;", "Co", "py=", "c;eA==",
	"\a", "\x1b\\", "\\", "\x9d", "\u009d", "\xc2", "\u009c", "\x00", "\n", "\x18", "\x7f", "é", "\x1bP", "P", "tmux;", "q", "x",
}

func randomOutput(random *rand.Rand) string {
	var b strings.Builder
	for range random.IntN(14) {
		b.WriteString(fragments[random.IntN(len(fragments))])
	}
	return b.String()
}

func TestNoMixOfFragmentsReachesTheClipboard(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		checkStreams(t, randomOutput(random), randomOutput(random), 1+random.IntN(6))
	}
}

func TestAnEmulatorGetsNoClipboardSequence(t *testing.T) {
	requests := 0
	emulator := vt.NewEmulator(20, 2)
	emulator.RegisterOscHandler(52, func([]byte) bool {
		requests++
		return true
	})
	random := rand.New(rand.NewPCG(3, 4))
	var outputs []string
	for range 2000 {
		outputs = append(outputs, randomOutput(random)+"\x1b\\")
	}
	output := strings.Join(outputs, "")
	_, _ = emulator.WriteString(filtered(output, 3))
	if requests > 0 {
		t.Errorf("the emulator got %d requests", requests)
	}
	_, _ = emulator.WriteString(output)
	if requests == 0 {
		t.Error("the unfiltered output has no request either")
	}
}

func FuzzClipboardFilter(f *testing.F) {
	f.Add("\x1b]5\x1b]52;\a2;c;eA==\a", "", uint8(0))
	f.Add("\x1b]5", "2;c;eA==\a", uint8(8))
	f.Add("\x1bé]52;c;eA==\a", "\xc2\x1b]52;\a\x9d52;", uint8(1))
	f.Add("\x1b]1337;Co\x1b", "py=:eA==\a", uint8(20))
	f.Fuzz(func(t *testing.T, stdout, stderr string, size uint8) { checkStreams(t, stdout, stderr, int(size)+1) })
}
