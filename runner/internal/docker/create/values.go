package create

import (
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/internal/base/lazy"
)

const (
	maxWord      = 1024
	maxPath      = 4096
	maxArguments = 4096
	maxArgument  = 128<<10 - 1 // Linux takes no longer argument or variable.
	maxLabels    = 512
	maxLabelText = 256 << 10 // This bounds all labels together.
)

// The error of each check here continues a sentence that begins with the name of a field.

func optional(check func(string) error) func(string) error {
	return func(text string) error {
		if text == "" {
			return nil
		}
		return check(text)
	}
}

func checkWord(word string) error {
	if len(word) > maxWord || strings.ContainsFunc(word, unicode.IsControl) {
		return fmt.Errorf("must have at most %d bytes, and no control character", maxWord)
	}
	return nil
}

var hostName = lazy.Regexp(`^[a-zA-Z0-9_][a-zA-Z0-9_.-]*$`)

func checkHostName(name string) error {
	if len(name) > 253 || !hostName().MatchString(name) {
		return fmt.Errorf("has %.80q, but a name has at most 253 letters, digits and _.-", name)
	}
	return nil
}

func checkDir(dir string) error {
	if dir != "" && !path.IsAbs(dir) || len(dir) > maxPath || strings.Contains(dir, "\x00") {
		return fmt.Errorf("is %.80q, but it must be an absolute path of at most %d bytes", dir, maxPath)
	}
	return nil
}

func checkArguments(args []string) error {
	if len(args) > maxArguments {
		return fmt.Errorf("has more than %d entries", maxArguments)
	}
	for _, arg := range args {
		if len(arg) > maxArgument || strings.Contains(arg, "\x00") {
			return errors.New("has an entry with a NUL or of 128 KiB or more; send such data in a file")
		}
	}
	return nil
}

// checkEnv accepts NAME=VALUE, and a bare NAME, which unsets a variable of the image.
func checkEnv(env []string) error {
	if slices.ContainsFunc(env, func(v string) bool { return v == "" || v[0] == '=' }) {
		return errors.New("has a variable with no name")
	}
	return checkArguments(env)
}

func checkLabels(labels map[string]string) error {
	size := 0
	for key, text := range labels {
		size += len(key) + len(text)
	}
	if len(labels) > maxLabels || size > maxLabelText {
		return fmt.Errorf("can have at most %d entries, of %d KiB together", maxLabels, maxLabelText>>10)
	}
	return nil
}

func checkCount(n int) error {
	if n < 0 {
		return errors.New("cannot be negative")
	}
	return nil
}

func checkStopTimeout(seconds *int) error {
	if *seconds < math.MinInt32 || *seconds > math.MaxInt32 {
		return errors.New("is out of range; use -1 to wait without end")
	}
	return nil
}

func checkPeriod(d time.Duration) error {
	if d != 0 && d < container.MinimumDuration {
		return fmt.Errorf("is in nanoseconds, and cannot be less than %s", container.MinimumDuration)
	}
	return nil
}

func checkHealthTest(test []string) error {
	switch {
	case len(test) == 0 || test[0] == "NONE":
	case len(test) == 1 || test[0] != "CMD" && test[0] != "CMD-SHELL":
		return errors.New(`must be ["NONE"], or "CMD" or "CMD-SHELL" and then a command`)
	}
	return checkArguments(test)
}

func checkConsoleSize(size [2]uint) error {
	if max(size[0], size[1]) > math.MaxUint16 {
		return fmt.Errorf("can have at most %d rows and columns", math.MaxUint16)
	}
	return nil
}

func checkSignal(signal string) error {
	_, err := Signal(signal)
	return err
}

// signals are those of Linux on amd64 and arm64, in order from 1.
const signals = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT " +
	"CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"

// Signal returns a name such as "SIGTERM" for each way in which Docker spells a standard signal, such as "term" and "15".
func Signal(signal string) (string, error) {
	names := strings.Fields(signals)
	if number, err := strconv.Atoi(signal); err == nil && number >= 1 && number <= len(names) {
		return "SIG" + names[number-1], nil
	}
	if name := strings.TrimPrefix(strings.ToUpper(signal), "SIG"); slices.Contains(names, name) {
		return "SIG" + name, nil
	}
	return "", fmt.Errorf("%.40q is an invalid signal here; use a standard one, such as SIGTERM", signal)
}
