// Package advice attaches the user's next step to an error.
package advice

import (
	"errors"
	"fmt"

	"github.com/agentspec/agentspec/compiler/diag"
)

// Error is a failure, lines of detail, and what to do about it.
type Error = diag.Failure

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

// About returns err with a hint that is about one of the caller's options. The hint names no flag, since the caller may not
// be the command line. A hint nearer to the cause is kept. subject is for a front end that words the hint anew, and may be empty.
func About(option diag.Option, subject string, err error, hint string) error {
	var inner *Error
	if err == nil || errors.As(err, &inner) {
		return err
	}
	return &Error{Err: err, Hint: hint, Option: option, Subject: subject}
}
