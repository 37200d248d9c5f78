// Package debug carries a logger in a context, so that any step can say what it runs and decides.
//
// Nothing that is logged may hold a secret: no value of a variable, no file's content, and no
// argument of a command that the user wrote.
package debug

import (
	"context"
	"log/slog"
	"time"
)

type key struct{}

var silent = slog.New(slog.DiscardHandler)

// With returns a context whose steps write to logger. A nil logger leaves ctx as it is.
func With(ctx context.Context, logger *slog.Logger) context.Context {
	if logger == nil {
		return ctx
	}
	return context.WithValue(ctx, key{}, logger)
}

// Logger returns the logger of ctx, or one that discards everything.
func Logger(ctx context.Context) *slog.Logger {
	if logger, ok := ctx.Value(key{}).(*slog.Logger); ok {
		return logger
	}
	return silent
}

// Decide logs a decision, with its reasons as pairs of a key and a value.
func Decide(ctx context.Context, what string, reasons ...any) {
	Logger(ctx).DebugContext(ctx, "decide", append([]any{"what", what}, reasons...)...)
}

// Stage logs that a stage begins, and returns the function that logs how long it took.
func Stage(ctx context.Context, name string) (end func()) {
	logger := Logger(ctx)
	logger.DebugContext(ctx, "begin", "stage", name)
	began := time.Now()
	return func() {
		logger.DebugContext(ctx, "end", "stage", name, "took", time.Since(began).Round(time.Microsecond))
	}
}
