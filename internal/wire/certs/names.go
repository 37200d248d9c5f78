package certs

import (
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"strings"
)

// names are the parts of a certificate by which stores look it up.
type names struct {
	Version                                      int `asn1:"optional,explicit,tag:0"`
	Serial, Algorithm, Issuer, Validity, Subject asn1.RawValue
}

func namesOf(der []byte) (names, error) {
	var certificate struct{ Signed names }
	_, err := asn1.Unmarshal(der, &certificate)
	return certificate.Signed, err
}

// HashedName returns the name under which OpenSSL looks for a certificate in a directory.
// It is right for a subject of plain ASCII words, as a run's authority has.
func HashedName(der []byte) (string, error) {
	n, err := namesOf(der)
	if err != nil {
		return "", err
	}
	// OpenSSL hashes the subject's parts with their text in lower case, as UTF8String.
	type attribute struct {
		Type  asn1.ObjectIdentifier
		Value string `asn1:"utf8"`
	}
	var canonical []byte
	for rest := n.Subject.Bytes; len(rest) > 0; {
		var part []attribute
		if rest, err = asn1.UnmarshalWithParams(rest, &part, "set"); err != nil {
			return "", err
		}
		for i := range part {
			part[i].Value = strings.ToLower(part[i].Value)
		}
		encoded, err := asn1.MarshalWithParams(part, "set")
		if err != nil {
			return "", err
		}
		canonical = append(canonical, encoded...)
	}
	sum := sha1.Sum(canonical)
	return fmt.Sprintf("%08x.0", binary.LittleEndian.Uint32(sum[:])), nil
}
