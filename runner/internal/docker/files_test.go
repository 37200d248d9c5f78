package docker

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	containerapi "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/volume"
)

func tarOf(t *testing.T, name, content string) string {
	files := newMemoryFiles("/")
	files.write("/file", content)
	var archive strings.Builder
	check(t, files.Pack(t.Context(), "/file", name, &archive))
	return archive.String()
}

func gzipped(t *testing.T, data string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, data)
	check(t, errors.Join(err, w.Close()))
	return packed.String()
}

func (a *api) entries(target string) (list []string) {
	a.t.Helper()
	for r := tar.NewReader(strings.NewReader(a.want(200, "GET "+target, ""))); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return list
		}
		check(a.t, err)
		list = append(list, header.Name+"="+a.text(r))
	}
}

func TestArchives(t *testing.T) {
	a := newAPI(t, 1)
	const archive = "/containers/app/archive?path="
	a.create("app", `"Cmd":["read /etc/app/one","read /etc/app/two"]`)
	a.want(200, "PUT "+archive+"/", gzipped(t, tarOf(t, "etc/app/one", "1")))
	a.sandbox("app").put("/link", memoryFile{fs.ModeSymlink, "/etc/app"})
	a.sandbox("app").put("/loop", memoryFile{fs.ModeSymlink, "/loop"})
	a.want(200, "PUT "+archive+"/link", tarOf(t, "two", "2"))
	a.want(204, "POST /containers/app/start", "")
	a.wait("app")
	same(t, a.logs("app", "")[0], "12")

	same(t, a.entries(archive+"etc/app/one"), []string{"one=1"})
	same(t, a.entries(archive+"/../etc/app"), []string{"app/=", "app/one=1", "app/two=2"})
	same(t, a.entries(archive+"/link/."), []string{"./=", "./one=1", "./two=2"})
	stat, err := base64.StdEncoding.DecodeString(a.begin("HEAD "+archive+"/link", "").Header.Get("X-Docker-Container-Path-Stat"))
	check(t, err)
	same(t, decode[containerapi.PathStat](a, string(stat)), containerapi.PathStat{Name: "link", Mode: fs.ModeSymlink, LinkTarget: "/etc/app"})

	a.refused(404, "GET "+archive+"/nothing", "", "Could not find the file /nothing")
	a.refused(404, "PUT "+archive+"/nothing", "", "Could not find the file /nothing")
	a.refused(400, "PUT "+archive+"/etc/app/one", "", "not a directory")
	a.refused(400, "PUT "+archive+"/loop", "", "too many levels")
	a.refused(400, "PUT "+archive+"/", "\xfd7zXZ\x00", "use gzip")
	a.refused(400, "GET "+archive+"/a%00b", "", "no NUL")
}

func TestABindIsBackWhenTheWaitEnds(t *testing.T) {
	a := newAPI(t, 1)
	a.workspace.write("/workspace/dir/in", "given")
	same(t, a.run("job", `"Cmd":["read /mnt/in","write /mnt/out made"],"HostConfig":{"Binds":["/workspace/dir:/mnt"]}`), "given")
	content, _ := a.workspace.read("/workspace/dir/out")
	same(t, content, "made")
	a.refused(400, "POST /containers/create", spec(`"HostConfig":{"Binds":["/etc:/mnt"]}`), "outside the workspace")
}

func TestAMountThatCannotBeSavedIsReported(t *testing.T) {
	a := newAPI(t, 1)
	a.start("job", `"Cmd":["write /data a file"],"HostConfig":{"Binds":["notes:/data"]}`)
	reply := decode[containerapi.WaitResponse](a, a.want(200, "POST /containers/job/wait", ""))
	for _, report := range []string{reply.Error.Message, a.inspect("job").State.Error, a.logs("job", "")[1]} {
		same(t, strings.Contains(report, "cannot save the changes to /data"), true)
	}
}

func TestVolumes(t *testing.T) {
	a := newAPI(t, 3)
	const mount = `"HostConfig":{"Binds":["notes:/data"]}`
	a.refused(404, "GET /volumes/notes", "", "no such volume")
	a.want(201, "POST /volumes/create", `{"Name":"notes","Labels":{"project":"shop"}}`)
	a.want(201, "POST /volumes/create", `{"Name":"spare"}`)
	a.run("writer", `"Cmd":["write /data/one 1"],`+mount)
	a.create("filler", mount)
	a.want(200, "PUT /containers/filler/archive?path=/data", tarOf(t, "two", "2"))
	same(t, a.run("reader", `"Cmd":["read /data/one","read /data/two"],`+mount), "12")

	list := get[volume.ListResponse](a, filtered("/volumes?", `{"label":["project=shop"]}`)).Volumes
	same(t, list, []volume.Volume{get[volume.Volume](a, "/volumes/notes")})
	a.refused(409, "DELETE /volumes/notes", "", "volume is in use")
	pruned := func(line string) []string { return decode[volume.PruneReport](a, a.want(200, line, "")).VolumesDeleted }
	same(t, pruned("POST /volumes/prune"), nil)
	same(t, pruned(filtered("POST /volumes/prune?", `{"all":["true"]}`)), []string{"spare"})
	a.want(200, "POST /containers/prune", "")
	a.want(204, "DELETE /volumes/notes", "")
	a.want(404, "DELETE /volumes/notes", "")
	a.want(204, "DELETE /volumes/notes?force=1", "")
}
