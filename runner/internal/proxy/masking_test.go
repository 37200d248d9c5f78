package proxy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/net/websocket"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/test/testenv"
)

// The tests of timing run on synctest's clock, which is exact and costs no real time.

func needlesOf(t *testing.T, value string) secret.Needles {
	t.Setenv("SECRET", value)
	secrets := []plan.Secret{{Name: "SECRET", Broker: []egress.Pattern{"api.test"}}}
	vault, err := secret.Open(t.Context(), secrets, map[string]plan.SecretSource{"SECRET": {Env: "SECRET"}}, "", "")
	testenv.Check(t, err)
	return vault.NeedlesOf("api.test")
}

// A piece is what one read or write carries, and when, from the start of the reply.
type piece struct {
	at   time.Duration
	data string
}

// A playback is a server that sends pieces at their times.
type playback struct {
	start  time.Time
	pieces []piece
}

func (p *playback) Read(buffer []byte) (int, error) {
	if len(p.pieces) == 0 {
		return 0, io.EOF
	}
	next := &p.pieces[0]
	time.Sleep(next.at - time.Since(p.start))
	n := copy(buffer, next.data)
	next.data = next.data[n:]
	if next.data == "" {
		p.pieces = p.pieces[1:]
	}
	return n, nil
}

// A recording is all that a client can see.
type recording struct {
	start  time.Time
	pieces []piece
	delay  time.Duration // that the client takes over each write
}

func (r *recording) Write(p []byte) (int, error) {
	r.pieces = append(r.pieces, piece{time.Since(r.start), string(p)})
	time.Sleep(r.delay)
	return len(p), nil
}

func joined(pieces []piece) string {
	var all strings.Builder
	for _, p := range pieces {
		all.WriteString(p.data)
	}
	return all.String()
}

// A form is one kind of reply, with the way in which a server wraps a message and the proxy masks the stream.
type form struct {
	wrap func(r *rand.Rand, message string) string
	mask func(dst io.Writer, src io.Reader, needles secret.Needles) error
}

func bodyForm(length int64, mediaType string, wrap func(string) string) form {
	reply := &http.Response{ContentLength: length, Header: http.Header{"Content-Type": {mediaType}}}
	return form{
		wrap: func(_ *rand.Rand, message string) string { return wrap(message) },
		mask: func(dst io.Writer, src io.Reader, needles secret.Needles) error {
			return maskBody(dst, src, reply, needles)
		},
	}
}

var forms = map[string]form{
	"known length": bodyForm(1, "text/plain", strings.Clone),
	"chunked":      bodyForm(-1, "text/plain", strings.Clone),
	"events":       bodyForm(-1, "text/event-stream; charset=utf-8", func(m string) string { return "data: " + m + "\n\n" }),
	"lines":        bodyForm(-1, "application/x-ndjson", func(m string) string { return m + "\n" }),
	"grpc": bodyForm(-1, "application/grpc+proto", func(m string) string {
		return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(m)))) + m
	}),
	"websocket": {
		wrap: fragmented,
		mask: func(dst io.Writer, src io.Reader, needles secret.Needles) error {
			return maskFrames(dst, bufio.NewReader(src), needles)
		},
	},
}

const pingOpcode = 0x9

func frame(final bool, opcode byte, payload string) string {
	return string(frameHeader{final, opcode, int64(len(payload))}.bytes()) + payload
}

// fragmented returns a message in frames of random sizes, some of them empty, with pings between them.
func fragmented(r *rand.Rand, message string) string {
	var frames strings.Builder
	opcode := byte(textOpcode)
	for r.IntN(4) > 0 {
		cut := r.IntN(len(message) + 1)
		frames.WriteString(frame(false, opcode, message[:cut]))
		frames.WriteString(pick(r, "", frame(true, pingOpcode, "ping")))
		message = message[cut:]
		opcode = continuation
	}
	return frames.String() + frame(true, opcode, message)
}

