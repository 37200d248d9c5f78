package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/runner/internal/pool"
)

// A spare takes longer to make than many runs last, so a process of its own makes it and then ends.
// That process is this program, started under another name.
const restockName = "agentspec-spare"

func init() {
	if len(os.Args) != 3 || os.Args[0] != restockName {
		return
	}
	if restock(context.Background(), os.Args[1], os.Args[2]) != nil {
		os.Exit(1) // The next run copies the files itself.
	}
	os.Exit(0)
}

// Restock starts the process that makes a spare copy for the next run, and does not wait for it.
func (s Source) Restock(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := program.Context{}.Command(context.WithoutCancel(ctx), self, s.Snapshots, s.Spares)
	cmd.Args[0] = restockName
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

// restock makes a spare of the latest snapshot, unless there is one.
func restock(ctx context.Context, snapshots, spares string) error {
	if _, err := os.Stat(spares); err != nil { // The state has been deleted, and is not to come back.
		return err
	}
	p, err := pool.Open(ctx, spares)
	if err != nil {
		return err
	}
	if p.Latest() == "" {
		err = addSpare(ctx, p, snapshots)
	}
	return errors.Join(err, p.Sweep())
}

func addSpare(ctx context.Context, p *pool.Pool, snapshots string) error {
	spare, err := p.Add()
	if err != nil {
		return err
	}
	dir := filepath.Join(spare, unfinishedDir)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	entry, m, err := holdLatest(ctx, snapshots, dir)
	if err != nil {
		return err
	}
	if !hasRoom(dir, m.files) {
		return unix.ENOSPC
	}
	copied, err := m.copyTo(ctx, entry, dir, nil)
	if err != nil {
		return err
	}
	copied.Boot = fsutil.BootID()
	if err := copied.save(filepath.Join(spare, manifestFile)); err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(spare, treeDir)); err != nil {
		return err
	}
	return p.Publish(spare)
}

// holdLatest returns the latest snapshot, which is kept for as long as there is something at the path user.
func holdLatest(ctx context.Context, snapshots, user string) (string, *manifest, error) {
	p, err := pool.Open(ctx, snapshots)
	if err != nil {
		return "", nil, err
	}
	defer p.Close()
	entry := p.Latest()
	if entry == "" {
		return "", nil, os.ErrNotExist
	}
	m, err := loadManifest(filepath.Join(entry, manifestFile))
	if err != nil {
		return "", nil, err
	}
	return entry, m, p.Use(entry, user)
}

// hasRoom reports whether a spare would take less than a quarter of the free space. It holds each file and its blob.
func hasRoom(dir string, files []file) bool {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return false
	}
	block := int64(disk.Bsize) //nolint:unconvert // Its type differs between systems.
	var need int64
	for i := range files {
		need += 2*files[i].stamp.Size + block
	}
	return need < int64(disk.Bavail)*block/4
}
