package vminit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// eventually waits for a device, which a driver may find a little after it is loaded.
func eventually(there func() bool) bool {
	for range 2000 {
		if there() {
			return true
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

// holding returns the directory of the first file that matches pattern and holds text, or "".
func holding(pattern, text string) string {
	files, _ := filepath.Glob(pattern)
	for _, file := range files {
		if data, _ := os.ReadFile(file); strings.TrimSpace(string(data)) == text {
			return filepath.Dir(file)
		}
	}
	return ""
}

// openChannel makes it the standard input and output: the serial port if the machine has one, and else vsock.
func openChannel() error {
	const consoleDevice = "0x0003"
	open := acceptVsock
	if holding("/sys/bus/virtio/devices/*/device", consoleDevice) != "" {
		open = openPort
	}
	fd, err := open()
	if err != nil {
		return fmt.Errorf("cannot open the channel; the kernel needs virtio_console for QEMU, or virtio vsock for Firecracker: %w", err)
	}
	if err := unix.Dup3(fd, 0, 0); err != nil {
		return err
	}
	if err := unix.Dup3(fd, 1, 0); err != nil {
		return err
	}
	return unix.Close(fd)
}

func openPort() (int, error) {
	var port string
	eventually(func() bool {
		port = holding("/sys/class/virtio-ports/*/name", inside.SerialPort)
		return port != ""
	})
	return unix.Open("/dev/"+filepath.Base(port), unix.O_RDWR, 0)
}

// acceptVsock takes one connection and stops listening, before any code of the image runs.
func acceptVsock() (int, error) {
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(listener)
	if err := unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: inside.VsockPort}); err != nil {
		return 0, err
	}
	if err := unix.Listen(listener, 1); err != nil {
		return 0, err
	}
	for {
		if fd, _, err := unix.Accept(listener); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}
