// This program uses testcontainers as a test suite would, and prints what it finds.
// It takes the images from BUSYBOX and POSTGRES.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/exec"
	"github.com/testcontainers/testcontainers-go/modules/postgres"
	"github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"
)

// patience is enough for PostgreSQL to make its files in an emulated machine.
const patience = 10 * time.Minute

func main() {
	ctx := context.Background()
	switch os.Args[1] {
	case "postgres":
		database(ctx)
	case "generic":
		generic(ctx)
	case "execs":
		execs(ctx)
	default:
		log.Fatal("name postgres, generic or execs")
	}
}

func database(ctx context.Context) {
	db := must(postgres.Run(ctx, os.Getenv("POSTGRES"),
		postgres.WithDatabase("app"),
		postgres.WithUsername("app"),
		postgres.WithPassword("secret"),
		postgres.WithInitScripts("init.sql"),
		// These are the module's BasicWaitStrategies, with more time.
		testcontainers.WithWaitStrategyAndDeadline(patience,
			wait.ForLog("database system is ready to accept connections").WithOccurrence(2).WithStartupTimeout(patience),
			wait.ForListeningPort("5432/tcp").WithStartupTimeout(patience),
		),
	))
	conn := must(pgx.Connect(ctx, must(db.ConnectionString(ctx, "sslmode=disable"))))
	var word string
	check(conn.QueryRow(ctx, "select word from greetings").Scan(&word))
	fmt.Println("query:", word)
	check(conn.Close(ctx))
	check(db.Terminate(ctx))
}

func generic(ctx context.Context) {
	group := must(network.New(ctx))
	web := must(testcontainers.Run(ctx, os.Getenv("BUSYBOX"),
		testcontainers.WithCmd("sh", "-c", "sleep 0.3; echo starting; exec httpd -f -p 8080 -h /www"),
		testcontainers.WithExposedPorts("8080/tcp"),
		testcontainers.WithFiles(testcontainers.ContainerFile{Reader: strings.NewReader("page"), ContainerFilePath: "/www/index.html", FileMode: 0o644}),
		network.WithNetwork([]string{"web"}, group),
		testcontainers.WithWaitStrategy(wait.ForLog("starting"), wait.ForListeningPort("8080/tcp"), wait.ForHTTP("/").WithPort("8080/tcp")),
	))
	reply := must(http.Get(must(web.PortEndpoint(ctx, "8080/tcp", "http"))))
	fmt.Println("http:", text(reply.Body))
	fmt.Println("logs:", text(must(web.Logs(ctx))))
	fmt.Println("file:", text(must(web.CopyFileFromContainer(ctx, "/www/index.html"))))

	status, output, err := web.Exec(ctx, []string{"sh", "-c", "echo inside; exit 3"}, exec.Multiplexed())
	check(err)
	fmt.Println("exec:", text(output), status)

	peer := must(testcontainers.Run(ctx, os.Getenv("BUSYBOX"),
		testcontainers.WithCmd("wget", "-qO-", "http://web:8080"),
		network.WithNetwork(nil, group),
		testcontainers.WithWaitStrategy(wait.ForExit()),
	))
	fmt.Println("peer:", text(must(peer.Logs(ctx))))

	check(peer.Terminate(ctx))
	check(web.Terminate(ctx, testcontainers.StopTimeout(0)))
	check(group.Remove(ctx))
}

// execs runs rounds of commands at once, as a wait for a port does. Each is a shell that at once becomes another program.
func execs(ctx context.Context) {
	idle := must(testcontainers.Run(ctx, os.Getenv("BUSYBOX"), testcontainers.WithCmd("sleep", "3600")))
	var succeeded atomic.Int32
	for range 10 {
		var round sync.WaitGroup
		for range 8 {
			round.Go(func() {
				hung := time.AfterFunc(time.Minute, func() { log.Fatal("a command hangs") })
				defer hung.Stop()
				status, _, err := idle.Exec(ctx, []string{"sh", "-c", "exec /bin/true"})
				check(err)
				if status == 0 {
					succeeded.Add(1)
				}
			})
		}
		round.Wait()
	}
	fmt.Println("succeeded:", succeeded.Load())
}

func text(r io.Reader) string { return strings.TrimSpace(string(must(io.ReadAll(r)))) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
