package icm

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/shm"
)

// rig is a loop with real sockets and rings that the test drives by hand, as
// the poller and as the worker.
type rig struct {
	tb     testing.TB
	loop   *loop
	link   *link
	worker *control.Link
	buf    []byte
	round  [1]unix.EpollEvent
	keeper latency.Keeper
}

func newRig(tb testing.TB) *rig {
	channel := testenv.Must(control.SocketPair())
	m := &icm{settings: config.Default().HTTP, channel: testenv.Must(control.Open(channel[0]))}
	unix.Close(channel[1]) // reports to the controller then fail instead of piling up
	m.functions = config.Default().Functions
	m.system.Store(new(system))
	m.settings.QueueLength = 16
	m.newScheduler()
	m.scheduler.Direct([]schedule.Application{{Name: "rig", Routes: []config.Route{{}}}}, nil)
	m.loops = []*loop{testenv.Must(newLoop(m, new(shm.CounterRow)))}
	r := &rig{tb: tb, loop: m.loops[0], buf: make([]byte, 1<<20)}
	r.startTiming()
	return r
}

func (r *rig) attach() {
	const slots = 8
	files := testenv.Must(control.CreateLink(2 * slots))
	r.worker = testenv.Must(control.OpenLink(files[shm.WorkerSide], shm.WorkerSide))
	r.loop.attach(1, "rig-1", files[shm.ICMSide])
	r.link = r.loop.links[1]
	testenv.Check(r.tb, r.loop.icm.scheduler.Add(schedule.Worker{ID: 1, App: "rig", Slots: slots, Functions: []string{"echo"}}))
	r.replan()
}

func (r *rig) replan() {
	plan := r.loop.icm.scheduler.Plan()
	r.loop.follow(plan)
	plan.Open()
}

func (r *rig) detach() {
	r.loop.icm.scheduler.Withdraw(1)
	r.replan()
	r.worker.Close()
	r.loop.detach(1)
}

// peer is the client's end of a connection.
type peer struct {
	fd, served int
}

func (r *rig) connect() peer { return r.connectTo(&listener{local: []byte("rig")}) }

func (r *rig) connectTo(ln *listener) peer {
	fds := testenv.Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	r.loop.icm.connections.Add(1)
	r.loop.adopt(accepted{fd: fds[1], listener: ln})
	return peer{fds[0], fds[1]}
}

func (r *rig) event(fd int, events uint32) {
	r.loop.handle(append(r.round[:0], unix.EpollEvent{Fd: int32(fd), Events: events}))
	r.loop.handle(append(r.round[:0], unix.EpollEvent{Fd: int32(r.loop.bell)}))
}

func (r *rig) send(p peer, data []byte) {
	testenv.Must(unix.Write(p.fd, data))
	r.event(p.served, unix.EPOLLIN)
}

func (r *rig) receive(p peer) []byte {
	n, _ := unix.Read(p.fd, r.buf) // -1 if there is nothing
	return r.buf[:max(n, 0)]
}

// take consumes what the ICM has sent the worker and returns the last frame's header.
func (r *rig) take() (last protocol.Header) {
	batch := testenv.Must(r.worker.In.Peek())
	for rest := batch; len(rest) > 0; {
		frame, after, err := control.NextFrame(rest)
		if err != nil {
			r.tb.Fatal(err)
		}
		last, rest = frame.Header, after
	}
	r.worker.In.Release(len(batch))
	return last
}

func (r *rig) write(header protocol.Header, payload []byte) {
	room := testenv.Must(r.worker.Out.Reserve(protocol.HeaderSize + len(payload)))
	r.worker.Out.Commit(len(protocol.AppendFrame(room[:0], header, payload)))
	r.event(int(r.link.Bell), unix.EPOLLIN)
}
