package guest

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// mendStatx works round a fault of the gVisor in Debian 12, which refuses
// AT_NO_AUTOMOUNT. GNU ls -l and stat always pass that flag, and so fail on every
// file. Where the fault shows, glibc is made to preload a statx that clears it.
// If that cannot be set up, the sandbox is as good as it was.
func mendStatx() {
	var st unix.Statx_t
	if runtime.GOARCH != "amd64" || !errors.Is(unix.Statx(unix.AT_FDCWD, "/", unix.AT_NO_AUTOMOUNT, 0, &st), unix.EINVAL) {
		return
	}
	const library, list = "/etc/agentspec-statx.so", "/etc/ld.so.preload"
	if os.WriteFile(library, statxLibrary(), 0o755) == nil {
		others, _ := os.ReadFile(list)
		_ = os.WriteFile(list, append([]byte(library+"\n"), others...), 0o644)
	}
}

// statxLibrary returns the smallest shared object for amd64 that does
//
//	int statx(fd, path, flags, mask, buf) { return syscall(SYS_statx, fd, path, flags & ~AT_NO_AUTOMOUNT, mask, buf); }
//
// It is laid out here because the guest is built without a C compiler.
func statxLibrary() []byte {
	// The offsets of the parts, which are also their addresses.
	const dynamicAt, symbolsAt, relocationAt, hashAt, namesAt, codeAt, slotAt, size = 0x100, 0x1a0, 0x200, 0x220, 0x240, 0x260, 0x280, 0x288
	const names, statxName, syscallName = "\x00statx\x00syscall\x00", 1, 7
	code := []byte{
		0x4d, 0x89, 0xc1, // mov r9, r8
		0x49, 0x89, 0xc8, // mov r8, rcx
		0x89, 0xd1, // mov ecx, edx
		0x80, 0xe5, 0xf7, // and ch, ~(AT_NO_AUTOMOUNT >> 8)
		0x48, 0x89, 0xf2, // mov rdx, rsi
		0x48, 0x63, 0xf7, // movsxd rsi, edi
		0xbf, 0x4c, 0x01, 0x00, 0x00, // mov edi, SYS_statx
		0xff, 0x25, // jmp [rip + ...]: to the address that the loader puts in the slot
	}
	code = binary.LittleEndian.AppendUint32(code, uint32(slotAt-codeAt-len(code)-4))

	var file bytes.Buffer
	function := elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC)
	place(&file, 0, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
		Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 3,
	})
	place(&file, 64, []elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W | elf.PF_X), Filesz: size, Memsz: size, Align: 0x1000},
		{Type: uint32(elf.PT_DYNAMIC), Flags: uint32(elf.PF_R | elf.PF_W), Off: dynamicAt, Vaddr: dynamicAt, Filesz: symbolsAt - dynamicAt, Memsz: symbolsAt - dynamicAt},
		{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)},
	})
	place(&file, dynamicAt, []elf.Dyn64{
		{Tag: int64(elf.DT_HASH), Val: hashAt},
		{Tag: int64(elf.DT_STRTAB), Val: namesAt}, {Tag: int64(elf.DT_STRSZ), Val: uint64(len(names))},
		{Tag: int64(elf.DT_SYMTAB), Val: symbolsAt}, {Tag: int64(elf.DT_SYMENT), Val: elf.Sym64Size},
		{Tag: int64(elf.DT_RELA), Val: relocationAt}, {Tag: int64(elf.DT_RELASZ), Val: 24}, {Tag: int64(elf.DT_RELAENT), Val: 24},
	})
	place(&file, symbolsAt, []elf.Sym64{{}, {Name: statxName, Info: function, Shndx: 1, Value: codeAt}, {Name: syscallName, Info: function}})
	place(&file, relocationAt, elf.Rela64{Off: slotAt, Info: elf.R_INFO(2, uint32(elf.R_X86_64_GLOB_DAT))})
	place(&file, hashAt, []uint32{1, 3, 1, 0, 0, 0}) // one bucket, three symbols, and the bucket holds statx
	place(&file, namesAt, []byte(names))
	place(&file, codeAt, code)
	place(&file, slotAt, uint64(0))
	return file.Bytes()
}

// place pads file to offset, and appends a value of fixed size.
func place[T any](file *bytes.Buffer, offset int, value T) {
	file.Write(make([]byte, offset-file.Len()))
	_ = binary.Write(file, binary.LittleEndian, value)
}
