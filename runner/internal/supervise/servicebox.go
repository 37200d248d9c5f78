package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/deliver"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/service"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A serviceBox is the sandbox of a service.
type serviceBox struct {
	box
	role  plan.Role // with its image's defaults filled in
	vault *secret.Vault
	files []serviceFiles
}

// serviceJobs returns, for each service, the job as far as it concerns that service's sandbox.
func (job Job) serviceJobs() []Job {
	var jobs []Job
	for _, a := range job.Artifact.Services {
		own := *a
		own.MountsSearched = job.Artifact.MountsSearched
		jobs = append(jobs, Job{
			Artifact: &own, MountSources: job.MountSources, SecretSources: job.SecretSources,
			MayUseLogin: job.MayUseLogin, SetupTargets: job.SetupTargets, Progress: job.Progress,
		})
	}
	return jobs
}

// openServiceBox gets a service's image and reads its secrets. id is fit to name its sandbox.
func (r *run) openServiceBox(ctx context.Context, job Job, id string) (*serviceBox, error) {
	name := job.Artifact.Run.Service.Name
	defer r.stage(ctx, "make the image of service "+name)()
	facts, err := r.supervisor.hostFacts(ctx, job, r.repo)
	if err != nil {
		return nil, err
	}
	facts.ID = id
	img, err := r.supervisor.imageBuilder(job, facts.Platform).Finish(ctx)
	if err != nil {
		return nil, err
	}
	r.onClose(img.Close)
	spec := img.Artifact.Run
	b := &serviceBox{role: spec.Service.Settled(spec.Variant(facts.Platform))}
	b.Site = deliver.Site{
		ImageDir: img.Dir, Artifact: img.Artifact, Host: facts, Dirs: r.workspace().Dirs,
		Notify: func(message string) { r.workspace().Tellf("service %s: %s", name, message) },
	}
	b.process = channel.Process{
		Command: slices.Concat(b.role.Entrypoint, b.role.Command),
		Env:     spec.Environ(facts.Platform, ""),
		Dir:     path.Join("/", b.role.Dir),
		User:    b.role.User,
		Home:    spec.Env["HOME"],
		Pids:    uint64(spec.Limits.Pids),
		AsRoot:  b.role.Root,
		Service: append([]string{name}, b.role.Aliases...),
	}
	if len(b.process.Command) == 0 {
		return nil, advice.Errorf("give it a  command", "service %s has no command, and neither has its image", name)
	}
	b.vault, err = r.openVault(ctx, spec.Secrets, id)
	return b, err
}

// setUpServiceBox makes a service's directory, with the data that it has from an earlier start or else from its image.
func (r *run) setUpServiceBox(ctx context.Context, b *serviceBox) (err error) {
	b.Dir = r.record.Path(state.ServiceDir(b.role.Name))
	b.Host.Dir = b.Dir
	b.Host.Again = r.main.Host.Again
	if err := r.checkRoutes(b.Artifact.Run.Secrets, b.Artifact.Run.Egress); err != nil {
		return err
	}
	if err := b.checkFilePlaces(); err != nil {
		return err
	}
	b.files, err = r.findServiceFiles(ctx, b.role)
	if err != nil {
		return err
	}
	for _, files := range b.files {
		if _, single := files.entries["."]; single {
			b.Host.ServiceFiles = append(b.Host.ServiceFiles, files.at)
		}
	}
	if err := b.Reset(); err != nil {
		return err
	}
	if err := b.provideData(); err != nil {
		return fmt.Errorf("cannot make the data of service %s: %w", b.role.Name, err)
	}
	if err := b.Bind(ctx); err != nil {
		return err
	}
	if err := b.WriteEntries(); err != nil {
		return err
	}
	mounted, err := b.MountPoints()
	if err != nil {
		return err
	}
	if b.Launch.Streamed {
		b.streamMounts()
		for _, v := range b.Artifact.Run.Volumes {
			b.streams.data = append(b.streams.data, &workspace.Stream{
				Baseline: workspace.Plain(mounted[v.Path]), At: v.Path, Dir: string(b.VolumeDir(v)), Store: r.record.Store(),
			})
		}
	}
	if b.Launch.Drives == nil {
		return nil
	}
	return b.MakeDrives(ctx, r.job.KernelSource)
}

// provideData copies what the image has at each volume that is new. A copy that is cut short does not count.
func (b *serviceBox) provideData() error {
	for _, v := range b.Artifact.Run.Volumes {
		dir := string(b.VolumeDir(v))
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		v.Dir = "new-" + v.Dir
		fresh := b.VolumeDir(v)
		if err := fresh.Fill(b.InImage(v.Path), func(bool) bool { return false }); err != nil {
			return err
		}
		if err := os.Chmod(string(fresh), 0o700); err != nil { // Databases insist on it, and a sandbox has one user.
			return err
		}
		if err := os.Rename(string(fresh), dir); err != nil {
			return err
		}
	}
	return nil
}

// newService returns what runs a sandbox that has been set up and has its proxy.
func (r *run) newService(ctx context.Context, b *serviceBox) (*service.Service, error) {
	output, err := service.OpenOutput(r.record.Path(state.ServiceOutputFile(b.role.Name)), r.log(ctx).needles)
	if err != nil {
		return nil, err
	}
	r.closeLater(output)
	job := b.job()
	job.Limit = 0 // It lasts as long as the command does.
	job.StopWith.Signal = b.stopSignal()
	job.Preflight, job.Cleared = r.preflight(&b.box)
	objects := r.record.Store()
	job.Before = func(ctx context.Context, g sandbox.Guest) error { return sendServiceFiles(ctx, g, objects, b.files) }
	job.Started = func(ctx context.Context, g sandbox.Guest) { b.vault.KeepFresh(ctx, g.SendSecret) }
	return service.New(b.role, job, output), nil
}

// linuxSignals are those that an image may name by number, which is Linux's whatever the host is.
var linuxSignals = map[int]string{1: "HUP", 2: "INT", 3: "QUIT", 9: "KILL", 10: "USR1", 12: "USR2", 15: "TERM", 28: "WINCH"}

// stopSignal returns the image's STOPSIGNAL, or SIGTERM if it has none that is known.
func (b *serviceBox) stopSignal() syscall.Signal {
	var name string
	if defaults := b.Artifact.Run.Variant(b.Host.Platform).Service; defaults != nil {
		name = strings.ToUpper(defaults.StopSignal)
	}
	if number, err := strconv.Atoi(name); err == nil {
		name = linuxSignals[number]
	}
	return cmp.Or(unix.SignalNum("SIG"+strings.TrimPrefix(name, "SIG")), syscall.SIGTERM)
}

// fetchData brings back the data of a streamed service that has ended. A transfer does not carry the modes of
// directories, so each becomes private, as databases want them.
func fetchData(ctx context.Context, guest workspace.Guest, data *workspace.Stream) error {
	if err := data.Transfer(ctx, guest, true); err != nil {
		return err
	}
	return filepath.WalkDir(fsutil.RealPath(data.Dir), func(dir string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() {
			return err
		}
		return os.Chmod(dir, 0o700)
	})
}