// seen returns what a client sees of a reply.
func (f form) seen(t *testing.T, needles secret.Needles, sent []piece, clientDelay time.Duration) []piece {
	client := &recording{delay: clientDelay}
	synctest.Test(t, func(t *testing.T) {
		client.start = time.Now()
		testenv.Check(t, f.mask(client, &playback{client.start, slices.Clone(sent)}, needles))
	})
	return client.pieces
}

// scattered cuts a stream at random, and has each piece come after one of pauses.
func scattered(r *rand.Rand, stream string, pauses ...time.Duration) []piece {
	var pieces []piece
	var at time.Duration
	for stream != "" {
		size := min(len(stream), 1+r.IntN(pick(r, 3, 30, 3000)))
		at += pick(r, pauses...)
		pieces = append(pieces, piece{at, stream[:size]})
		stream = stream[size:]
	}
	return pieces
}

func randomValue(r *rand.Rand) string {
	alphabet := pick(r, "abcdef0123456789", "ABCxyz019+/=", "abc \"<%\\\t")
	value := []byte("v")
	for range 12 + r.IntN(pick(r, 20, 240)) {
		value = append(value, alphabet[r.IntN(len(alphabet))])
	}
	return string(value) + "v"
}

// The text is what a sandbox would have a host repeat to test its guesses: parts of the values, plain and encoded.
func TestWhatIsSeenOfAReplyDoesNotDependOnTheSecret(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 60 {
		values := []string{randomValue(r), randomValue(r)}
		one := needlesOf(t, values[0])
		other := needlesOf(t, values[1])
		for _, name := range slices.Sorted(maps.Keys(forms)) {
			var stream string
			for range 1 + r.IntN(3) {
				var message string
				for range 1 + r.IntN(6) {
					value := pick(r, values...)
					guess := value[:r.IntN(len(value))]
					message += pick(r, "|", "|", " | ", "\n", strings.Repeat("|", 2000)) + pick(r, guess, guess, url.QueryEscape(guess), value[1:])
				}
				stream += forms[name].wrap(r, message)
			}
			sent := scattered(r, stream, 0, 0, holdPatience/3+1, 2*holdPatience)
			seen := forms[name].seen(t, one, sent, 0)
			if !slices.Equal(seen, forms[name].seen(t, other, sent, 0)) {
				t.Fatalf("%s: a client can tell %q from %q", name, values[0], values[1])
			}
			if name != "websocket" && joined(seen) != stream {
				t.Fatalf("%s: got %q, want %q", name, joined(seen), stream)
			}
		}
	}
}

// messagesIn returns the messages of a WebSocket stream, and fails if its frames are out of order.
func messagesIn(t *testing.T, stream string) []string {
	var messages []string
	begun := false
	for src := strings.NewReader(stream); src.Len() > 0; {
		f, err := readFrameHeader(src)
		testenv.Check(t, err)
		payload := make([]byte, f.length)
		_, err = io.ReadFull(src, payload)
		testenv.Check(t, err)
		switch {
		case f.opcode == pingOpcode && f.final && string(payload) == "ping":
			continue
		case f.opcode == textOpcode && !begun:
			messages = append(messages, string(payload))
		case f.opcode == continuation && begun:
			messages[len(messages)-1] += string(payload)
		default:
			t.Fatalf("the frame %+v is out of place in %q", f, stream)
		}
		begun = !f.final
	}
	if begun {
		t.Fatalf("the last message of %q does not end", stream)
	}
	return messages
}

func TestAValueIsMaskedHoweverItIsCut(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 60 {
		value := randomValue(r)
		needles := needlesOf(t, value)
		before := strings.Repeat("|", pick(r, 0, 5, 1500, 70_000))
		after := strings.Repeat("|", pick(r, 0, 5, 1530))
		want := before + strings.Repeat("*", len(value)) + after
		for _, name := range slices.Sorted(maps.Keys(forms)) {
			f := forms[name]
			pause := time.Hour
			if name == "chunked" {
				pause = 0 // the client is slow all the same
			}
			sent := scattered(r, f.wrap(r, before+value+after)+f.wrap(r, ""), 0, pause)
			got := joined(f.seen(t, needles, sent, time.Minute))
			if name == "websocket" && slices.Equal(messagesIn(t, got), []string{want, ""}) {
				continue
			}
			if name == "websocket" || got != f.wrap(r, want)+f.wrap(r, "") {
				t.Fatalf("%s: %q came as %q", name, value, strings.ReplaceAll(got, "|", ""))
			}
		}
	}
}

