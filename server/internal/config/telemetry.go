package config

// Telemetry is what is measured while requests are served.
type Telemetry struct {
	// Stages has the ICM and the workers time each request.
	Stages bool `toml:"stages"`
	// EBPF has the kernel note when connections and their bytes arrive, where the controller may ask it to.
	EBPF bool `toml:"ebpf"`
	// EBPFConnections sizes the table for that. Each takes 304 bytes of the kernel's memory from the start.
	EBPFConnections int `toml:"ebpf_connections"`
}

func defaultTelemetry() Telemetry { return Telemetry{Stages: true, EBPF: true, EBPFConnections: 16384} }

func (t Telemetry) check() error {
	return within("telemetry.ebpf_connections", t.EBPFConnections, 1, 1<<20)
}
