package controller

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/metrics"
)

// This file is an instance's admin port, which serves only its metrics.

const (
	metricsPortKey = "instance.admin_address"
	// maxScrapers is how many connections are served. Further ones wait.
	maxScrapers    = 256
	scraperTimeout = 30 * time.Second
	scraperHeader  = 5 * time.Second
	// scraperIdle outlasts the usual interval between scrapes.
	scraperIdle = 2 * time.Minute
)

// openMetricsPort fails only for an address that is configured. Under "weft up" the default is central services'.
func (c *controller) openMetricsPort() (closePort func(), err error) {
	server := &http.Server{
		Handler: c.metricsHandler(), MaxHeaderBytes: 32 << 10, ErrorLog: slog.NewLogLogger(c.log.Handler(), slog.LevelDebug),
		ReadTimeout: scraperHeader, WriteTimeout: scraperTimeout, IdleTimeout: scraperIdle,
	}
	open := func(address string) error {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			c.log.Info("serving metrics", "at", "http://"+listener.Addr().String()+pathMetrics)
			go func() { _ = server.Serve(netutil.LimitListener(listener, maxScrapers)) }() // ends with Close
		}
		return err
	}
	switch address := c.config.Instance.AdminAddress; {
	case c.icm == nil:
	case address != "":
		if err = open(address); err != nil {
			err = explainListenError(metricsPortKey, address, err)
		}
	case c.central == nil:
		go c.openDefaultMetricsPort(open)
	}
	return func() { server.Close() }, err
}

// openDefaultMetricsPort leaves 81NN to central services on this host, also while they are down.
func (c *controller) openDefaultMetricsPort(open func(address string) error) {
	err := errors.New("it is that of central services")
	switch centralsClaim(c.config.Instance.Central, c.config.Number) {
	case claimUnknown:
		<-c.keyed.Done() // once they have answered, they hold their ports
		fallthrough
	case claimNone:
		err = open(c.config.StandardAdminAddress())
	case claimSure:
	}
	if err != nil {
		c.log.Info("the instance has no admin port; scrape central services at /metrics?instance="+c.instance+", or set "+metricsPortKey,
			"default", c.config.StandardAdminAddress(), "reason", err)
	}
}

// portClaim says whether central services want the admin port of an instance's number.
type portClaim int

const (
	claimNone portClaim = iota
	claimUnknown
	claimSure
)

func centralsClaim(addresses string, number int) (claim portClaim) {
	for address := range strings.SplitSeq(addresses, ",") {
		address = strings.TrimPrefix(strings.TrimSpace(address), "tls://")
		host, port, _ := net.SplitHostPort(address) // it has been checked
		switch theirs, standard := config.NumberOfCentralPort(port); {
		case strings.HasPrefix(address, "unix:"):
			claim = max(claim, claimUnknown)
		case standard && theirs != number:
		default:
			// Only an address of this host can be listened on.
			probe, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
			if err == nil {
				probe.Close()
			}
			if _, unresolved := errors.AsType[*net.DNSError](err); err == nil && standard {
				return claimSure
			} else if err == nil || unresolved {
				claim = claimUnknown
			}
		}
	}
	return claim
}

func (c *controller) metricsHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+pathMetrics, func(w http.ResponseWriter, r *http.Request) {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		switch err := c.access.callKeys().AdmitScraper(r.Header.Get("Authorization"), local.IP.IsLoopback()); {
		case err == nil:
			metrics.Answer(c.scrape(r.Context())).ServeHTTP(w, r)
		case errors.Is(err, protocol.CodeForbidden):
			http.Error(w, err.Error(), http.StatusForbidden)
		case errors.Is(err, protocol.CodeUnavailable):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, err.Error(), http.StatusUnauthorized)
		}
	})
	return mux
}

func (c *controller) page(ctx context.Context, _ struct{}) ([]byte, error) { return c.scrape(ctx), nil }
