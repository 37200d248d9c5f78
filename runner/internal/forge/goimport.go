package forge

import (
	"fmt"
	"net/http"
	"strings"
)

// On any host but a few, Go asks the page of a package for its repository. The forge answers from the grants, and reads no page.

// maxImportDepth bounds how many of a package's parents are tried as its repository.
const maxImportDepth = 8

func (f *Forge) readGoImport(server Server, request Request) Request {
	request.kind = absent
	if !request.setRepository(server, strings.Trim(request.Path, "/")) {
		return request
	}
	if len(f.holdersOf(request)) > 0 {
		request.kind = goImport
		request.Granted = true
	}
	return request
}

// holdersOf returns a request for each granted repository that could hold a package, the outermost first.
func (f *Forge) holdersOf(pkg Request) (holders []Request) {
	host, port := pkg.repository.Server()
	segments := strings.Split(pkg.path, "/")
	for depth := 1; depth <= min(len(segments), maxImportDepth); depth++ {
		holder := Request{service: uploadPack, protocol: "version=2"}
		if holder.setRepository(Server{host, port}, strings.Join(segments[:depth], "/")+".git") && len(f.grants.For(holder.repository)) > 0 {
			holders = append(holders, holder)
		}
	}
	return holders
}

func (c *call) goImport(w http.ResponseWriter) error {
	holders := c.holdersOf(c.Request)
	for _, holder := range holders {
		c.Request = holder
		if len(holders) > 1 {
			if _, err := c.way(); err != nil {
				continue
			}
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, err := fmt.Fprintf(w, `<meta name="go-import" content="%[1]s git https://%[1]s.git">`, holder.repository)
		return err
	}
	http.Error(w, "no granted repository has that package", http.StatusNotFound)
	return nil
}