func TestAWholeMessageIsNotDelayed(t *testing.T) {
	needles := needlesOf(t, value)
	message := "it ends as the secret starts: " + value[:5]
	for name, stream := range map[string]string{
		"events":    forms["events"].wrap(nil, message),
		"lines":     forms["lines"].wrap(nil, message),
		"grpc":      forms["grpc"].wrap(nil, message),
		"chunked":   message + "\r",
		"websocket": frame(true, textOpcode, message),
	} {
		seen := forms[name].seen(t, needles, []piece{{0, stream}, {time.Hour, stream}}, 0)
		atOnce := slices.DeleteFunc(seen, func(p piece) bool { return p.at > 0 })
		if joined(atOnce) != stream {
			t.Errorf("%s: only %q came at once", name, joined(atOnce))
		}
	}

	ping := frame(true, pingOpcode, "ping")
	sent := []piece{{0, frame(false, textOpcode, "begun") + ping}, {time.Hour, frame(true, continuation, "")}}
	if seen := forms["websocket"].seen(t, needles, sent, 0); seen[0] != (piece{0, ping}) {
		t.Errorf("a ping waited for the message around it: %v", seen)
	}
}

func TestAnUnfinishedLineWaitsOnlyBriefly(t *testing.T) {
	needles := needlesOf(t, value)
	const step = holdPatience * 3 / 5
	for _, c := range []struct{ sent, want []piece }{
		{
			sent: []piece{{0, "name?"}, {time.Hour, "\n"}},
			want: []piece{{holdPatience, "name?"}, {time.Hour, "\n"}},
		},
		{ // A trickle passes by whole words, so the secret in it is not cut.
			sent: []piece{{0, "one"}, {step, " two"}, {2 * step, " " + value[:5]}, {3 * step, value[5:9]}, {4 * step, value[9:10]}, {5 * step, value[10:]}},
			want: []piece{{2 * step, "one two "}, {5 * step, strings.Repeat("*", len(value))}},
		},
	} {
		if seen := forms["chunked"].seen(t, needles, c.sent, 0); !slices.Equal(seen, c.want) {
			t.Errorf("got %v, want %v", seen, c.want)
		}
	}
}

func TestAReplyThatIsCutWithinAValueShowsNoneOfIt(t *testing.T) {
	needles := needlesOf(t, value)
	for name, f := range forms {
		stream := frame(true, textOpcode, value)
		if name != "websocket" {
			stream = f.wrap(nil, value)
		}
		cut := io.MultiReader(strings.NewReader(stream[:len(stream)-5]), iotest.ErrReader(io.ErrUnexpectedEOF))
		var out bytes.Buffer
		if err := f.mask(&out, cut, needles); err == nil || strings.Contains(out.String(), value[:3]) {
			t.Errorf("%s: got %q and %v", name, &out, err)
		}
	}
}

// Both ends are another implementation's, which checks the frames that the proxy writes.
func TestWebSocketMessagesAreMasked(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, websocket.Server{Handler: func(conn *websocket.Conn) {
		var padding string
		for websocket.Message.Receive(conn, &padding) == nil {
			_ = websocket.Message.Send(conn, padding+conn.Request().Header.Get("X-Api-Key"))
		}
	}}.ServeHTTP), rule("api.test"))
	config, err := websocket.NewConfig("wss://api.test/", "https://api.test/")
	testenv.Check(t, err)
	config.Header.Set("X-Api-Key", r.token)
	conn, err := websocket.NewClient(config, r.secure("api.test"))
	testenv.Check(t, err)
	for _, size := range []int{0, 200, 4085, 16375, 70_000} { // some put the value across the edge of a buffer
		padding := strings.Repeat(".", size)
		testenv.Check(t, websocket.Message.Send(conn, padding))
		var got string
		testenv.Check(t, websocket.Message.Receive(conn, &got))
		if got != padding+strings.Repeat("*", len(value)) {
			t.Errorf("after %d bytes came %q", size, strings.TrimLeft(got, "."))
		}
	}
}

