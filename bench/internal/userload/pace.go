package userload

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// operation is one request, call or lock cycle. Number counts from 0.
type operation func(ctx context.Context, number int64) error

// pace is when operations are due, and how long they may take.
type pace struct {
	rate            float64
	length, timeout time.Duration
	concurrency     int
}

const (
	// maxWaiting bounds the operations that are due and wait for one of the concurrent places.
	maxWaiting = 1 << 20
	// lastWait is what an interrupted run gives the operations under way.
	lastWait = time.Second
)

var (
	errTimeout    = errors.New("no answer in time")
	errNotSent    = errors.New("not sent in time")
	errUnfinished = errors.New("unfinished at the interruption")
)

// job is an operation that is due.
type job struct {
	number int64
	// crowded means that all places were taken when it came due.
	crowded bool
}

func (p pace) due(number int64) time.Duration {
	return time.Duration(float64(number) * float64(time.Second) / p.rate)
}

// run starts operations at even intervals, however the system answers, until the time is up or ctx ends.
// It returns when all have an outcome.
func (p pace) run(ctx context.Context, do operation, record *recorder) error {
	timer, err := newAlarm(ctx)
	if err != nil {
		return err
	}
	defer timer.close()
	working, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWait, func() { abandon(errUnfinished) }) })()

	var (
		places  sync.WaitGroup
		opened  int64
		pending atomic.Int64
		jobs    = make(chan job, int(min(p.rate*p.length.Seconds()+1, maxWaiting)))
	)
	place := func() {
		for j := range jobs {
			record.add(p.attempt(working, do, j, record.began))
			pending.Add(-1)
		}
	}
	for number := int64(0); err == nil && p.due(number) < p.length; number++ {
		if err = timer.wait(p.due(number) - time.Since(record.began)); err != nil || ctx.Err() != nil {
			break
		}
		// Opening all places at the start would hold up the first operations.
		wanted := pending.Add(1)
		if opened < min(wanted, int64(p.concurrency)) {
			opened++
			places.Go(place)
		}
		select {
		case jobs <- job{number, wanted > opened}:
		default:
			pending.Add(-1)
			record.add(outcome{latency: p.timeout, delay: p.timeout, crowded: true, err: errNotSent})
		}
	}
	close(jobs)
	if err == nil {
		err = timer.wait(p.length - time.Since(record.began))
	}
	places.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// attempt counts latency and the timeout from when the job was due, so that a stall hides nothing.
func (p pace) attempt(ctx context.Context, do operation, j job, began time.Time) outcome {
	due := began.Add(p.due(j.number))
	ctx, cancel := context.WithDeadlineCause(ctx, due.Add(p.timeout), errTimeout)
	defer cancel()
	o := outcome{delay: time.Since(due), crowded: j.crowded}
	if o.delay >= p.timeout {
		o.err = errNotSent
	} else if o.err = ctx.Err(); o.err == nil {
		o.err = do(ctx, j.number)
	}
	switch o.latency = time.Since(due); {
	case o.err == nil, o.delay >= p.timeout:
	case o.latency >= p.timeout: // the system may report the deadline before ctx does
		o.err = errTimeout
	case ctx.Err() != nil:
		o.err = context.Cause(ctx)
	}
	return o
}

// alarm is a timerfd. Go's own timers wake an idle program up to a millisecond late, which would count as latency.
type alarm struct {
	fd     int
	file   *os.File
	forget func() bool
}

func newAlarm(ctx context.Context) (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "timer")
	return &alarm{fd, file, context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })}, nil // it may be closed
}

// wait fails at once if the alarm's context has ended.
func (a *alarm) wait(length time.Duration) error {
	if length <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(length))}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err := a.file.Read(expirations[:])
	return err
}

func (a *alarm) close() {
	a.forget()
	a.file.Close()
}
