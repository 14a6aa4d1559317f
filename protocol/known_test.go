package protocol

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestKnownTypesAreThoseDeclared(t *testing.T) {
	var declared [256]bool
	declaration := regexp.MustCompile(`Type\w+ +Type = (0x\w+)`)
	for _, file := range testenv.Must(filepath.Glob("*.go")) {
		for _, match := range declaration.FindAllSubmatch(testenv.Must(os.ReadFile(file)), -1) {
			declared[testenv.Must(strconv.ParseUint(string(match[1]), 0, 8))] = true
		}
	}
	for number, is := range declared {
		if Type(number).Known() != is {
			t.Errorf("type %#02x is declared: %v; correct knownTypes", number, is)
		}
	}
}

func TestLaterFieldsAreSkipped(t *testing.T) {
	for _, v := range vectors {
		frame := testenv.Must(NewReader(bytes.NewReader(v.message.Append(nil))).Read())
		frame.Payload = append(frame.Payload, "\x05later"...)
		got := reflect.New(reflect.TypeOf(v.message).Elem()).Interface().(message)
		if err := got.Decode(frame); err != nil || !bytes.Equal(got.Append(nil), v.message.Append(nil)) {
			t.Errorf("type %#02x with a further field gives %+v and %v", frame.Type, got, err)
		}
	}
}

func TestLaterFramesAreSkippedWhateverTheirFlags(t *testing.T) {
	stream := AppendFrame(nil, Header{Type: 0xee, Flags: 0x11, Stream: 1 << 30}, []byte("later"))
	frame, err := NewReader(bytes.NewReader(AppendFrame(stream, Header{Type: TypeDone}, nil))).ReadKnown()
	if err != nil || frame.Type != TypeDone {
		t.Errorf("got %+v and %v", frame, err)
	}
}

func TestAMismatchSaysWhichSideToUpgrade(t *testing.T) {
	frameOf := func(kind Type, h handshake) *Reader {
		var c wire.Codec
		h.magic = magic
		h.code(&c, kind)
		return NewReader(bytes.NewReader(AppendFrame(nil, Header{Type: kind}, c.Buf)))
	}
	admit := func(oldest, newest uint32) error {
		_, _, err := Admit(frameOf(TypeHello, handshake{oldest: oldest, newest: newest}), io.Discard, Nonce{}, lookUpExample)
		return err
	}
	greet := func(version uint32) error {
		return Greet(frameOf(TypeChallenge, handshake{version: version}), io.Discard, exampleToken, Nonce{})
	}
	for cure, errs := range map[string][]error{
		"upgrade the server's weft binary": {admit(Version+1, Version+2), greet(Version - 1)},
		"upgrade the client":               {admit(Version-1, Version-1), greet(Version + 1)},
	} {
		for _, err := range errs {
			if !errors.Is(err, CodeVersion) || !strings.Contains(err.Error(), cure) {
				t.Errorf("got %v, want %q", err, cure)
			}
		}
	}
	if err := admit(Version, Version+5); !errors.Is(err, io.EOF) {
		t.Errorf("a later client that still speaks our version gets %v", err)
	}
}
