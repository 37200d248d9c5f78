package forge

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// git's protocol is made of packets, each after four hex digits of its length. See gitprotocol-common(5).

// flush is the packet that ends a section.
const flush = "0000"

const (
	lengthSize = 4
	maxPacket  = 65520
)

func packet(data string) string { return fmt.Sprintf("%04x%s", lengthSize+len(data), data) }

// readPacket returns the data of the next packet, or false for a flush. It reads no further.
func readPacket(r io.Reader) (data string, more bool, err error) {
	var digits [lengthSize]byte
	if _, err := io.ReadFull(r, digits[:]); err != nil {
		return "", false, err
	}
	if string(digits[:]) == flush {
		return "", false, nil
	}
	length, err := strconv.ParseUint(string(digits[:]), 16, 16)
	if err != nil || length <= lengthSize || length > maxPacket {
		return "", false, errors.New("a packet has no valid length")
	}
	var b strings.Builder
	_, err = io.CopyN(&b, r, int64(length-lengthSize))
	return b.String(), true, err
}

// copySection copies packets up to and with the next flush.
func copySection(to io.Writer, from io.Reader) error {
	buffered := bufio.NewWriter(to)
	for {
		data, more, err := readPacket(from)
		if err != nil {
			return errors.Join(buffered.Flush(), fmt.Errorf("the server's list of refs is cut short: %w", err))
		}
		if !more {
			_, _ = buffered.WriteString(flush) // Flush reports any failure.
			return buffered.Flush()
		}
		if _, err := buffered.WriteString(packet(data)); err != nil {
			return err
		}
	}
}
