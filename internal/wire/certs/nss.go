package certs

import (
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// NSS keeps each PKCS #11 object in a row, with a column for each attribute.
const (
	attrClass           = 0x0
	attrToken           = 0x1
	attrPrivate         = 0x2
	attrLabel           = 0x3
	attrValue           = 0x11
	attrCertificateType = 0x80
	attrIssuer          = 0x81
	attrSerial          = 0x82
	attrSubject         = 0x101
	attrID              = 0x102
	attrServerAuth      = 0xce536358
	attrClientAuth      = 0xce536359
	attrCodeSigning     = 0xce53635a
	attrEmail           = 0xce53635b
	attrStepUp          = 0xce536360
	attrSHA1            = 0xce5363b4

	classCertificate = 0x1
	classTrust       = 0xce534353
	trustedAuthority = 0xce534352
	mustVerify       = 0xce534353
)

// nssColumns returns the attributes that the table has. NSS fails a whole query for one column that is
// missing, so these are all that it may ask a certificate or a trust for.
func nssColumns() (columns []uint32) {
	for _, span := range [][2]uint32{
		{0x0, 0x12}, {0x80, 0x90}, {0x100, 0x111}, {0x129, 0x129}, {0x170, 0x172}, {0x62c, 0x635},
		{0xce534351, 0xce534378}, {0xce536351, 0xce536360}, {0xce5363b4, 0xce5363b5},
	} {
		for attribute := span[0]; attribute <= span[1]; attribute++ {
			columns = append(columns, attribute)
		}
	}
	return columns
}

// NSSDatabase returns the certificates as NSS's cert9.db, in which each is trusted to vouch for servers.
func NSSDatabase(roots []byte) []byte {
	columns := nssColumns()
	columnNames := []string{"id INTEGER PRIMARY KEY"}
	for _, attribute := range columns {
		columnNames = append(columnNames, fmt.Sprintf("a%x", attribute))
	}
	var rows [][]byte
	seen := map[string]bool{}
	for _, der := range Parse(roots) {
		if seen[string(der)] {
			continue
		}
		seen[string(der)] = true
		for _, object := range nssObjects(der) {
			row := make([]field, 1+len(columns))
			for attribute, value := range object {
				row[1+slices.Index(columns, attribute)] = blob(value)
			}
			rows = append(rows, record(row))
		}
	}
	return database("nssPublic", strings.Join(columnNames, ", "), rows)
}

// nssObjects returns a certificate's object and that of its trust, or nothing if it cannot be read.
func nssObjects(der []byte) []map[uint32][]byte {
	n, err := namesOf(der)
	if err != nil {
		return nil
	}
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	sum := sha1.Sum(der)
	objects := []map[uint32][]byte{
		{attrClass: number(classCertificate), attrCertificateType: number(0), attrValue: der, attrSubject: n.Subject.FullBytes, attrID: sum[:]},
		{
			attrClass: number(classTrust), attrSHA1: sum[:], attrStepUp: {0}, attrServerAuth: number(trustedAuthority),
			attrClientAuth: number(mustVerify), attrCodeSigning: number(mustVerify), attrEmail: number(mustVerify),
		},
	}
	for _, object := range objects {
		object[attrToken] = []byte{1}
		object[attrPrivate] = []byte{0}
		object[attrLabel] = fmt.Appendf(nil, "%.8x", sum)
		object[attrIssuer] = n.Issuer.FullBytes
		object[attrSerial] = n.Serial.FullBytes
	}
	return objects
}
