package services

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

const ownRedisEntrypoint = "#!/bin/sh\nexec \"$@\"\n"

// A stack is the images of a Node application with PostgreSQL and Redis, laid out as the official ones are.
type stack struct{ node, postgres, redis string }

func pushStack(t *testing.T, registry *testenv.Registry, postgresEntrypoint, redisEntrypoint string) stack {
	bin := testenv.PostgresBin(t)
	shared := testenv.BaseLayers(t)
	push := func(name string, config v1.Config, own *testenv.Layer) string {
		return registry.Push(t, name, testenv.Image(t, config, append(slices.Clone(shared), own.Tar())...))
	}

	redis := testenv.NewLayer(t, testenv.File("usr/local/bin/docker-entrypoint.sh", redisEntrypoint), testenv.Dir("data"))
	redis.Programs(testenv.Require(t, "redis-server"), testenv.Require(t, "redis-cli"))

	npm, err := filepath.EvalSymlinks(testenv.Require(t, "npm"))
	testenv.Check(t, err)
	nodeProgram := testenv.Require(t, "node")
	node := testenv.NewLayer(t, testenv.Symlink("usr/local/bin/npm", npm), testenv.Symlink("usr/local/bin/psql", bin+"/psql"),
		testenv.File("home/node/.profile", "PATH=$HOME/tools:$PATH\n"), testenv.File("home/node/tools/generate", "#!/bin/sh\ntouch generated\n"))
	node.Programs(nodeProgram, bin+"/psql")
	node.Copy(filepath.Dir(filepath.Dir(npm)))
	if strings.HasPrefix(npm, "/usr/share/nodejs/") { // Debian keeps the modules of npm, and some of Node's own, beside it.
		node.Copy("/usr/share/nodejs")
	}

	return stack{
		node:     push("node:1", v1.Config{User: "node", Env: []string{"PATH=" + testenv.UsualPath + ":" + filepath.Dir(nodeProgram)}}, node),
		postgres: registry.Push(t, "postgres:1", testenv.Postgres(t, postgresEntrypoint)),
		redis: push("redis:1", v1.Config{
			Entrypoint:   []string{"docker-entrypoint.sh"},
			Cmd:          []string{"redis-server"},
			Env:          []string{"PATH=" + testenv.UsualPath},
			WorkingDir:   "/data",
			Volumes:      map[string]struct{}{"/data": {}},
			ExposedPorts: map[string]struct{}{"6379/tcp": {}},
		}, redis),
	}
}
