// Package control is the conversation between a controller and its children:
// JSON messages, some with descriptors, on a socket that each child inherits.
// Unknown kinds and fields are skipped, so the two sides may differ in age.
package control

import (
	"encoding/json"
	"time"

	"github.com/weft/weft/server/internal/schedule"
)

// Version changes when a controller and a worker could no longer work together.
const Version = 1

const (
	// EnvChild is set for a process that a controller started.
	EnvChild = "WEFT_CHILD"
	// ChannelFD is the child's end of the control socket.
	ChannelFD = 3
	// CredentialFD is a file whose last line is a worker's Credential.
	CredentialFD = 4
	// LifelineFD is the pipe through which the kernel kills the child's process
	// group when the controller dies.
	LifelineFD = 5
)

// Kind says what a message means.
type Kind string

// From the controller to its children.
const (
	// Start brings the counters and, except for a worker, Settings and the listeners.
	Start Kind = "start"
	// Attach brings the link between Peer and the receiver for one Loop.
	Attach Kind = "attach"
	// Attached follows the Attach messages for a starting worker that Confirms, which sends it back.
	Attached Kind = "attached"
	// Detach says that Peer has exited.
	Detach Kind = "detach"
	// Drain asks the receiver to finish what it has and exit.
	Drain Kind = "drain"
)

// From the controller to the ICM.
const (
	// Offer puts the Slots and Functions of the attached worker Peer to use. Offered answers it.
	Offer Kind = "offer"
	// Directory brings a directory.Directory in Settings. Directed answers it, with the same Version.
	Directory Kind = "directory"
	// Recount brings the Queues of Peer again, whose slot values have changed in number.
	Recount Kind = "recount"
	// Retire stops new requests to Peer.
	Retire Kind = "retire"
	// Accept starts taking connections. Accepting answers it.
	Accept Kind = "accept"
	// Unready fails the readiness check while requests are still served.
	Unready Kind = "unready"
	// Refuse answers new requests with 503. Emptied follows when none is queued.
	Refuse Kind = "refuse"
)

// From the ICM to the controller.
const (
	Offered   Kind = "offered"
	Directed  Kind = "directed"
	Accepting Kind = "accepting"
	Emptied   Kind = "emptied"
	// Broken says that Peer violated the link's protocol, for Reason.
	Broken Kind = "broken"
	// Stuck says that a handler of Peer has long outlived its client.
	Stuck Kind = "stuck"
	// QueueEvent brings an icm.QueueEvent in Settings.
	QueueEvent Kind = "queue_event"
)

// From central services to the controller. They also send Accepting.
const (
	// Failed says that they cannot serve, for Reason. The controller then kills them.
	Failed Kind = "failed"
)

// From a worker to the controller.
const (
	// Preparing says that the program has been asked to serve, and is getting ready.
	Preparing Kind = "preparing"
	// Hello says that the program is ready to serve, with its Version, Limits and Functions.
	Hello Kind = "hello"
	// Leaving says that the program has begun to shut down, with the Reason if that is a failure.
	Leaving Kind = "leaving"
)

// Between a worker and the controller.
const (
	// Serving tells a worker that it is in service: the ICM has taken its Offer.
	Serving Kind = "serving"
	// Ask, in either direction, brings a Question with its input in Settings. A worker is asked only what its Hello Answers.
	Ask Kind = "ask"
	// Answer has the Serial of its Ask, and the output in Settings or a Reason for failing.
	Answer Kind = "answer"
)

// Message is one datagram. Each Kind names the fields it uses.
type Message struct {
	Kind      Kind            `json:"kind"`
	Version   int             `json:"version,omitzero"`
	Peer      int             `json:"peer,omitzero"`
	Loop      int             `json:"loop,omitzero"`
	Workers   int             `json:"workers,omitzero"` // in the ICM's Start
	Slots     int             `json:"slots,omitzero"`
	App       string          `json:"app,omitzero"` // in an Offer
	Reason    string          `json:"reason,omitzero"`
	Functions []string        `json:"functions,omitzero"`
	Limits    ServerLimits    `json:"limits,omitzero"`
	Worker    WorkerSettings  `json:"worker,omitzero"`
	Settings  json.RawMessage `json:"settings,omitzero"`

	Queues []schedule.Declaration `json:"queues,omitzero"` // in a Hello, and so in an Offer

	SessionCookie string `json:"session_cookie,omitzero"` // the same
	// Weft and Ring, in a Hello, are the release that the worker was built with, and its shm.LinkVersion. Early releases send neither.
	Weft string `json:"weft,omitzero"`
	Ring int    `json:"ring,omitzero"`
	// Confirms, in a Hello, says that the worker knows Attached.
	Confirms bool `json:"confirms,omitzero"`

	DaemonClasses []string `json:"daemon_classes,omitzero"` // in a Hello

	// Timed, in a worker's Attach, asks for protocol.TypeLinkTimes. Name, in the ICM's, is the worker's.
	Timed bool   `json:"timed,omitzero"`
	Name  string `json:"name,omitzero"`

	Serial   int      `json:"serial,omitzero"`
	Question string   `json:"question,omitzero"`
	Answers  []string `json:"answers,omitzero"`

	// Files are descriptors. Sending a message closes them; its receiver owns them.
	Files []int `json:"-"`
}

// ServerLimits are the fields of an http.Server that the ICM enforces. Zero
// leaves the configured limit in force.
type ServerLimits struct {
	HeaderTimeout  time.Duration `json:"header_timeout,omitzero"`
	IdleTimeout    time.Duration `json:"idle_timeout,omitzero"`
	MaxHeaderBytes int           `json:"max_header_bytes,omitzero"`
}

// WorkerSettings come with a worker's Start.
type WorkerSettings struct {
	Heartbeat   time.Duration `json:"heartbeat"`
	StreamGrace time.Duration `json:"stream_grace"`
	// RequestGrace is how long requests may keep SIGTERM from a draining worker, or wait in an ICM that is replaced.
	RequestGrace time.Duration `json:"request_grace"`
	Loops        int           `json:"loops"`
}

// Credential is how one worker reaches central services.
type Credential struct {
	Address  string `json:"address"` // as client.Dial takes it
	Token    string `json:"token"`
	Label    string `json:"label"` // the worker's name
	Instance string `json:"instance"`
	System   string `json:"system"`
	CallPort string `json:"call_port"` // the instance's function port
	Assignment
}

// Assignment is what a worker must know of its application before it says Hello.
type Assignment struct {
	App     string `json:"app"`
	Release int    `json:"release"` // 0 for a binary that is not in the system database
	// Step asks for the release's one-time step instead of serving. Exit status 0 says that it is done.
	Step bool `json:"step,omitzero"`
	// ReadyPath must be answered with 2xx by the handler before Hello.
	ReadyPath   string                `json:"ready_path,omitzero"`
	DataSources map[string]DataSource `json:"data_sources,omitzero"`
}

// DataSource is a config.DataSource whose file has been read.
type DataSource struct {
	Driver         string `json:"driver"`
	DSN            string `json:"dsn"`
	MaxConnections int    `json:"max_connections,omitzero"`
}

// DefaultMaxConnections lets a few workers, twice over during a deploy, share PostgreSQL's default of 100.
const DefaultMaxConnections = 16
