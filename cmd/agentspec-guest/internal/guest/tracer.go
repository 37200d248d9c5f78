package guest

// A tracer follows every thread of the commands on an old gVisor, to correct the calls that
// [oldGVisorRules] picks out. It lets all else through. ptrace binds a tracer to one thread,
// so it is used only by way of [children.onReaper].
type tracer struct {
	started    bool
	jobs       map[int]job         // by process that has had a stop signal
	searching  map[int]uint64      // by thread that is looking for a pending SIGCONT: its own signal mask
	debuggers  map[int][]int       // by thread: the threads that wait for it to be released
	ends       map[int]*endOfInput // by thread: what it was interrupted for
	foreground map[string]int      // by terminal's path: the process group that was last put in the foreground
}

// A job is how far a process has come with a stop signal.
type job struct {
	stopper   int  // the thread that has taken the signal, until it has stopped
	continued bool // another thread has taken SIGCONT meanwhile
	stopped   bool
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
		debuggers:  map[int][]int{},
		ends:       map[int]*endOfInput{},
		foreground: map[string]int{},
	}
}
