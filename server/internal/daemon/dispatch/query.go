package dispatch

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// pageBytes is the size at which a page ends early. JSON may make it six times that.
const pageBytes = 512 << 10

func (x *Dispatcher) query(r *Request) (outcome protocol.DaemonOutcome) {
	var d *daemon
	switch r.Op {
	case protocol.DaemonOpList:
		if !slices.ContainsFunc(r.Caller.Scopes, protocol.TokenScope.IsDeploy) {
			outcome.Err = r.Caller.require(protocol.MayRead, protocol.MayCall)
		}
	case protocol.DaemonOpFind:
		if d, outcome.Err = x.find(r.Target, r.Caller.App); d == nil || !r.Caller.manages(d) {
			outcome.Err = cmp.Or(r.Caller.require(protocol.MayRead, protocol.MayCall), outcome.Err)
		}
	case protocol.DaemonOpShow, protocol.DaemonOpParked:
		d, outcome.Err = x.findManaged(r)
	default:
		outcome.Err = errUnknownOp(r.Op)
	}
	if outcome.Err != nil {
		return outcome
	}
	var err error
	switch r.Op {
	case protocol.DaemonOpList:
		outcome.Data, err = x.list(r).Marshal(r.Data)
	case protocol.DaemonOpShow:
		outcome.Data, err = json.Marshal(x.details(d))
	case protocol.DaemonOpParked:
		outcome.Data, err = json.Marshal(parked(d, r))
	default:
		outcome.ID = d.ID
	}
	if err != nil {
		outcome.Err = protocol.DaemonErrorf(protocol.DaemonBadInput, "the listing cannot be written: %v", err)
	}
	return outcome
}

// Classes returns how many daemons each class of an application has, if it has any.
func (x *Dispatcher) Classes(app string) map[string]int {
	counts := map[string]int{}
	for _, c := range x.classes {
		if c.app == app && c.daemons > 0 {
			counts[c.name] = c.daemons
		}
	}
	return counts
}

func pageRows(r *Request) int {
	return min(cmp.Or(r.Limit, protocol.MaxPageRows), protocol.MaxPageRows)
}

func (x *Dispatcher) list(r *Request) protocol.DaemonPage {
	page, size := protocol.DaemonPage{Daemons: []protocol.DaemonInfo{}}, 0
	app, className := cutClass(r.Target)
	app = cmp.Or(app, r.Name)
	readsAll, seesAll := r.Caller.Scopes.Allow(protocol.MayRead), r.Caller.Scopes.Allow(protocol.MayRead, protocol.MayCall)
	var last uint64
	candidates := x.byAge.after(r.After)
	page.Daemons = slices.Grow(page.Daemons, min(len(candidates), pageRows(r)))
	for _, d := range candidates {
		if className != "" && d.Class != className || app != "" && d.App != app || !seesAll && !r.Caller.manages(d) {
			continue
		}
		if len(page.Daemons) == pageRows(r) || size > pageBytes {
			page.Next = last
			break
		}
		info := x.info(d)
		discreet := !readsAll && !r.Caller.manages(d)
		if discreet {
			info.Tenant, info.User = "", ""
		}
		if failure := info.LastError; failure != nil {
			if failure.Stack = ""; discreet {
				failure.Reason = ""
			}
			size += len(failure.Reason)
		}
		page.Daemons, last, size = append(page.Daemons, info), d.Serial, size+len(d.Name)+len(info.Tenant)+len(info.User)
	}
	return page
}

func (x *Dispatcher) info(d *daemon) protocol.DaemonInfo {
	info := protocol.DaemonInfo{Class: d.Class, ID: d.ID, Name: d.Name, App: d.App, State: x.state(d),
		StartedBy: d.Creator.Token, Tenant: d.Creator.Tenant, User: d.Creator.User, Created: d.Created.Time(), Autostart: d.Autostart,
		Events: d.Events, Errors: d.Errors, Pending: d.Mailbox.Len(), Parked: d.Parked.Len()}
	if d.Failure != nil {
		info.LastError = new(*d.Failure)
	}
	if h := d.host; h != nil {
		info.Host, info.Instance, info.PID, info.Release = h.Host, h.Instance, int(h.PID), h.Release
	} else if reason, lacking := x.stranded(d, d.suits); reason != "" {
		info.LastError = &protocol.DaemonFailure{Code: protocol.DaemonFailureOther, Reason: reason, Time: d.class.strandedSince.Time()}
		if lacking {
			info.State = protocol.DaemonStateDied
		}
	}
	return info
}

func (x *Dispatcher) state(d *daemon) protocol.DaemonState {
	switch {
	case d.Phase == ledger.Initializing:
		return protocol.DaemonStateInitializing
	case d.NotBefore > x.Now:
		return protocol.DaemonStateDied
	case d.Stopping:
		return protocol.DaemonStateStopping
	case d.host == nil || d.host.worker == nil || d.awaits != nil:
		return protocol.DaemonStateWaiting
	case d.Phase == ledger.Accepted:
		return protocol.DaemonStateStarting
	case d.run != open || d.events > 0 && d.subject == lifecycle:
		return protocol.DaemonStateRestarting
	case d.events > 0 || d.Mailbox.Len() > 0:
		return protocol.DaemonStateProcessing
	}
	return protocol.DaemonStateIdle
}

// readable shows what is not PCP, as a broken worker may have saved, as a binary body.
func readable(data []byte) pcp.Message {
	message, err := pcp.Parse(data)
	if err != nil && len(data) > 0 {
		return pcp.Message{Body: data, Binary: true}
	}
	return message
}

func (x *Dispatcher) details(d *daemon) protocol.DaemonDetails {
	details := protocol.DaemonDetails{DaemonInfo: x.info(d), Token: d.token, Params: readable(d.Params), Saved: readable(d.Saved),
		Timers: []protocol.DaemonTimerInfo{}, Topics: append([]string{}, d.Topics...), Missed: d.Missed}
	const lastPrintable = 253402300799e6 // the end of the year 9999
	for _, t := range d.Timers {
		details.Timers = append(details.Timers, protocol.DaemonTimerInfo{Name: t.Name, Due: min(t.Due, lastPrintable).Time()})
	}
	return details
}

// parked pages by number, since a retried message is parked again at the end.
func parked(d *daemon, r *Request) protocol.ParkedPage {
	page, size := protocol.ParkedPage{Messages: []protocol.ParkedMessage{}}, 0
	var last uint64
	for _, m := range slices.SortedFunc(slices.Values(d.Parked.Mails()), func(a, b *ledger.Mail) int { return cmp.Compare(a.Number, b.Number) }) {
		if m.Number <= r.After {
			continue
		}
		if len(page.Messages) == pageRows(r) || size > pageBytes {
			page.Next = last
			break
		}
		row := protocol.ParkedMessage{ID: protocol.DaemonMessageID(d.ID, m.Number), Topic: m.Name, Sent: m.At.Time(),
			Sender: m.From.Token, Tenant: m.From.Tenant, User: m.From.User, Message: readable(m.Data), Failure: *m.Failure}
		if m.Kind == protocol.DaemonEventTimer {
			row.Timer, row.Topic = m.Name, ""
		}
		page.Messages, last, size = append(page.Messages, row), m.Number, size+m.Size()
	}
	return page
}
