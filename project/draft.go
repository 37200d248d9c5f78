package project

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/draft"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

// DefaultPath returns where a new spec for dir belongs: at the top of its repository, or else in dir.
func DefaultPath(ctx context.Context, dir string) (string, error) {
	dir = fsutil.RealPath(dir)
	repo, err := git.Discover(ctx, dir)
	return filepath.Join(cmp.Or(repo.Top, dir), compiler.SpecName), err
}

// InitChoices are what the user has decided about a new spec. Each is as in [draft.Repository], and may be empty.
type InitChoices struct {
	Image, Agent string
	Variables    map[string]string
}

// Init writes a commented spec that fits the repository at path, where there must be no file yet.
func Init(ctx context.Context, path string, chosen InitChoices, o Options) (draft.Draft, error) {
	ctx, end := o.begin(ctx, "init")
	defer end()
	if _, err := os.Lstat(path); err == nil {
		return draft.Draft{}, specExists(path)
	}
	d, err := draft.ForRepository(ctx, draft.Repository{
		Dir: fsutil.RealPath(filepath.Dir(path)), Home: realHome(), Image: chosen.Image, Agent: chosen.Agent, Variables: chosen.Variables,
	})
	for _, sentence := range d.Origin {
		o.tell(sentence)
	}
	if err != nil {
		return draft.Draft{}, err
	}
	if d.InstallsAgent {
		if p := AgentRegistryProblem(ctx, o); p != nil {
			o.tellf("warning: %s; %s", p.Why, p.Fix)
		}
	}
	return d, o.createSpec(path, d.Text)
}

// An Importing says what [Import] reads, and where the spec goes.
type Importing struct {
	// Files are one devcontainer.json, or Compose files that are merged in order. A directory stands for the likeliest file in it.
	Files []string
	// Service, Profiles and Variables are as in [draft.Source].
	Service   string
	Profiles  []string
	Variables map[string]string
	// Out is a new file for the spec. If it is empty nothing is written, and the spec is made for Dir if that is in the files' repository.
	Out string
	Dir string
}

// Import drafts a spec from a devcontainer.json or from Compose files.
func Import(ctx context.Context, in Importing, o Options) (draft.Draft, error) {
	ctx, end := o.begin(ctx, "import")
	defer end()
	files, err := importable(in.Files)
	if err != nil {
		return draft.Draft{}, err
	}
	dir, err := in.specDir(ctx, files[0])
	if err != nil {
		return draft.Draft{}, err
	}
	d, err := draft.Import(ctx, draft.Source{
		Files: files, Service: in.Service, Profiles: in.Profiles, Variables: in.Variables, SpecDir: dir, Home: realHome(),
	})
	if err != nil || in.Out == "" {
		return d, err
	}
	return d, o.createSpec(in.Out, d.Text)
}

func importable(files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, errors.New("there is no file to import")
	}
	if info, err := os.Stat(files[0]); err != nil || !info.IsDir() {
		return files, nil //nolint:nilerr // reading it says what is wrong
	}
	found := draft.Importable(files[0])
	if len(found) == 0 {
		return nil, advice.Errorf("name the file, or start afresh with  agentspec init", "%s has no devcontainer.json and no Compose file", files[0])
	}
	return append(found[:1], files[1:]...), nil
}

// specDir returns where the spec will be, or "" if nothing tells.
func (in Importing) specDir(ctx context.Context, file string) (string, error) {
	if in.Out != "" {
		return fsutil.RealPath(filepath.Dir(in.Out)), nil
	}
	if in.Dir == "" {
		return "", nil
	}
	dir := fsutil.RealPath(in.Dir)
	repo, err := git.Discover(ctx, fsutil.RealPath(filepath.Dir(file)))
	if err != nil || !fsutil.Within(dir, repo.Top) {
		return "", err
	}
	return dir, nil
}

func realHome() string {
	if home, err := os.UserHomeDir(); err == nil {
		return fsutil.RealPath(home)
	}
	return ""
}

// createSpec writes a spec, but never over anything.
func (o Options) createSpec(path string, text []byte) error {
	err := fsutil.Create(path, bytes.NewReader(text), 0o644)
	if errors.Is(err, fs.ErrExist) {
		return specExists(path)
	} else if err != nil {
		return advice.Wrap(err, "name a file in a directory that you can write to")
	}
	o.tellf("wrote %s", path)
	return nil
}

func specExists(path string) error {
	return advice.Errorf("edit it, or remove it to start again", "%s exists already", path)
}
