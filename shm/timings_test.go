//go:build linux

package shm

import (
	"testing"
	"unsafe"
)

func TestAHalfWrittenNoteIsNotRead(t *testing.T) {
	var note Note
	if _, whole := note.Read(); whole {
		t.Error("an unused note was read")
	}
	note.Write([]byte("first"))
	if text, whole := note.Read(); !whole || string(text) != "first" {
		t.Errorf("read %q, %t", text, whole)
	}
	copy(note.room[:], "se") // and there its writer is paused
	if text, whole := note.Read(); whole {
		t.Errorf("read %q", text)
	}
}

func TestLoopsShareNoCacheLineOfTheTimings(t *testing.T) {
	if bulletinSize%lineSize != 0 || unsafe.Sizeof(TimingRow{})%lineSize != 0 || unsafe.Offsetof(TimingRow{}.Buckets)%lineSize != 0 {
		t.Errorf("the bulletin has %d bytes, and a row %d", bulletinSize, unsafe.Sizeof(TimingRow{}))
	}
}
