package diag

// A Failure is an error that has no place in a spec, with lines of detail and what to do about it.
// Any function of agentspec may return one, so look for it with [errors.As].
type Failure struct {
	Err     error
	Details []string
	Hint    string

	// Option is set if the hint is to change one of the caller's own options. A front end
	// can then word the hint in its own terms, as the command line does with its flags.
	Option Option
	// Subject is what such a hint is about, such as the name of a run.
	Subject string
}

func (e *Failure) Error() string { return e.Err.Error() }
func (e *Failure) Unwrap() error { return e.Err }

// An Option names something that a caller chooses, such as "branch" or "target". Later releases may add more.
type Option string
