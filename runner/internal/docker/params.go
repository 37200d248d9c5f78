package docker

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/docker/filter"
)

func (x *exchange) param(name string) string { return x.URL.Query().Get(name) }

// flag reads a parameter as Docker does, for which all but a few words are true.
func (x *exchange) flag(name string) bool {
	return !slices.Contains([]string{"", "0", "no", "false", "none"}, strings.ToLower(x.param(name)))
}

// number returns fallback for a parameter that is absent.
func (x *exchange) number(name string, fallback int) (int, error) {
	if x.param(name) == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(x.param(name), 10, 32)
	if err != nil {
		return 0, invalid("the parameter %s is %.40q, but it must be a whole number", name, x.param(name))
	}
	return int(n), nil
}

// moment reads a Unix time, which may have a fraction. A parameter that is absent or 0 gives the zero time.
func (x *exchange) moment(name string) (time.Time, error) {
	if x.param(name) == "" {
		return time.Time{}, nil
	}
	elapsed, err := time.ParseDuration(x.param(name) + "s")
	if err != nil {
		return time.Time{}, invalid("the parameter %s is %.40q, but it must be seconds since 1970", name, x.param(name))
	}
	if elapsed <= 0 {
		return time.Time{}, nil
	}
	return time.Unix(0, 0).Add(elapsed), nil
}

func (x *exchange) period() (since, until time.Time, err error) {
	since, err = x.moment("since")
	if err != nil {
		return since, until, err
	}
	until, err = x.moment("until")
	return since, until, err
}

// size reads that of a terminal.
func (x *exchange) size() (channel.Size, error) {
	rows, rowsErr := strconv.ParseUint(x.param("h"), 10, 16)
	columns, columnsErr := strconv.ParseUint(x.param("w"), 10, 16)
	if rowsErr != nil || columnsErr != nil {
		return channel.Size{}, invalid("the parameters h and w must be numbers from 0 to 65535")
	}
	return channel.Size{Rows: uint32(rows), Columns: uint32(columns)}, nil
}

func (x *exchange) filters(known ...string) (filter.Set, error) {
	set, err := filter.Parse(x.param("filters"), known...)
	if err != nil {
		return nil, invalid("%w", err)
	}
	return set, nil
}

func (x *exchange) body() ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(x.Body, maxBody+1))
	if err != nil {
		return nil, invalid("cannot read the request: %w", err)
	}
	if len(body) > maxBody {
		return nil, tooLarge("the request is larger than %d MiB; send large data as an archive", maxBody>>20)
	}
	return body, nil
}

// parseBody reads a request's body with a function of package create. It also returns the body's size.
func parseBody[T any](x *exchange, parse func([]byte) (T, error)) (request T, size int, err error) {
	body, err := x.body()
	if err != nil {
		return request, 0, err
	}
	request, err = parse(body)
	if err != nil {
		return request, 0, invalid("%w", err)
	}
	return request, len(body), nil
}
