package guest

import (
	"errors"
	"io"
	"syscall"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

var errLinuxOnly = errors.New("on macOS the guest is always hosted")

func (*guest) enclose(channel.Process, *syscall.SysProcAttr) (string, error) { return "", errLinuxOnly }

func (*guest) encloseService(*channel.Process, *syscall.SysProcAttr) (string, error) {
	return "", errLinuxOnly
}

func confine(channel.Process) error { return errLinuxOnly }

func shareRoot() {}

func isOldGVisor() bool { return false }

func mendOldGVisor(entry) error { return errLinuxOnly }

func (*guest) newDiscipline(*streams, io.Writer) (lineDiscipline, error) {
	return nil, errLinuxOnly
}

type sudoState struct{}

func (*guest) offerSudo(channel.Start) error { return nil }

func (*guest) adaptToRoot(*channel.Process) {}
