package host

import (
	"context"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/program"
)

func tryUserNamespace(guest string) error {
	cmd := program.Context{}.Command(context.Background(), guest, "find", "/")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
	return cmd.Run()
}
