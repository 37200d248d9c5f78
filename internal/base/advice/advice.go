// Package advice attaches the user's next step to an error.
package advice

import (
	"errors"
	"fmt"
)

// Error is a failure, lines of detail, and what to do about it.
type Error struct {
	Err     error
	Details []string
	Hint    string
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Wrap adds a hint to err. A hint nearer to the cause is kept.
func Wrap(err error, hint string) error {
	var inner *Error
	if err == nil || errors.As(err, &inner) {
		return err
	}
	return &Error{Err: err, Hint: hint}
}

// Errorf is fmt.Errorf with a hint.
func Errorf(hint, format string, args ...any) error {
	return &Error{Err: fmt.Errorf(format, args...), Hint: hint}
}
