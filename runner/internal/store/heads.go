package store

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// MaxText is the size past which the store's git takes any file for binary. It is the bigFileThreshold of its configuration.
const MaxText = 32 << 20

// Heads calls use with the size and at most the first limit bytes of each blob. The bytes are valid only during the call.
// A blob that the store lacks is skipped.
func (s Store) Heads(ctx context.Context, oids []OID, limit int, use func(oid OID, head []byte, size int64)) error {
	for len(oids) > 0 {
		done, err := s.headsUntilLargeBlob(ctx, oids, limit, use)
		if err != nil {
			return err
		}
		oids = oids[done:]
	}
	return nil
}

// headsUntilLargeBlob stops after a large blob, since starting git again is quicker than reading the rest of it.
// It returns how many of the blobs it has dealt with.
func (s Store) headsUntilLargeBlob(ctx context.Context, oids []OID, limit int, use func(OID, []byte, int64)) (int, error) {
	r, err := s.Reader(ctx)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	go func() { // Closing the reader ends this too.
		queries := bufio.NewWriter(r.in)
		for _, oid := range oids {
			fmt.Fprintln(queries, oid)
		}
		_ = queries.Flush()
	}()
	var head []byte
	for i, oid := range oids {
		header, _ := r.out.ReadString('\n')
		if header == string(oid)+" missing\n" {
			continue
		}
		size, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(header, string(oid)+" blob ")), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("the run's store has lost object %s", oid)
		}
		length := int(min(size, int64(limit)))
		if cap(head) < length {
			head = make([]byte, length)
		}
		if _, err := io.ReadFull(r.out, head[:length]); err != nil {
			return 0, fmt.Errorf("object %s of the run's store is damaged", oid)
		}
		use(oid, head[:length], size)
		if size > MaxText {
			return i + 1, nil
		}
		if _, err := r.out.Discard(int(size) - length + 1); err != nil {
			return 0, fmt.Errorf("object %s of the run's store is damaged", oid)
		}
	}
	return len(oids), nil
}
