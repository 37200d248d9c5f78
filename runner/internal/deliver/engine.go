package deliver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host"
)

// load gives an engine the image, unless it has it.
func (at *Site) load(ctx context.Context) error {
	if at.engineHasImage(ctx) {
		debug.Decide(ctx, "load the image", "needed", false)
		return nil
	}
	lock, err := fsutil.Lock(ctx, at.ImageDir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if at.engineHasImage(ctx) {
		return nil
	}
	debug.Decide(ctx, "load the image", "needed", true)
	engine := cmp.Or(at.Host.Engine.Name, string(at.Artifact.Run.Target))
	at.notifyf("loading %s into %s", at.Artifact.Run.Image.Ref, engine)
	if err := at.importImage(ctx); err != nil {
		hint := cmp.Or(at.Launch.Hint(err.Error()), "see  agentspec doctor")
		return advice.Errorf(hint, "cannot load the image into %s: %w", engine, err)
	}
	if err := os.MkdirAll(filepath.Dir(at.loadedFile()), 0o700); err != nil {
		return err
	}
	return os.WriteFile(at.loadedFile(), nil, 0o600)
}

func (at *Site) tool() host.Tool { return host.Tool{Dir: at.Dir, Env: at.Launch.HostEnv} }

func (at *Site) engineHasImage(ctx context.Context) bool {
	if have := at.Launch.Load.Have; have != nil {
		_, err := at.tool().Run(ctx, have, nil)
		return err == nil
	}
	_, err := os.Stat(at.loadedFile())
	return err == nil
}

// importImage pipes the image into the engine's command.
func (at *Site) importImage(ctx context.Context) error {
	write := writeImage
	if at.Launch.Load.Archive {
		write = writeArchive
	}
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(writer, at)
		written <- err
		if err != nil { // The engine must not take the part for the whole.
			_, _ = writer.Write([]byte(strings.Repeat("damaged ", 1024)))
		}
		writer.Close()
	}()
	_, err := at.tool().Run(ctx, at.Launch.Load.Import, reader)
	reader.Close()
	if err != nil {
		return err
	}
	return <-written
}

// engineSeesDir reports whether the engine sees the sandbox's directory. It tries that once for each engine.
func (at *Site) engineSeesDir(ctx context.Context) bool {
	err := fsutil.Once(ctx, at.sharedFile(), func(proof string) error {
		if _, err := at.tool().Run(ctx, at.Launch.Load.Sees, nil); err != nil {
			return err
		}
		return os.WriteFile(proof, nil, 0o600)
	})
	return err == nil
}

func (at *Site) engineFile(key string) string {
	return filepath.Join(at.Dirs.Cache, "engines", fmt.Sprintf("%.16x", sha256.Sum256([]byte(key))))
}

// loadedFile names the file that remembers that the engine was given the image.
func (at *Site) loadedFile() string { return at.engineFile(at.Launch.Load.Name) }

// sharedFile names the file that remembers that the engine sees agentspec's state.
func (at *Site) sharedFile() string { return at.engineFile(at.Host.Engine.ID + "\x00" + at.Dirs.State) }

// ForgetEngine drops what is remembered of the engine. After a failure, that may be what has changed.
func (at *Site) ForgetEngine() {
	if at.Launch.Load != nil {
		_ = os.Remove(at.sharedFile())
		_ = os.Remove(at.loadedFile())
	}
}
