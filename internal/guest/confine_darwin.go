package guest

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/agentspec/agentspec/internal/channel"
)

var errLinuxOnly = errors.New("on macOS the guest is always hosted")

func (*guest) enclose(channel.Process, *syscall.SysProcAttr) (string, error) { return "", errLinuxOnly }

func confine(channel.Process) error { return errLinuxOnly }

func newDiscipline(_, _ *os.File, _ io.Writer) (lineDiscipline, error) { return nil, errLinuxOnly }
