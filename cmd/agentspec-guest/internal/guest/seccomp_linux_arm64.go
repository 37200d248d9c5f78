package guest

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// arm64 has only the *at forms of these calls.
var legacyRefusals []refusal

var legacyPretended []uint32

var legacyModeChanges []uint32
