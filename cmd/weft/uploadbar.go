package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// uploadBar shows an upload: on a terminal as one line that is redrawn, and elsewhere as a line at each end.
type uploadBar struct {
	to      io.Writer
	name    string
	columns int // 0 if it is no terminal
	began   time.Time
	drawn   bool // the cursor is behind the bar
}

func newUploadBar(to *os.File, name string) *uploadBar {
	bar := &uploadBar{to: to, name: printable(name)}
	if window, err := unix.IoctlGetWinsize(int(to.Fd()), unix.TIOCGWINSZ); err == nil && os.Getenv("TERM") != "dumb" {
		if bar.columns = int(window.Col); bar.columns == 0 {
			bar.columns = 80
		}
	}
	return bar
}

func megabytes(size int64) string { return fmt.Sprintf("%.1f MB", float64(size)/1e6) }

func (b *uploadBar) show(sent, size int64) {
	if sent == 0 {
		b.endLine()
		b.began = time.Now()
		fmt.Fprintf(b.to, "uploading %s (%s)\n", b.name, megabytes(size))
	}
	if b.columns > 0 {
		figures := fmt.Sprintf("%3d%% %*s", 100*sent/size, len(megabytes(size)), megabytes(sent))
		width := int64(min(max(b.columns-len(figures)-len("[]  "), 0), 50))
		filled := int(width * sent / size)
		fmt.Fprintf(b.to, "\r[%s%s] %s", strings.Repeat("=", filled), strings.Repeat(" ", int(width)-filled), figures)
		b.drawn = true
	}
	if sent == size {
		b.endLine()
		fmt.Fprintf(b.to, "uploaded in %v\n", time.Since(b.began).Round(time.Millisecond))
	}
}

func (b *uploadBar) endLine() {
	if b.drawn {
		fmt.Fprintln(b.to)
		b.drawn = false
	}
}
