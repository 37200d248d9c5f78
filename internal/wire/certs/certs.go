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
		block, data = pem.Decode(data)
		if block == nil {
			return list
		}
		if block.Type == "CERTIFICATE" {
			list = append(list, block.Bytes)
		}
	}
}

// KeyStore returns the certificates as a Java key store (JKS, version 2), with Java's usual password.
func KeyStore(roots []byte) []byte {
	const (
		magic              = 0xfeedfeed
		version            = 2
		trustedCertificate = 2
	)
	order := binary.BigEndian
	list := Parse(roots)
	appendString := func(b []byte, s string) []byte { return append(order.AppendUint16(b, uint16(len(s))), s...) }
	store := order.AppendUint32(nil, magic)
	store = order.AppendUint32(store, version)
	store = order.AppendUint32(store, uint32(len(list)))
	for i, der := range list {
		store = order.AppendUint32(store, trustedCertificate)
		store = appendString(store, strconv.Itoa(i)) // The entry's alias is its index.
		store = order.AppendUint64(store, 0)         // The entry has no time of creation.
		store = appendString(store, "X.509")
		store = order.AppendUint32(store, uint32(len(der)))
		store = append(store, der...)
	}
	sum := sha1.New()
	for _, c := range "changeit" {
		sum.Write(order.AppendUint16(nil, uint16(c)))
	}
	sum.Write([]byte("Mighty Aphrodite")) // The format fixes this salt.
	sum.Write(store)
	return sum.Sum(store)
}
