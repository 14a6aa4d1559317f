//go:build linux

package shm

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
)

const (
	envWriter  = "SHM_TEST_WRITER"
	writerKeys = 100
)

// What a spare seat tells the writer, and what that answers.
const (
	goOn = iota
	rest
	resting
)

// TestCacheWriter is the child of the test below. It spends nearly all its time in mid-write.
func TestCacheWriter(t *testing.T) {
	if os.Getenv(envWriter) == "" {
		return
	}
	c := testenv.Must(OpenCache(3, CacheLimits{}))
	var keys []string
	var values [][]byte
	for i := range writerKeys {
		keys = append(keys, "w"+strconv.Itoa(i))
		values = append(values, stamped(keys[i], os.Getpid(), 100+i*150))
	}
	fmt.Println()
	for i := 0; ; i = rand.IntN(writerKeys) {
		testenv.Check(t, c.Set(keys[i], values[i], 0))
		for order := &c.header.seats[0]; order.Load() != goOn; runtime.Gosched() {
			order.CompareAndSwap(rest, resting)
		}
	}
}

func TestWritersArePausedAndKilled(t *testing.T) {
	users, fd := cacheUsers(t, MinCacheSize, 1, CacheLimits{})
	c, version := users[0], 0
	file := os.NewFile(uintptr(testenv.Must(unix.Dup(fd))), "cache")
	defer file.Close()
	check := func() {
		for i := range writerKeys {
			for _, key := range []string{"w" + strconv.Itoa(i), "k" + strconv.Itoa(i)} {
				if value, found := c.Get(nil, key); found {
					if seen, whole := versionOf(key, value); !whole || key[0] == 'k' && seen != version {
						t.Fatalf("%s is %.40q, of %d bytes, in version %d", key, value, len(value), version)
					}
				}
			}
		}
	}
	lap := func() { // several, in which no write may wait
		for range 6 {
			version++
			for i := range writerKeys {
				key := "k" + strconv.Itoa(i)
				if testenv.Check(t, c.Set(key, stamped(key, version, 1500), 0)); !has(c, key) {
					t.Fatalf("%s was not stored", key)
				}
			}
		}
	}
	for round := 0; round < 3 || round < 50 && c.Stats().Damaged == 0; round++ {
		writer := exec.Command(os.Args[0], "-test.run=^TestCacheWriter$", "-test.timeout=1m")
		writer.Env, writer.ExtraFiles, writer.Stderr = append(os.Environ(), envWriter+"=1"), []*os.File{file}, os.Stderr
		ready := testenv.Must(writer.StdoutPipe())
		testenv.Check(t, writer.Start())
		t.Cleanup(func() { _ = writer.Process.Kill() })
		testenv.Must(ready.Read(make([]byte, 1)))
		for range 10 {
			testenv.Check(t, writer.Process.Signal(syscall.SIGSTOP))
			var status unix.WaitStatus
			if _, err := unix.Wait4(writer.Process.Pid, &status, unix.WUNTRACED, nil); err != nil || !status.Stopped() {
				t.Fatalf("the writer has status %v: %v", status, err)
			}
			check()
			lap()
			c.header.seats[0].Store(rest) // after this write, so that its damage stays
			testenv.Check(t, writer.Process.Signal(syscall.SIGCONT))
			for c.header.seats[0].Load() != resting {
				check()
			}
			check()
			c.header.seats[0].Store(goOn)
			for stores := c.Stats().Stores; c.Stats().Stores < stores+10; {
				runtime.Gosched()
			}
		}
		testenv.Check(t, writer.Process.Kill())
		_ = writer.Wait()
		check()
	}
	if c.Stats().Damaged == 0 {
		t.Error("no writer was paused in the middle of its copy")
	}
	for range 10 { // the room of the dead comes back
		touch(c, 0, 380, 0)
	}
	if ratio := touch(c, 0, 380, 0); ratio < 0.95 {
		t.Errorf("only %.2f of what fills nine tenths of the main log stays", ratio)
	}
}
