package guest

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

var legacyRefusals = []refusal{
	{unix.SYS_CHMOD, 1, unix.S_ISUID},
	{unix.SYS_CREAT, 1, unix.S_ISUID},
	{unix.SYS_OPEN, 2, unix.S_ISUID},
	{unix.SYS_MKNOD, 1, unix.S_ISUID},
}

var legacyPretended = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN}

var legacyModeChanges = []uint32{unix.SYS_CHMOD}
