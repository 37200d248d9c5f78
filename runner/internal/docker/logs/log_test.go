package logs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const capacity = 256 << 10

func readAll(ctx context.Context, r *Reader, query Query) (string, error) {
	defer r.Close()
	var all strings.Builder
	err := r.Lines(ctx, query, func(record Record) error {
		all.Write(record.Data)
		return nil
	}, func() error { return nil })
	return all.String(), err
}

func TestALogKeepsItsLatestLinesWhole(t *testing.T) {
	dir := t.TempDir()
	log := New(dir, capacity)
	var written strings.Builder
	for i := range 5000 {
		line := fmt.Sprintln(i, strings.Repeat("x", i%400))
		written.WriteString(line)
		fmt.Fprint(log.Writer(Stdout), line)
	}
	reader := log.Read(Span{Past: true})
	log.Close()
	got, err := readAll(t.Context(), reader, Query{Stdout: true, Tail: -1})
	if err != nil || !strings.HasSuffix(written.String(), "\n"+got) || len(got) > capacity || len(got) < capacity/2 {
		t.Errorf("got %d bytes that start with %.40q, and the error %v", len(got), got, err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 || log.file != nil {
		t.Errorf("a closed log keeps its file: %v", left)
	}
}

func TestATailCountsLinesAndNotWrites(t *testing.T) {
	log := New(t.TempDir(), capacity)
	defer log.Close()
	for _, piece := range []string{"one\ntw", "o\nthr", "ee\n", "four"} {
		fmt.Fprint(log.Writer(Stdout), piece)
	}
	for tail, want := range map[int]string{0: "", 2: "three\nfour", 9: "one\ntwo\nthree\nfour"} {
		if got, err := readAll(t.Context(), log.Read(Span{Past: true}), Query{Stdout: true, Tail: tail}); got != want || err != nil {
			t.Errorf("a tail of %d is %q, with the error %v", tail, got, err)
		}
	}
}

func TestAWriterWaitsForAnAttachedReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := New(t.TempDir(), capacity)
		defer log.Close()
		reader := log.Read(Span{Future: true, Attached: true})
		go func() {
			fmt.Fprint(log.Writer(Stdout), strings.Repeat("x", 3*capacity))
			log.End()
		}()
		time.Sleep(time.Hour)
		if got, err := readAll(t.Context(), reader, Query{Stdout: true, Tail: -1}); len(got) != 3*capacity || err != nil {
			t.Errorf("got %d bytes, and the error %v", len(got), err)
		}
	})
}

func TestAnAttachedReaderThatStallsIsToldWhatItMissed(t *testing.T) {
	log := New(t.TempDir(), capacity)
	defer log.Close()
	reader := log.Read(Span{Future: true, Attached: true})
	log.Hurry()
	fmt.Fprint(log.Writer(Stdout), strings.Repeat("x", 2*capacity))
	log.End()
	if _, err := readAll(t.Context(), reader, Query{Stdout: true, Tail: -1}); !errors.Is(err, ErrBehind) {
		t.Errorf("got %v", err)
	}
}
