package docker

import "context"

// An engine is the model behind the API.
type engine struct {
	Backend
	options Options
	ctx     context.Context
	close   context.CancelFunc
}

func newEngine(backend Backend, options Options) *engine {
	e := &engine{Backend: backend, options: options}
	e.ctx, e.close = context.WithCancel(context.Background())
	return e
}
