package docker

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	containerapi "github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/runner/internal/chanio"
)

// Options are a run's choices about its API.
type Options struct {
	// Max is how many containers may have a sandbox at once.
	Max int
	// Dir is an existing directory for the logs of containers and for named volumes. The caller removes it after Close.
	Dir string
	// Changed, if set, hears each change of a container's state, in order. It must not call the server.
	Changed func(Change)
	// Output, if set, is asked at each start for a writer that gets a copy of the container's output, and that is
	// closed when the container exits. The writer must not block, and must bound what it keeps.
	Output func(name string) io.WriteCloser
}

// A Change is a container's new state: created, running, exited or [StateRemoved]. A new name is a change too.
type Change struct {
	ID     string
	Name   string // Name has only letters, digits and "_.-".
	Image  string // Image is a reference in full.
	State  containerapi.ContainerState
	Status int // Status is the exit status of a container that has exited.
}

// StateRemoved is the last state of every container.
const StateRemoved containerapi.ContainerState = "removed"

// A Server answers the Docker Engine API for one run.
type Server struct {
	engine   *engine
	web      *http.Server
	accepted chan net.Conn

	connections chan struct{} // It holds one value for each open connection.
	serving     sync.WaitGroup
}

// NewServer returns a server with no images and no containers. Close it.
func NewServer(backend Backend, options Options) *Server {
	s := &Server{engine: newEngine(backend, options), connections: make(chan struct{}, maxConnections)}
	s.accepted = make(chan net.Conn)
	s.web = &http.Server{
		Handler:           s.engine.handler(),
		BaseContext:       func(net.Listener) context.Context { return s.engine.ctx },
		MaxHeaderBytes:    maxHeader,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	s.serving.Go(func() { _ = s.web.Serve(chanio.Listener{Conns: s.accepted, Closed: s.engine.ctx.Done()}) })
	return s
}

// Serve answers the requests of one connection, and returns when it has closed the connection.
// The connection must have deadlines for reading.
func (s *Server) Serve(conn net.Conn) {
	served := &servedConn{Conn: conn, closed: make(chan struct{})}
	defer served.Close()
	select {
	case s.connections <- struct{}{}:
		defer func() { <-s.connections }()
	default:
		turnAway(conn)
		return
	}
	select {
	case s.accepted <- served:
	case <-s.engine.ctx.Done():
	}
	select {
	case <-served.closed:
	case <-s.engine.ctx.Done():
	}
}

// Close ends every connection and every container, and returns when their sandboxes are gone.
func (s *Server) Close() {
	s.engine.close()
	s.serving.Wait()
}

// turnAway answers a connection that is one too many. It first awaits the request, since a client drops an earlier reply.
func turnAway(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Read(make([]byte, 4096))
	body := fmt.Sprintf(`{"message":"%d connections to the Docker API are open, which is the limit; close some"}`, maxConnections)
	fmt.Fprintf(conn, "HTTP/1.1 429 Too Many Requests\r\nConnection: close\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\n\r\n%s", len(body), body)
}

// A servedConn tells when it is closed.
type servedConn struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func (c *servedConn) Close() (err error) {
	c.once.Do(func() {
		err = c.Conn.Close()
		close(c.closed)
	})
	return err
}

// CloseWrite ends the output, so that the client reads all of it even if input is left unread.
func (c *servedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
