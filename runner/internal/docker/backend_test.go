package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// A memory is a backend whose sandboxes are maps of files, and whose programs are functions.
type memory struct {
	outputFirst bool // A container prints a line before its start returns.

	workspace *memoryFiles

	mu        sync.Mutex
	sandboxes map[string]*memorySandbox // by the container's first name
	open      int
	mostOpen  int
	ports     map[uint16]func() (net.Conn, error)
	stall     chan struct{} // If this is set, Open sends on it and then waits to be cancelled.
}

func newMemory() *memory {
	return &memory{
		workspace: newMemoryFiles("/workspace"),
		sandboxes: map[string]*memorySandbox{},
		ports:     map[uint16]func() (net.Conn, error){},
	}
}

func (m *memory) Pull(_ context.Context, reference string) (*Image, error) {
	switch {
	case strings.Contains(reference, "denied"):
		return nil, fmt.Errorf("%s is %w", reference, ErrDenied)
	case strings.Contains(reference, "missing"):
		return nil, fs.ErrNotExist
	}
	name := repository(reference)
	image := &Image{Reference: reference, ID: digest.FromString(name), Manifest: digest.FromString("manifest of " + name), Size: 1}
	image.Config.OS = "linux"
	image.Config.Architecture = "amd64"
	image.Config.Config.Cmd = []string{"sleep"}
	image.Config.Config.Env = []string{"FROM=image"}
	image.Config.Config.ExposedPorts = map[string]struct{}{"80/tcp": {}}
	return image, nil
}

func (m *memory) Open(ctx context.Context, config SandboxConfig) (Sandbox, error) {
	if m.stall != nil {
		m.stall <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	}
	s := &memorySandbox{memoryFiles: newMemoryFiles("/tmp"), memory: m, config: config}
	s.alive, s.end = context.WithCancel(context.Background())
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sandboxes[config.Name] = s
	m.open++
	m.mostOpen = max(m.mostOpen, m.open)
	return s, nil
}

func (m *memory) sandbox(name string) *memorySandbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sandboxes[name]
}

// inUse returns how many sandboxes are open, and how many ports published.
func (m *memory) inUse() [2]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return [2]int{m.open, len(m.ports)}
}

func (m *memory) Workspace() string     { return "/workspace" }
func (m *memory) WorkspaceFiles() Files { return m.workspace }

func (m *memory) Publish(port uint16, dial func() (net.Conn, error)) (uint16, func(), error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if port == 0 {
		for port = 40000; m.ports[port] != nil; {
			port++
		}
	}
	if m.ports[port] != nil {
		return 0, nil, errors.New("address already in use")
	}
	m.ports[port] = dial
	return port, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.ports, port)
	}, nil
}

type memorySandbox struct {
	*memoryFiles
	memory *memory
	config SandboxConfig
	alive  context.Context
	end    context.CancelFunc

	runMu   sync.Mutex
	running context.Context // It ends with the container's own command.
	names   []string
}

func (s *memorySandbox) Start(command Command, names []string) (Process, error) {
	s.runMu.Lock()
	defer s.runMu.Unlock()
	running, exited := context.WithCancel(s.alive)
	s.running = running
	s.names = names
	if s.memory.outputFirst {
		fmt.Fprintln(command.Stdout, "first")
	}
	return s.begin(running, command, exited)
}

func (s *memorySandbox) Exec(command Command) (Process, error) {
	s.runMu.Lock()
	defer s.runMu.Unlock()
	return s.begin(s.running, command, func() {})
}

// Dial connects to a server that says where it is.
func (s *memorySandbox) Dial(port uint16) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		fmt.Fprintf(server, "%s:%d", s.config.Name, port)
	}()
	return client, nil
}

func (s *memorySandbox) Listening(context.Context) ([]uint16, error) { return []uint16{9000}, nil }
func (s *memorySandbox) Gone() <-chan struct{}                       { return s.alive.Done() }

func (s *memorySandbox) Close() {
	s.end()
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	s.memory.open--
}

type memoryProcess struct {
	ctx     context.Context
	kill    context.CancelFunc
	signals chan string
	sizes   chan channel.Size
	done    chan struct{}
	status  int
}

func (s *memorySandbox) begin(ctx context.Context, command Command, exited func()) (Process, error) {
	if command.Args[0] == "absent" {
		exited()
		return nil, &StartError{Status: 127, Reason: "it is not on the PATH"}
	}
	p := &memoryProcess{signals: make(chan string, 1), sizes: make(chan channel.Size, 1), done: make(chan struct{})}
	p.ctx, p.kill = context.WithCancel(ctx)
	go func() {
		defer close(p.done)
		defer exited()
		defer p.kill()
		p.status = p.interpret(command, s.memoryFiles)
	}()
	return p, nil
}

