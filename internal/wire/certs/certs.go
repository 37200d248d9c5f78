// Package certs converts lists of trusted certificates without looking into them.
package certs

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"strconv"
)

// Parse returns the certificates in PEM text, and nothing else that it may hold.
func Parse(data []byte) (list [][]byte) {
	for {
		var block *pem.Block
		if block, data = pem.Decode(data); block == nil {
			return list
		}
		if block.Type == "CERTIFICATE" {
			list = append(list, block.Bytes)
		}
	}
}

// KeyStore returns the certificates as a Java key store (JKS, version 2), with Java's usual password.
func KeyStore(roots []byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	order, list := binary.BigEndian, Parse(roots)
	text := func(b []byte, s string) []byte { return append(order.AppendUint16(b, uint16(len(s))), s...) }
	store := order.AppendUint32(order.AppendUint32(order.AppendUint32(nil, magic), version), uint32(len(list)))
	for i, der := range list {
		store = text(order.AppendUint32(store, trustedCertificate), strconv.Itoa(i))
		store = text(order.AppendUint64(store, 0), "X.509")
		store = append(order.AppendUint32(store, uint32(len(der))), der...)
	}
	sum := sha1.New()
	for _, c := range "changeit" {
		sum.Write(order.AppendUint16(nil, uint16(c)))
	}
	sum.Write([]byte("Mighty Aphrodite")) // the format's fixed salt
	sum.Write(store)
	return sum.Sum(store)
}
