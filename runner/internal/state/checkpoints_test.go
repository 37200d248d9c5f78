package state

import (
	"strconv"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/runner/internal/store"
)

func TestOlderCheckpointsGetSparser(t *testing.T) {
	const made = 3000
	var all Checkpoints
	for i := range made {
		all.Add(Checkpoint{Result: store.OID(strconv.Itoa(i + 1))})
		all.Thin(MaxCheckpoints)
	}
	kept := all.Kept
	if len(kept) != 200 || len(all.Dropped) != made-200 {
		t.Fatalf("%d are kept and %d dropped", len(kept), len(all.Dropped))
	}
	if kept[0].Number != 1 || kept[100].Number != made-99 || all.Latest().Number != made {
		t.Errorf("the first and the latest hundred are not all kept: %v", kept)
	}
	for i, c := range kept {
		if string(c.Result) != strconv.Itoa(c.Number) {
			t.Fatalf("checkpoint %s has number %d", c.Result, c.Number)
		}
		if i > 0 && c.Number-kept[i-1].Number > 1+(made-kept[i-1].Number)/10 {
			t.Errorf("nothing is kept between %d and %d", kept[i-1].Number, c.Number)
		}
	}
	oldest, middling := kept[20].Number-kept[0].Number, kept[90].Number-kept[70].Number
	if oldest < 4*middling {
		t.Errorf("the oldest twenty span %d, and twenty later ones %d", oldest, middling)
	}
	if _, err := all.Find(Point{"r", 2}); err == nil || !strings.Contains(err.Error(), "checkpoint 2 of run r was dropped") {
		t.Errorf("a dropped one is reported as %v", err)
	}
}
