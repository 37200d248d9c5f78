//go:build !(linux && amd64)

package guest

import "errors"

// The tracer knows only the registers of x86-64, so here it follows nothing.

func (*tracer) follow(int) error { return errors.ErrUnsupported }

func (*tracer) sift(changes []change) []change { return changes }

func (*tracer) offerEnd(int, *endOfInput) {}