// interpret runs each argument as a step, such as "echo hello" or "exit 3".
func (p *memoryProcess) interpret(command Command, files *memoryFiles) int {
	for _, step := range command.Args {
		switch verb, operand, _ := strings.Cut(step, " "); verb {
		case "echo":
			fmt.Fprintln(command.Stdout, operand)
		case "warn":
			fmt.Fprintln(command.Stderr, operand)
		case "flood":
			size, _ := strconv.Atoi(operand)
			_, _ = command.Stdout.Write(make([]byte, size))
		case "cat":
			_, _ = io.Copy(command.Stdout, command.Stdin)
		case "describe":
			fmt.Fprintln(command.Stdout, command.Env, command.Dir, command.User, command.Terminal)
		case "resized":
			fmt.Fprintln(command.Stdout, <-p.sizes)
		case "write":
			name, content, _ := strings.Cut(operand, " ")
			files.write(name, content)
		case "read":
			content, ok := files.read(operand)
			if !ok {
				return 1
			}
			fmt.Fprint(command.Stdout, content)
		case "exit":
			status, _ := strconv.Atoi(operand)
			return status
		case "sleep":
			select {
			case signal := <-p.signals:
				fmt.Fprintln(command.Stdout, signal)
			case <-p.ctx.Done():
				return 137
			}
		case "hang":
			<-p.ctx.Done()
			return 137
		}
	}
	return 0
}

func (p *memoryProcess) Signal(name string) {
	if name == sigkill {
		p.kill()
		return
	}
	select {
	case p.signals <- name:
	default:
	}
}

func (p *memoryProcess) Resize(size channel.Size) {
	select {
	case p.sizes <- size:
	default:
	}
}

func (p *memoryProcess) Wait() int {
	<-p.done
	return p.status
}

// memoryFiles hold the content of each file, and the target of each symlink, by its absolute path.
type memoryFiles struct {
	mu    sync.Mutex
	files map[string]memoryFile
}

type memoryFile struct {
	mode    fs.FileMode
	content string
}

func newMemoryFiles(dir string) *memoryFiles {
	f := &memoryFiles{files: map[string]memoryFile{}}
	f.put(dir, memoryFile{mode: fs.ModeDir})
	return f
}

func (f *memoryFiles) put(name string, file memoryFile) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[name] = file
	for name != "/" {
		name = path.Dir(name)
		f.files[name] = memoryFile{mode: fs.ModeDir}
	}
}

func (f *memoryFiles) write(name, content string) { f.put(name, memoryFile{content: content}) }

func (f *memoryFiles) read(name string) (string, bool) {
	file, ok := f.below(name)[name]
	return file.content, ok
}

func (f *memoryFiles) below(top string) map[string]memoryFile {
	f.mu.Lock()
	defer f.mu.Unlock()
	found := maps.Clone(f.files)
	maps.DeleteFunc(found, func(name string, _ memoryFile) bool {
		return !strings.HasPrefix(name+"/", strings.TrimSuffix(top, "/")+"/")
	})
	return found
}

func (f *memoryFiles) Stat(_ context.Context, name string) (FileInfo, error) {
	file, ok := f.below(name)[name]
	if !ok {
		return FileInfo{}, fs.ErrNotExist
	}
	if file.mode == fs.ModeSymlink {
		return FileInfo{Mode: file.mode, Link: file.content}, nil
	}
	return FileInfo{Mode: file.mode | 0o755, Size: int64(len(file.content))}, nil
}

func (f *memoryFiles) Pack(_ context.Context, top, name string, archive io.Writer) error {
	files := f.below(top)
	if len(files) == 0 {
		return fs.ErrNotExist
	}
	w := tar.NewWriter(archive)
	for _, at := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: name + strings.TrimPrefix(at, top), Mode: 0o755, Size: int64(len(files[at].content))}
		if files[at].mode.IsDir() {
			header.Name += "/"
		}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.WriteString(w, files[at].content); err != nil {
			return err
		}
	}
	return w.Close()
}

func (f *memoryFiles) Unpack(_ context.Context, dir string, archive io.Reader) error {
	f.put(dir, memoryFile{mode: fs.ModeDir})
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		content, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		f.put(path.Join(dir, header.Name), memoryFile{header.FileInfo().Mode().Type(), string(content)})
	}
}

func (f *memoryFiles) Remove(_ context.Context, top string) error {
	doomed := f.below(top)
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range doomed {
		delete(f.files, name)
	}
	return nil
}
