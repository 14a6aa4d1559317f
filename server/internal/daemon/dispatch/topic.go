package dispatch

import (
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// Publication is a topic's message on its way to the daemons that have subscribed.
type Publication struct {
	Topic string
	From  protocol.DaemonCaller
	Trace protocol.Trace
	Data  []byte // as PCP
	Lost  uint64 // if not 0, it stands for so many messages that could not be taken

	reached uint64 // the Serial of the last daemon
}

func (x *Dispatcher) subscribe(d *daemon, topic string, subscribed bool) {
	list := x.topics[topic]
	if subscribed {
		list.add(d)
	} else {
		list.remove(d)
	}
	if x.topics[topic] = list; len(list) == 0 {
		delete(x.topics, topic)
	}
	x.world.Subscribed(topic, len(list))
}

// Publish puts a message into its subscribers' mailboxes. If the batch gets full
// first it reports false, and must be called again after the next Seal.
func (x *Dispatcher) Publish(p *Publication) (done bool) {
	for _, d := range x.topics[p.Topic].after(p.reached) {
		if x.Full() {
			return false
		}
		m := &ledger.Mail{Kind: protocol.DaemonEventMessage, Name: p.Topic, From: p.From, Trace: p.Trace, Data: p.Data}
		switch p.reached = d.Serial; {
		case d.Stopping:
		case p.Lost > 0 || x.hasRoom(d, 1, m.Size()) != nil || x.hasMemory(m.Size()) != nil:
			d.Missed += max(1, p.Lost)
			x.ledger.Change(d.Daemon, 0)
		default:
			x.post(d, m)
		}
	}
	return true
}
