package guest

// A tracer follows every thread of the commands on an old gVisor, to correct the calls that
// [oldGVisorRules] picks out. It lets all else through. ptrace binds a tracer to one thread,
// so it is used only by way of [children.onReaper].
type tracer struct {
	started    bool
	jobs       map[int]job          // by process that has had a stop signal
	searching  map[int]uint64       // by thread that is looking for a pending SIGCONT: its own signal mask
	waiting    map[int][]int        // by thread: the debuggers that wait for it to be released
	debuggers  map[int]debugger     // by thread that has set ptrace's options for another
	lent       map[int]loan         // by thread that a debugger has
	watched    map[int]*watchedCall // by thread
	ends       map[int]*endOfInput  // by thread: what it was interrupted for
	foreground map[string]int       // by terminal's path: the process group that was last put in the foreground
}

// A job is how far a process has come with a stop signal.
type job struct {
	stopper   int  // the thread that has taken the signal, until it has stopped
	continued bool // another thread has taken SIGCONT meanwhile
	stopped   bool
}

// A debugger is a thread that traces others, as gdb and strace do.
type debugger struct {
	followsChildren bool // by its own choice
}

// A loan is what the tracer knows of a thread that it has left to a debugger.
type loan struct {
	debugger int
	resume   int // the request with which the debugger last let the thread run, or 0
}

// A watchedCall is a system call at whose end the tracer has something to do.
type watchedCall struct {
	begun bool
	then  func()
}

// An endOfInput is one Ctrl-D, for whichever thread is reading the terminal.
type endOfInput struct {
	terminal  string
	delivered chan<- struct{} // it has room for one; nil once that is sent
}

func newTracer() *tracer {
	return &tracer{
		jobs:       map[int]job{},
		searching:  map[int]uint64{},
		waiting:    map[int][]int{},
		debuggers:  map[int]debugger{},
		lent:       map[int]loan{},
		watched:    map[int]*watchedCall{},
		ends:       map[int]*endOfInput{},
		foreground: map[string]int{},
	}
}
