package control

// The questions of a worker.
const (
	// AskListener takes a ListenerRequest, and brings a listening socket.
	AskListener = "listener"
	// AskHeldServices returns the names of the services that are to stay stopped. From then on, the worker is asked the two below.
	AskHeldServices = "services.held"
)

// The questions of the controller.
const (
	ListServices = "services.list"  // nothing, to a list of servicegraph.Status
	OrderService = "services.order" // a servicegraph.Order, to nothing
)

// ListenerRequest is a call of app.Listen.
type ListenerRequest struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}
