package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

// BenchmarkTop leaves the view idle on each of its tabs, with 200 runs of which ten are going on.
func BenchmarkTop(b *testing.B) {
	const watched = 20 * time.Second
	p := project(b, "runc", "host", 100)
	p.Agentspec("run", "--target", "runc", "--count", "190", "--", "touch", "new").OK()
	for i := range 10 {
		name := fmt.Sprint("live", i)
		p.Agentspec("run", "--target", "runc", "-d", "--name", name, "--", "sh", "-c", "touch new; exec sleep 600").OK()
		defer p.Agentspec("stop", name)
	}
	top := p.OnTerminal(p.Command("agentspec", "top"))
	top.Await("of 200")
	most := 0.0
	for range 3 {
		time.Sleep(5 * time.Second)
		before := cpuTime(b, top.Process.Process.Pid)
		time.Sleep(watched)
		most = max(most, 100*float64(cpuTime(b, top.Process.Process.Pid)-before)/float64(watched))
		top.Type("\t")
	}
	top.Type("q")
	top.Wait().OK()
	row("Processor for an idle `top` with 200 runs, on its dearest view", fmt.Sprintf("%.1f%% of a core", most), most, "%", "≤", 2)
}

// cpuTime returns what a process and its ended children have used.
func cpuTime(b *testing.B, pid int) (sum time.Duration) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	testenv.Check(b, err)
	for _, field := range strings.Fields(string(stat))[13:17] {
		ticks, err := strconv.Atoi(field)
		testenv.Check(b, err)
		sum += time.Duration(ticks) * tick
	}
	return sum
}
