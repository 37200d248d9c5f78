package docker

import "net/http"

func (s *Server) handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := unserved("%s %s is not served", r.Method, r.URL.Path)
		http.Error(w, err.Error(), statusOf(err))
	})
}
