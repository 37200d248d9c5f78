package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

func init() { programs["firecracker"], programs["jailer"] = firecracker, jailer }

var machineID = regexp.MustCompile(`^[A-Za-z0-9-]{1,64}$`)

// jailer changes the directory and the user as the real one does, but not the root, which has no QEMU in it.
func jailer(args []string) error {
	flags := flag.NewFlagSet("jailer", flag.ContinueOnError)
	id, program, base := flags.String("id", "", ""), flags.String("exec-file", "", ""), flags.String("chroot-base-dir", "/srv/jailer", "")
	uid, gid := flags.Int("uid", 0, ""), flags.Int("gid", 0, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *uid == 0 || *gid == 0 {
		return errors.New("--uid and --gid are required")
	}
	resolved, err := filepath.EvalSymlinks(*program)
	if err != nil {
		return err
	}
	if err := os.Chdir(filepath.Join(*base, filepath.Base(resolved), *id, "root")); err != nil {
		return err
	}
	files, _ := os.ReadDir(".")
	for _, f := range files {
		if f.Type()&os.ModeSymlink != 0 {
			return fmt.Errorf("%s leads out of the jail", f.Name())
		}
	}
	if err := syscall.Setgroups(nil); err != nil {
		return err
	}
	if err := syscall.Setgid(*gid); err != nil {
		return err
	}
	if err := syscall.Setuid(*uid); err != nil {
		return err
	}
	return firecracker(append([]string{"--id", *id}, flags.Args()...)) // the real one copies that program into the jail
}

type machine struct {
	Boot struct {
		Kernel string `json:"kernel_image_path"`
		Initrd string `json:"initrd_path"`
		Args   string `json:"boot_args"`
	} `json:"boot-source"`
	Drives []struct {
		Path     string `json:"path_on_host"`
		ReadOnly bool   `json:"is_read_only"`
	}
	Size struct {
		CPUs   int `json:"vcpu_count"`
		Memory int `json:"mem_size_mib"`
	} `json:"machine-config"`
	Vsock struct {
		Socket string `json:"uds_path"`
	}
}

// firecracker boots what its configuration names under QEMU, whose serial port stands for the guest's vsock port.
func firecracker(args []string) error {
	if len(args) == 1 && args[0] == "--version" {
		fmt.Println("Firecracker v" + version("1.13.1"))
		return nil
	}
	flags := flag.NewFlagSet("firecracker", flag.ContinueOnError)
	id, file, noAPI := flags.String("id", "anonymous-instance", ""), flags.String("config-file", "", ""), flags.Bool("no-api", false, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if !machineID.MatchString(*id) || !*noAPI || flags.NArg() > 0 {
		return errors.New("bad arguments")
	}
	var m machine
	data, err := os.ReadFile(*file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return err
	}
	if kernel, _ := os.ReadFile(m.Boot.Kernel); !bytes.HasPrefix(kernel, []byte("\x7fELF")) {
		return errors.New("the kernel is not an uncompressed ELF file")
	}
	qemu := exec.Command("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none", "-accel", "tcg", "-machine", "q35",
		"-smp", strconv.Itoa(m.Size.CPUs), "-m", strconv.Itoa(m.Size.Memory), "-kernel", m.Boot.Kernel, "-initrd", m.Boot.Initrd, "-append", m.Boot.Args+" root=/dev/vda ro",
		"-device", "virtio-rng-pci", "-chardev", "stdio,id=c,signal=off", "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=c,name="+inside.SerialPort)
	for _, d := range m.Drives {
		qemu.Args = append(qemu.Args, "-drive", fmt.Sprintf("if=virtio,format=raw,cache=unsafe,readonly=%v,file=%s", d.ReadOnly, d.Path))
	}
	runtime.LockOSThread()
	qemu.Stderr, qemu.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	in, err := qemu.StdinPipe()
	if err != nil {
		return err
	}
	out, err := qemu.StdoutPipe()
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", m.Vsock.Socket)
	if err != nil {
		return err
	}
	if err := qemu.Start(); err != nil {
		return err
	}
	return serveVsock(listener, in, bufio.NewReader(out))
}

// serveVsock hangs up on each caller until the guest is there, and on any that asks for another port.
func serveVsock(listener net.Listener, in io.Writer, out *bufio.Reader) error {
	listening := make(chan struct{})
	go func() {
		if _, err := out.Peek(1); err != nil {
			os.Exit(0) // as after a panic of the guest
		}
		close(listening)
	}()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		caller := bufio.NewReader(conn)
		line, _ := caller.ReadString('\n')
		select {
		case <-listening:
			if line == fmt.Sprintf("CONNECT %d\n", inside.VsockPort) {
				go func() { _, _ = io.Copy(in, caller) }()
				first, _ := out.ReadString('\n') // in one write with the answer, as may happen
				fmt.Fprint(conn, "OK 1073741824\n"+first)
				_, err = io.Copy(conn, out)
				return err
			}
		default:
		}
		conn.Close()
	}
}
