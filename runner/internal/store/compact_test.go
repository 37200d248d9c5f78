package store

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func added(t *testing.T, s Store, fixed []string) int64 {
	t.Helper()
	size, err := s.Added(fixed)
	testenv.Check(t, err)
	return size
}

func TestCompactFreesOnlyWhatNothingNeeds(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		s := newStore(t, format)
		const size = 400 << 10
		files := []map[string]string{{"origin": "o"}, {"a": noise(1, size), "b": noise(2, size)}, {"b": noise(2, size)}, {"c": noise(3, size)}}
		origin := commitFiles(t, s, files[0])
		packs, err := s.packsBySize(nil)
		testenv.Check(t, err)
		fixed := []string{packs[0].name}
		unwanted := commitFiles(t, s, files[1])
		sharing := commitFiles(t, s, files[2])
		parent := commitFiles(t, s, files[3])
		child, err := s.With(t.Context(), parent, []Change{{Path: "c"}})
		testenv.Check(t, err)

		rid, err := s.Compact(t.Context(), Compaction{Origin: origin, Fixed: fixed, Unwanted: []OID{unwanted, parent}})
		testenv.Check(t, err)
		if got := added(t, s, fixed); !rid || got > 2*size+size/10 {
			t.Errorf("%s: the store still has %d bytes; rid is %v", format, got, rid)
		}
		for commit, want := range map[OID]map[string]string{origin: files[0], sharing: files[2], parent: files[3], child: {}} {
			if !maps.Equal(contents(t, s, commit), want) {
				t.Errorf("%s: commit %s has changed", format, commit)
			}
		}
	}
}

func TestCompactStoresVersionsAsDifferences(t *testing.T) {
	s := newStore(t, "sha1")
	origin := commitFiles(t, s, map[string]string{"origin": "o"})
	const size = 600 << 10
	versions := map[OID]string{}
	for i := range 5 {
		text := noise(1, size) + strconv.Itoa(i)
		versions[commitFiles(t, s, map[string]string{"talk": text})] = text
		_, err := s.Compact(t.Context(), Compaction{Origin: origin})
		testenv.Check(t, err)
	}
	if got := added(t, s, nil); got > size+size/10 {
		t.Errorf("five versions take %d bytes", got)
	}
	for commit, want := range versions {
		if contents(t, s, commit)["talk"] != want {
			t.Errorf("commit %s has changed", commit)
		}
	}
}

func TestALargePackIsLeftAlone(t *testing.T) {
	if merge := worthMerging([]packFile{{"a", 1 << 20}, {"b", 1 << 20}, {"large", 1 << 30}}); len(merge) != 2 {
		t.Errorf("these are merged: %v", merge)
	}
	if merge := worthMerging([]packFile{{"a", 1 << 10}, {"b", 1 << 10}}); merge != nil {
		t.Errorf("these are merged: %v", merge)
	}
}
