package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/doctor"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/process"
	"github.com/weft/weft/server/internal/statedir"
	"github.com/weft/weft/server/internal/store"
)

// peerTimeout is how long "weft doctor" waits for central services, and for PostgreSQL.
const peerTimeout = 5 * time.Second

// completeAlone is complete without the files that the settings name, each of which gets a finding of its own.
func (o Options) completeAlone() (config.Config, error) {
	given := o.Config
	if given.App.Binary != "" && o.Parts != CentralOnly {
		if err := o.Config.Complete(); err != nil {
			return given, err
		}
	} else if err := o.Config.CompleteWithoutApp(); err != nil {
		return given, err
	}
	completed := o.Config
	o.Watch = o.Watch && given.App.Binary == "" // which is refused
	o.Config.App.Binary, o.Config.HTTP.AccessLog, o.Config.Central.Certificate, o.Config.Central.Key = "", "", "", ""
	return completed, o.complete()
}

func (e *examination) examineFiles(c circumstances, settings config.Config) {
	judge := func(name string, err error, passed string) {
		e.Check(doctor.Configuration, name).Judge(err, passed, "correct that setting, or the file that it names")
	}
	if c.Parts != InstanceOnly && settings.Central.Certificate != "" {
		judge("certificate", checkCertificate(settings.Central), settings.Central.Certificate)
	}
	if c.Parts == CentralOnly {
		return
	}
	if settings.App.Binary != "" {
		path, err := executable.Find(settings.App.Binary)
		judge("application", err, path)
	}
	if path := settings.HTTP.AccessLog; path != "" {
		e.Check(doctor.Permissions, "access log").Judge(doctor.MayWrite(path), path, "make its directory and let Weft's user write there, or correct http.access_log")
	}
	// Only the controller itself may have the privilege to change its user.
	unlessRunning := func(user string) string {
		if c.PID != 0 {
			return ""
		}
		return user
	}
	app := settings.App
	if app.User = unlessRunning(app.User); app.User != "" || len(app.Secrets) > 0 {
		_, err := applicationSpec(process.Spec{}, &recipe{settings: app})
		judge("workers", err, "their user and secrets are there")
	}
	for _, name := range slices.Sorted(maps.Keys(app.DataSources)) {
		if path := app.DataSources[name].DSNFile; path != "" {
			_, err := readSecret(path)
			judge("app.data_sources."+name, err, path)
		}
	}
	for _, u := range programUnits(settings.Programs) {
		u.program.User = unlessRunning(u.program.User)
		spec, err := programSpec(process.Spec{}, u)
		judge("programs."+u.name, err, spec.Path)
	}
}

func secretFiles(settings config.Config, configFile string) []string {
	paths := append(slices.Sorted(maps.Values(settings.App.Secrets)), settings.Central.Key, os.Getenv("WEFT_TOKEN_FILE"))
	for _, name := range []string{credentials.AdminFile, credentials.ClientFile, credentials.CertificateFile, store.FileName} {
		paths = append(paths, filepath.Join(settings.Dir, name))
	}
	for _, name := range slices.Sorted(maps.Keys(settings.App.DataSources)) {
		paths = append(paths, settings.App.DataSources[name].DSNFile)
	}
	if slices.ContainsFunc(settings.Local, func(s config.Setting) bool { return s.Source == config.FromFile && s.Masked() != s }) {
		paths = append(paths, cmp.Or(configFile, config.DefaultFile))
	}
	return paths
}

// examineDatabase and examineCentral only warn of what does not answer, since a start waits for it.
func (e *examination) examineDatabase(ctx context.Context, settings config.Config) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	at := store.Location{Dir: settings.Dir, URL: settings.Central.Database}
	check := e.Check(doctor.Configuration, "database")
	if err := at.Check(); err != nil || at.URL == "" {
		check.Judge(err, "SQLite", "correct central.database or $"+config.EnvDatabase)
	} else if name, err := at.Ping(ctx); err != nil {
		check.Warn(err.Error(), "start PostgreSQL, or correct central.database or $"+config.EnvDatabase)
	} else {
		check.Pass("%s", name)
	}
}

func (e *examination) examineCentral(ctx context.Context, parts Parts, settings config.Config) {
	addresses, guarded := settings.Instance.Central, catalog.Describe
	cure := "put a token from weft token create NAME instance in $WEFT_TOKEN"
	if parts != InstanceOnly {
		addresses, guarded, cure = settings.Central.Join, central.FunctionAuditLog, "put the contents of a member's admin.token in $WEFT_TOKEN"
		if _, err := os.Stat(filepath.Join(settings.Dir, credentials.AdminFile)); err == nil || addresses == "" {
			return // only a new directory joins
		}
	}
	check := e.Check(doctor.Configuration, "central services")
	if err := checkCentralAddresses(addresses); err != nil {
		check.Judge(err, "", "correct central.join")
		return
	}
	switch err := tryToken(ctx, addresses, guarded); {
	case err == nil:
		check.Pass("%s takes the token", strings.TrimSpace(addresses))
	case transient(err):
		check.Warn(fmt.Sprintf("%s does not answer: %v", addresses, reasonOf(err)), "start weft central with --listen, and open its port in any firewall")
	default:
		cause, _, _ := strings.Cut(err.Error(), "; ") // the client's own cure is a token that cannot join
		check.Fail(cause, cure)
	}
}

// tryToken checks that of the environment with a function that needs the same scope as joining.
// The call has no input, so a function that it may call refuses it without doing anything.
func tryToken(ctx context.Context, addresses, guarded string) error {
	if _, err := client.EnvironmentToken()(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	connection, err := client.Dial(ctx, addresses, client.WithLabel("doctor"), client.WithDialer(statedir.DialAddress))
	if err != nil {
		return err
	}
	defer connection.Close()
	if _, err = connection.Central().Call(ctx, guarded, nil); transient(err) || errors.Is(err, client.ErrCallForbidden) {
		return err
	}
	return nil
}
