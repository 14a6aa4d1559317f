//go:build linux

package shm

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// failer is a testing.TB or a rapid.T.
type failer interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const testStreams = 100

func newFiles(t failer) [2]LinkFiles {
	t.Helper()
	files, err := CreateLink(blockSize, testStreams)
	must(t, err)
	t.Cleanup(files[ICMSide].Close)
	t.Cleanup(files[WorkerSide].Close)
	return files
}

func open(t failer, files LinkFiles, side Side) *Link {
	t.Helper()
	link, err := OpenLink(files, side)
	must(t, err)
	t.Cleanup(link.Close)
	return link
}

func newLink(t failer) (icm, worker *Link) {
	t.Helper()
	files := newFiles(t)
	return open(t, files[ICMSide], ICMSide), open(t, files[WorkerSide], WorkerSide)
}

// A change here needs a new LinkVersion.
func TestLayoutIsPinned(t *testing.T) {
	var h linkHeader
	layout := linkLayout{ringSize: 1 << 20, streams: 16385}
	for name, at := range map[string][2]uintptr{
		"LinkVersion":    {LinkVersion, 1},
		"magic":          {unsafe.Offsetof(h.magic), 0},
		"version":        {unsafe.Offsetof(h.version), 4},
		"ringSize":       {unsafe.Offsetof(h.ringSize), 8},
		"streams":        {unsafe.Offsetof(h.streams), 12},
		"requests":       {unsafe.Offsetof(h.requests), 128},
		"replies":        {unsafe.Offsetof(h.replies), 640},
		"written":        {unsafe.Offsetof(h.requests.written), 0},
		"read":           {unsafe.Offsetof(h.requests.read), 128},
		"consumerSleeps": {unsafe.Offsetof(h.requests.consumerSleeps), 256},
		"producerWaits":  {unsafe.Offsetof(h.requests.producerWaits), 384},
		"request ring":   {uintptr(layout.requestsOffset()), 3 << 16},
		"reply ring":     {uintptr(layout.repliesOffset()), 3<<16 + 1<<20},
		"size":           {uintptr(layout.size()), 3<<16 + 2<<20},
		"counter row":    {uintptr(counterRowSize), 256},
	} {
		if at[0] != at[1] {
			t.Errorf("%s is %d, want %d", name, at[0], at[1])
		}
	}
}

func TestBytesLieWhereTheLayoutSays(t *testing.T) {
	files := newFiles(t)
	icm, worker := open(t, files[ICMSide], ICMSide), open(t, files[WorkerSide], WorkerSide)
	put(t, &icm.Out, []byte("ask"))
	put(t, &worker.Out, []byte("reply"))
	worker.MarkTaken(2, 0x64636261)
	for offset, want := range map[int64]string{0: "WFLK", 128: "\x03", 640: "\x05", blockSize + 8: "abcd", 2 * blockSize: "ask", 3 * blockSize: "reply"} {
		got := make([]byte, len(want))
		if _, err := unix.Pread(files[ICMSide].Memory, got, offset); err != nil || string(got) != want {
			t.Errorf("at %d: %q, %v", offset, got, err)
		}
	}
}

func TestImpossibleSizesAreRefused(t *testing.T) {
	for _, sizes := range [][2]int{{0, 1}, {blockSize / 2, 1}, {3 * blockSize, 1}, {2 * maxRingSize, 1}, {blockSize, 0}, {blockSize, maxStreams + 1}} {
		if _, err := CreateLink(sizes[0], sizes[1]); err == nil {
			t.Errorf("%v was accepted", sizes)
		}
	}
}

func TestForeignHeaderIsRefused(t *testing.T) {
	for offset, want := range map[int64]string{0: "not a link", 4: "of format 131072", 8: "does not match its size", 12: "does not match its size"} {
		files := newFiles(t)[WorkerSide]
		_, err := unix.Pwrite(files.Memory, binary.LittleEndian.AppendUint32(nil, 2*blockSize), offset)
		must(t, err)
		if _, err := OpenLink(files, WorkerSide); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a change at %d: %v", offset, err)
		}
	}
}

func TestPeerCannotResizeTheMemory(t *testing.T) {
	memory := newFiles(t)[WorkerSide].Memory
	for _, size := range []int64{0, 1 << 30} {
		if err := unix.Ftruncate(memory, size); !errors.Is(err, unix.EPERM) {
			t.Errorf("to %d bytes: %v", size, err)
		}
	}
}

func TestTakenMarksOutliveTheWorker(t *testing.T) {
	icm, worker := newLink(t)
	const last = testStreams - 1
	worker.MarkTaken(last, 7)
	worker.Close()
	if icm.Streams() != testStreams || !icm.Taken(last, 7) || icm.Taken(last, 8) || icm.Taken(last-1, 7) {
		t.Error("the marks are wrong")
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	held := func() [2]int {
		descriptors, _ := os.ReadDir("/proc/self/fd")
		mappings, _ := os.ReadFile("/proc/self/maps")
		return [2]int{len(descriptors), strings.Count(string(mappings), "memfd:weft-")}
	}
	held() // the runtime opens its poller once
	before := held()
	t.Run("use", func(t *testing.T) {
		if newLink(t); held()[1] == before[1] {
			t.Error("the mappings are not seen")
		}
	})
	if after := held(); after != before {
		t.Errorf("descriptors and mappings went from %v to %v", before, after)
	}
}

func TestCountersAreShared(t *testing.T) {
	fd, err := CreateCounters(3)
	must(t, err)
	writer, err := OpenCounters(fd)
	must(t, err)
	reader, err := OpenCounters(fd)
	must(t, err)
	defer reader.Close()
	unix.Close(fd)
	writer.Rows[0][31].Add(5)
	writer.Rows[2][31].Add(-2)
	writer.Close()
	if len(reader.Rows) != 3 || reader.Sum(31) != 3 || reader.Sum(0) != 0 {
		t.Errorf("%d rows, sum %d", len(reader.Rows), reader.Sum(31))
	}

	fd, err = createMemory("weft-test", counterRowSize+1)
	must(t, err)
	defer unix.Close(fd)
	if _, err := OpenCounters(fd); err == nil {
		t.Error("memory of another size was taken for counters")
	}
}
