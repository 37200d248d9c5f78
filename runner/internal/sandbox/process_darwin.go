package sandbox

import "syscall"

// dieWithParent has no means on macOS. The guest still ends when the channel does.
func dieWithParent(*syscall.SysProcAttr) {}