func TestAHostConfirmsNoGuessAtAnotherHostsSecret(t *testing.T) {
	const guess = "the-other-hosts-value"
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/malformed" {
			echo(w, r)
			return
		}
		conn, _ := hijack(w)
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\n\r\n", r.URL.RawQuery)
	}), rule("api.test"))
	file := filepath.Join(t.TempDir(), "other")
	testenv.WriteFile(t, file, guess)
	t.Setenv("TOKEN", value)
	secrets := []plan.Secret{{Name: "TOKEN", Broker: []egress.Pattern{"api.test"}}, {Name: "OTHER", Broker: []egress.Pattern{"other.test"}}}
	var err error
	r.Vault, err = secret.Open(t.Context(), secrets, map[string]plan.SecretSource{"TOKEN": {Env: "TOKEN"}, "OTHER": {File: file}}, "", "")
	testenv.Check(t, err)

	stars := strings.Repeat("*", len(value))
	r.send("api.test", "GET /?"+guess+value).is(http.StatusOK, guess+stars)
	r.send("api.test", "GET /malformed?"+guess+value).is(http.StatusBadGateway, guess+stars)
}

func TestARangeCannotCutAValue(t *testing.T) {
	content := strings.Repeat("<", 3000) + value + strings.Repeat(">", 3000)
	masked := strings.Replace(content, value, strings.Repeat("*", len(value)), 1)
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if forced := r.URL.RawQuery; forced != "" {
			r.Header.Set("Range", "bytes="+forced)
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}), rule("api.test"))
	for asked, want := range map[string][2]int{
		"0-3004": {0, 3004}, "3005-": {3005, 6016}, "3002-3002": {3002, 3002}, "-3005": {3012, 6016}, "-9999": {0, 6016}, "6000-7000": {6000, 6016},
	} {
		a := r.send("api.test", "GET /", "Range: bytes="+asked).is(http.StatusPartialContent, "")
		described := a.Header.Get("Content-Range")
		if a.body != masked[want[0]:want[1]+1] || described != fmt.Sprintf("bytes %d-%d/6017", want[0], want[1]) {
			t.Errorf("%s gave %s: %q", asked, described, strings.Trim(a.body, "<>"))
		}
	}
	r.send("api.test", "GET /", "Range: bytes=6017-").is(http.StatusRequestedRangeNotSatisfiable, "")
	r.send("api.test", "GET /", "Range: bytes=0-3004,3005-").is(http.StatusOK, masked)

	// The server chooses another range than the proxy asked for.
	r.send("api.test", "GET /?0-3004").is(http.StatusBadGateway, "could not be masked")
	r.send("api.test", "GET /?0-3004,3005-3006").is(http.StatusBadGateway, "could not be masked")
	r.send("api.test", "GET /?3005-", "Range: bytes=3005-").is(http.StatusBadGateway, "could not be masked")
	if a := r.send("api.test", "GET /?0-3004", "Range: bytes=0-"); a.StatusCode != http.StatusPartialContent || strings.Trim(a.body, "<") != "" {
		t.Errorf("a range that the server shortened gave %s: %q", a.Status, strings.Trim(a.body, "<"))
	}
}

func TestOnlyAHostWithASecretIsAskedForNoCompression(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Accept-Encoding"], r.Header["Sec-Websocket-Extensions"], r.Header["Grpc-Accept-Encoding"], r.Header["Range"])
	}), rule("api.test"), rule("other.test", "GET /"))
	headers := []string{"Accept-Encoding: gzip", "Sec-WebSocket-Extensions: deflate", "Grpc-Accept-Encoding: gzip", "Range: items=0-9"}
	r.send("api.test", "GET /", headers...).is(http.StatusOK, "[identity] [] [] [items=0-9]")
	r.send("other.test", "GET /", headers...).is(http.StatusOK, "[gzip] [deflate] [gzip] [items=0-9]")
}
