package journald

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

func TestEntriesHaveFieldsAndElseAPriority(t *testing.T) {
	dir := testenv.Must(os.MkdirTemp("", "journal")) // short enough for a socket
	defer os.RemoveAll(dir)
	streams := testenv.Must(net.Listen("unix", filepath.Join(dir, "stdout")))
	defer streams.Close()
	native := testenv.Must(net.ListenPacket("unixgram", filepath.Join(dir, "socket")))
	conn := testenv.Must(net.Dial("unix", streams.Addr().String()))
	defer conn.Close()
	file, stream := testenv.Must(conn.(*net.UnixConn).File()), testenv.Must(streams.Accept())
	defer file.Close()
	defer stream.Close()
	testenv.Check(t, stream.SetDeadline(time.Now().Add(testenv.Patience)))
	testenv.Check(t, native.SetDeadline(time.Now().Add(testenv.Patience)))

	status := testenv.Must(file.Stat()).Sys().(*syscall.Stat_t)
	if t.Setenv(EnvStream, fmt.Sprintf("%d:%d", status.Dev, status.Ino+1)); Open(file) != nil {
		t.Error("the variable of another stream counts")
	}
	t.Setenv(EnvStream, fmt.Sprintf("%d:%d", status.Dev, status.Ino))
	journal, from := Open(file), Source{Process: "shop/1", App: "shop", Instance: "web", PID: 7}

	journal.Write(from, `time=2027-01-02T10:13:00Z level=WARN msg=late priority=0 "a.b"="x\nMESSAGE=y"`)
	entry := make([]byte, 1000)
	n, _, err := native.ReadFrom(entry)
	if want := "MESSAGE=[shop/1] late priority=0 \"a.b\"=\"x\\nMESSAGE=y\"\nPRIORITY=4\nSYSLOG_IDENTIFIER=weft\nWEFT_PROCESS=shop/1\nWEFT_PID=7\n" +
		"WEFT_APP=shop\nWEFT_INSTANCE=web\nATTR_PRIORITY=0\nATTR_A_B\n\x0b\x00\x00\x00\x00\x00\x00\x00x\nMESSAGE=y\n"; string(entry[:n]) != want {
		t.Errorf("%q, %v", entry[:n], err)
	}

	native.Close()
	long := strings.Repeat("x", maxStreamLine)
	journal.Write(from, "2027/01/02 10:13:02 ERROR a\x00<0>b")
	journal.Write(from, long+"<0>")
	lines := bufio.NewScanner(stream)
	for _, want := range []string{`<3>[shop/1] a\x00<0>b`, "<6>[shop/1] " + long, "<6>[shop/1] <0>"} {
		if lines.Scan(); lines.Text() != want {
			t.Errorf("%.50q, want %.50q", lines.Text(), want)
		}
	}
}
