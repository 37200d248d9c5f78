package secret

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/secret/chatgpt"
	"github.com/agentspec/agentspec/internal/secret/login"
)

const (
	maxSize        = 120 << 10 // with its name, a value must fit one variable
	commandTimeout = 2 * time.Minute
)

// An absentError is why a source holds nothing, which an optional secret tolerates.
type absentError string

func (a absentError) Error() string { return string(a) }

// A reading is what a source held.
type reading struct {
	value   string
	expires time.Time // zero if the source does not say
	account string    // that of ChatGPT, which must be named beside its token
}

// read returns what a source holds. Its errors hold nothing of that.
func read(ctx context.Context, source plan.SecretSource, dir string) (reading, error) {
	switch {
	case source.Cloud == plan.Google:
		return readGoogle(ctx)
	case source.ChatGPT:
		session, err := chatgpt.Current(ctx, source.File)
		return reading{session.AccessToken, session.Expires, session.Account}, err
	}
	value, err := readText(ctx, source, dir)
	return reading{value: value}, err
}

func readText(ctx context.Context, source plan.SecretSource, dir string) (string, error) {
	var data []byte
	var err error
	switch {
	case source.Variable != "":
		data, err = readVariable(source)
	case source.File != "":
		data, err = fsutil.ReadRegular(source.File, maxSize)
		if errors.Is(err, fs.ErrNotExist) {
			err = absentError("there is no such file")
		}
	case source.Cloud == plan.AWS:
		return readAWS(ctx, source.Profile)
	case source.Keyring != "":
		return login.FromKeyring(ctx, source.Keyring)
	case len(source.Command) > 0:
		data, err = output(ctx, source.Command, dir)
	default:
		value, set := os.LookupEnv(source.Env)
		data = []byte(value)
		if !set {
			err = absentError("it is not set")
		}
	}
	if errors.Is(err, fsutil.ErrTooLarge) || len(data) > maxSize {
		err = advice.Errorf("mount a larger file in its place", "it is over %d KiB", maxSize>>10)
	}
	return string(data), err
}

func readVariable(source plan.SecretSource) ([]byte, error) {
	data, err := fsutil.ReadRegular(source.File, maxEnvFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, absentError("there is no such file")
	case errors.Is(err, fsutil.ErrTooLarge):
		return nil, fmt.Errorf("the file is over %d MiB", maxEnvFile>>20)
	case err != nil:
		return nil, err
	}
	value, err := variableOf(data, source.Variable)
	return []byte(value), err
}

// output drops the command's standard error, which may hold the value. A prompt can use /dev/tty.
func output(ctx context.Context, command []string, dir string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := program.Context{Dir: dir, Env: program.UserEnv(), SecretArgs: true}.Command(ctx, command[0], command[1:]...)
	out := &limitedBuffer{}
	cmd.Stdout = out
	cmd.WaitDelay = time.Second
	// A helper that leaves a daemon behind has still answered.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) && len(out.data) <= maxSize {
		return nil, advice.Wrap(err, "run that command yourself to see why it fails")
	}
	return out.data, nil
}

type limitedBuffer struct{ data []byte }

func (b *limitedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	if len(b.data) > maxSize {
		return 0, fsutil.ErrTooLarge
	}
	return len(p), nil
}
