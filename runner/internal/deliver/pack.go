package deliver

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/tree"
)

// packImage makes an image of what [writeImage] gives, in scratch.
func packImage(scratch string, at *Site) (v1.Image, error) {
	f, err := os.Create(filepath.Join(scratch, "layer"))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(writeImage(f, at), f.Close()); err != nil {
		return nil, err
	}
	return image.Pack(f.Name(), at.Host.Platform)
}

func writeArchive(w io.Writer, at *Site) error {
	scratch, err := os.MkdirTemp(at.Dir, "packing")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	img, err := packImage(scratch, at)
	if err != nil {
		return err
	}
	if err := image.WriteLayout(scratch+"/layout", img, at.Launch.Load.Name); err != nil {
		return err
	}
	a := tree.Archive{Writer: tar.NewWriter(w)}
	return errors.Join(a.AddTree(scratch+"/layout", "."), a.Close())
}

func writeImage(w io.Writer, at *Site) error {
	a := tree.Archive{Writer: tar.NewWriter(w), UID: at.Launch.Load.UID, GID: at.Launch.Load.GID, Unmark: true}
	if err := a.AddTree(at.ImageDir, "./"); err != nil { // Apple's container knows the root by no other name.
		return err
	}
	added := map[string]bool{}
	for _, dir := range at.Launch.Load.Dirs {
		// Through the image's own symlinks, and from the first directory that it lacks.
		resolved, err := securejoin.SecureJoin(at.ImageDir, dir)
		if err != nil {
			return err
		}
		name := "."
		for part := range strings.SplitSeq(resolved[len(at.ImageDir):], "/") {
			name = filepath.Join(name, part)
			if _, err := os.Lstat(filepath.Join(at.ImageDir, name)); err == nil || added[name] {
				continue
			}
			added[name] = true
			header := &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755, Uid: a.UID, Gid: a.GID}
			if err := a.WriteHeader(header); err != nil {
				return err
			}
		}
	}
	for _, file := range at.Launch.Load.Files {
		name := strings.TrimPrefix(file, "/")
		if _, err := os.Lstat(filepath.Join(at.ImageDir, name)); err == nil || added[name] {
			continue
		}
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Uid: a.UID, Gid: a.GID}
		if err := a.WriteHeader(header); err != nil {
			return err
		}
	}
	if info, err := os.Lstat(at.ImageDir + inside.GuestDir); err == nil && !info.IsDir() {
		return fmt.Errorf("its %s is not a directory", inside.GuestDir)
	}
	return errors.Join(addGuest(a, at.Host.Guest), a.Close())
}

// addGuest gives the guest to root, in a sticky directory. Another user can then add files there, but cannot replace the guest.
func addGuest(a tree.Archive, guest string) error {
	if err := a.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: inside.GuestDir[1:], Mode: 0o1777}); err != nil {
		return err
	}
	a.UID = 0
	a.GID = 0
	return a.AddTree(guest, inside.Guest[1:])
}
