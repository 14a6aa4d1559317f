package icm

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/pires/go-proxyproto"
)

const (
	maxProxyV1Size   = 107
	proxyV2FixedSize = 16
)

var errNoProxyHeader = errors.New("this address is in proxy_from, so it must begin with a PROXY header")

func init() { proxyproto.MaxV2HeaderSize = math.MaxUint16 } // a TLV may hold a certificate

// proxyHeaderLength returns the length of the header at the start of buf, or 0
// if it is not all there. The library can parse only a whole one.
func proxyHeaderLength(buf []byte) (int, error) {
	begins := func(signature []byte) bool { return bytes.HasPrefix(signature, buf[:min(len(buf), len(signature))]) }
	length := 0
	switch {
	case begins(proxyproto.SIGV1):
		length = bytes.IndexByte(buf[:min(len(buf), maxProxyV1Size)], '\n') + 1
		if length == 0 && len(buf) >= maxProxyV1Size {
			return 0, proxyproto.ErrVersion1HeaderTooLong
		}
	case !begins(proxyproto.SIGV2):
		return 0, errNoProxyHeader
	case len(buf) >= proxyV2FixedSize:
		length = proxyV2FixedSize + int(binary.BigEndian.Uint16(buf[proxyV2FixedSize-2:]))
	}
	if length > len(buf) {
		return 0, nil
	}
	return length, nil
}

// readProxyHeader reports whether it consumed or refused the header.
func (c *conn) readProxyHeader() bool {
	length, err := proxyHeaderLength(c.in.Bytes())
	if err == nil && length == 0 {
		return false
	}
	if err == nil {
		err = c.applyProxyHeader(c.in.Bytes()[:length])
	}
	if err != nil {
		c.fail(http.StatusBadRequest, err.Error())
		return true
	}
	c.in.Discard(length)
	c.phase = serving
	return true
}

func (c *conn) applyProxyHeader(raw []byte) error {
	header, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(raw), len(raw)))
	if err != nil {
		return err
	}
	// LOCAL is the proxy speaking for itself, as in a health check; any addresses in it mean nothing.
	if header.Command.IsLocal() {
		return nil
	}
	if source, destination, ok := header.TCPAddrs(); ok {
		c.proxy = &Ends{Local: string(c.local), Peer: string(c.remote)}
		c.remote, c.local = append(c.remote[:0], source.String()...), append(c.local[:0], destination.String()...)
	}
	tlvs, err := header.TLVs()
	if err == nil {
		c.proxyTLVs, err = proxyproto.JoinTLVs(tlvs)
	}
	if err != nil {
		return fmt.Errorf("PROXY header: %w", err)
	}
	return nil
}
