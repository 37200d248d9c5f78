package supervise

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// Other commands reach a run only through its directory. This file sees to it that no sandbox goes on out of their reach.

const directoryCheck = time.Second

func (r *run) holdDirectory() error {
	dir, err := os.Open(r.record.Dir)
	if err != nil {
		return err
	}
	r.runDir = dir
	r.closeLater(dir)
	return nil
}

// isDeleted reports whether the run's record has left its place. A new run of the same name may be there.
// A disk that fails in any other way is no reason to end the run.
func (r *run) isDeleted() bool {
	if _, err := os.Lstat(r.record.Path(state.RecordFile)); err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	held, heldErr := r.runDir.Stat()
	now, nowErr := os.Stat(r.record.Dir)
	return heldErr == nil && nowErr == nil && !os.SameFile(held, now)
}

// watchDirectory stops the run if it is deleted, and makes its socket again if only that is.
// The result ends the watch, and reports whether the run has been deleted.
func (r *run) watchDirectory(ctx context.Context) (end func() bool) {
	ended := make(chan struct{})
	var servers []io.Closer
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-ended:
				return
			case <-time.After(directoryCheck):
			}
			if r.isDeleted() {
				r.stop()
				return
			}
			if control.HasSocket(r.record.Dir) {
				continue
			}
			if server, err := r.serveControl(ctx); err == nil { // If not, it is tried again.
				servers = append(servers, server)
			}
		}
	})
	return func() bool {
		close(ended)
		watching.Wait()
		for _, server := range servers {
			r.closeLater(server)
		}
		return r.isDeleted()
	}
}

func (r *run) errDeleted() error {
	return advice.Errorf("stop runs before you delete or move agentspec's state",
		"run %s was ended, because its directory %s was deleted or moved", r.record.Name, r.record.Dir)
}
