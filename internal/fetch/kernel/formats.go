package kernel

import (
	"archive/tar"
	"bufio"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

var errNoKernel = advice.Errorf("docs/targets.md says where to get one",
	"it is not a Linux kernel for amd64 or arm64, nor a Debian package that holds one")

// drivers are the modules that each kind of machine may need, with those that they depend on.
var drivers = map[Machine]string{
	Virtio: fileSystems + `virtio virtio_ring virtio_mmio virtio_pci virtio_pci_modern_dev virtio_pci_legacy_dev
		virtio_blk virtio_console rng-core virtio-rng vsock vmw_vsock_virtio_transport_common vmw_vsock_virtio_transport`,
	PC: fileSystems + `ata_piix libata sd_mod scsi_mod scsi_common
		t10-pi crc-t10dif crct10dif_common crct10dif_generic crc64 crc64-rocksoft crc64_rocksoft_generic`,
}

const fileSystems = "overlay ext4 jbd2 mbcache crc16 crc32c_generic "

// A keeper takes some of a package's modules.
type keeper struct {
	names []string
	keep  func(name string, module io.Reader) error
}

// decompress tells the format from the first bytes. Data in no known format is passed on as it is.
func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	switch magic, _ := buffered.Peek(4); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case string(magic) == "\xfd7zX":
		return xz.NewReader(buffered, 128<<20)
	case string(magic) == "\x28\xb5\x2f\xfd":
		return zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	case string(magic) == "\x02\x21\x4c\x18":
		return lz4.NewReader(buffered), nil
	}
	return buffered, nil
}

func inflate(r io.Reader) ([]byte, error) {
	plain, err := decompress(r)
	if err != nil {
		return nil, err
	}
	return fsutil.ReadAll(plain, maxSize)
}

// open returns the kernel that data is or holds. If k is set, it gets a package's drivers.
func open(data []byte, k *keeper) (image []byte, err error) {
	if members, isPackage := bytes.CutPrefix(data, []byte("!<arch>\n")); isPackage {
		image, err = fromPackage(members, k)
	} else {
		image, err = inflate(bytes.NewReader(data))
	}
	if err == nil && platformOf(image) == "" {
		err = errNoKernel
	}
	return image, err
}

// fromPackage looks for the files' archive. See deb(5) and ar(5).
func fromPackage(members []byte, k *keeper) ([]byte, error) {
	const (
		header = 60
		sizeAt = 48
	)
	for len(members) >= header {
		size, err := strconv.Atoi(strings.TrimSpace(string(members[sizeAt : sizeAt+10])))
		if err != nil || size < 0 || size > len(members)-header {
			break
		}
		if bytes.HasPrefix(members, []byte("data.tar")) {
			files, err := decompress(bytes.NewReader(members[header : header+size]))
			if err != nil {
				return nil, err
			}
			return fromArchive(tar.NewReader(io.LimitReader(files, 8*maxSize)), k)
		}
		members = members[min(len(members), header+size+size%2):]
	}
	return nil, errNoKernel
}

func fromArchive(files *tar.Reader, k *keeper) (image []byte, _ error) {
	for image == nil || k != nil {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		name, _, isModule := strings.Cut(path.Base(h.Name), ".ko")
		switch {
		case h.Typeflag != tar.TypeReg:
		case strings.HasPrefix(name, "vmlinuz") && image == nil:
			image, err = inflate(files)
		case isModule && k != nil && slices.Contains(k.names, name):
			var module []byte
			module, err = inflate(files)
			if err == nil {
				err = k.keep(name+".ko", bytes.NewReader(module))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return image, nil
}

func hasAt(data []byte, offset int, magic string) bool {
	return len(data) > offset && bytes.HasPrefix(data[offset:], []byte(magic))
}

// The places in a bzImage's header. See Documentation/arch/x86/boot.rst in Linux.
const (
	setupSectorsAt = 0x1f1
	bzImageMagicAt = 0x202
	payloadAt      = 0x248
	headerEnd      = 0x250
)

func platformOf(image []byte) plan.Platform {
	switch {
	case len(image) < headerEnd:
		return ""
	case hasAt(image, bzImageMagicAt, "HdrS"):
		return plan.AMD64
	case hasAt(image, 0x38, "ARM\x64"):
		return plan.ARM64
	}
	// Any program is an ELF file; only a kernel is linked into the top half of memory.
	f, err := elf.NewFile(bytes.NewReader(image))
	inTopHalf := func(p *elf.Prog) bool { return p.Vaddr >= 1<<63 }
	if err == nil && f.Machine == elf.EM_X86_64 && slices.ContainsFunc(f.Progs, inTopHalf) {
		return plan.AMD64
	}
	return ""
}

// uncompressed returns the ELF file within a bzImage, and any other image as it is.
func uncompressed(image []byte) ([]byte, error) {
	if !hasAt(image, bzImageMagicAt, "HdrS") {
		return image, nil
	}
	order := binary.LittleEndian
	start := (int(image[setupSectorsAt])+1)*512 + int(order.Uint32(image[payloadAt:]))
	end := start + int(order.Uint32(image[payloadAt+4:]))
	if end > len(image) || end-start < 8 || order.Uint32(image[end-4:]) > maxSize {
		return nil, errNoKernel
	}
	r, err := decompress(bytes.NewReader(image[start:end]))
	if err != nil {
		return nil, err
	}
	plain := make([]byte, order.Uint32(image[end-4:])) // The payload ends in its uncompressed size.
	_, err = io.ReadFull(r, plain)
	if err == nil && !hasAt(plain, 0, elf.ELFMAG) {
		err = errors.New("it is compressed with none of gzip, xz, zstd and lz4")
	}
	return plain, err
}

// bootsDirectly reports whether an ELF kernel has the note for a PVH entry point, with which QEMU spares it uncompressing itself.
func bootsDirectly(plain []byte) bool {
	f, err := elf.NewFile(bytes.NewReader(plain))
	return err == nil && slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool {
		if p.Type != elf.PT_NOTE {
			return false
		}
		notes, _ := fsutil.ReadAll(p.Open(), 1<<20)
		return bytes.Contains(notes, []byte("\x12\x00\x00\x00Xen\x00"))
	})
}
