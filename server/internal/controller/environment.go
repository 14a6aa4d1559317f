package controller

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/process"
)

// This file says what each kind of child is started with.

// maxSecretSize holds any key or certificate chain, and is half of what Linux allows a variable.
const maxSecretSize = 64 << 10

func (c *controller) spec(u *unit) (spec process.Spec, err error) {
	spec = process.Spec{Env: inheritedEnvironment(), Cgroups: c.cgroups}
	switch {
	case u.role == RoleCentral:
		spec = weftSpec(spec, nil, CentralCommand)
	case u.role == RoleTask && u.recipe == nil:
		spec = weftSpec(spec, u.task.binary, u.task.subcommand)
		spec.Env = unsetEnv(spec.Env, config.EnvDatabase)
	case u.role == RoleICM:
		spec = weftSpec(spec, c.front.from.binary, ICMCommand)
		spec.Env = withoutCredentials(spec.Env)
	case u.role == RoleProgram:
		return programSpec(spec, u)
	default:
		spec, err = applicationSpec(spec, u.recipe)
	}
	spec.Env = setEnv(spec.Env, control.EnvChild, "1")
	return spec, err
}

func programSpec(spec process.Spec, u *unit) (_ process.Spec, err error) {
	if spec.Args = u.program.Command; len(spec.Args) == 0 {
		return spec, fmt.Errorf("programs.%s.command is empty", u.name)
	}
	if spec.Path, err = exec.LookPath(spec.Args[0]); err != nil {
		return spec, fmt.Errorf("%w; correct programs.%s.command", err, u.name)
	}
	return personalize(spec, "programs."+u.name+".user", u.program.User, u.program.Env)
}

func applicationSpec(spec process.Spec, r *recipe) (_ process.Spec, err error) {
	if r.fault != nil {
		return spec, r.fault
	}
	app := &r.settings
	spec.Path, spec.Args = r.path, append([]string{r.path}, app.Args...)
	if spec, err = personalize(spec, "app.user", app.User, app.Env); err != nil {
		return spec, err
	}
	spec.ByDescriptor = spec.User != nil // the state directory is closed to other users
	for _, name := range slices.Sorted(maps.Keys(app.Secrets)) {
		secret, err := readSecret(app.Secrets[name])
		if err != nil {
			return spec, fmt.Errorf("app.secrets.%s: %w", name, err)
		}
		spec.Env = setEnv(spec.Env, name, secret)
	}
	return spec, nil
}

// personalize gives a program that is not ours its user and its variables, and none of our credentials.
func personalize(spec process.Spec, key, user string, env map[string]string) (process.Spec, error) {
	spec.Env = withoutCredentials(spec.Env)
	if user != "" {
		found, err := process.LookupUser(user)
		if err != nil {
			return spec, fmt.Errorf("%s: %w", key, err)
		}
		spec.Env = setEnv(setEnv(setEnv(spec.Env, "HOME", found.Home), "USER", found.Name), "LOGNAME", found.Name)
		if !found.IsCurrent() {
			spec.User = found
		}
	}
	for name, value := range env {
		spec.Env = setEnv(spec.Env, name, value)
	}
	return spec, nil
}

func withoutCredentials(env []string) []string {
	for _, name := range []string{"WEFT_TOKEN", "WEFT_TOKEN_FILE", config.EnvDatabase} {
		env = unsetEnv(env, name)
	}
	return env
}

// credential is that of a worker or a step, but for its token.
func (c *controller) credential(u *unit, otherUser bool) (control.Credential, error) {
	app := &u.recipe.settings
	credential := control.Credential{
		Label: u.name, System: c.system, CallPort: c.localCallPort(),
		Assignment: control.Assignment{App: app.Name, Release: u.recipe.release, Step: u.task != nil, ReadyPath: app.ReadyPath},
	}
	if otherUser && c.central != nil { // their socket is in the state directory
		credential.Address = c.centralPorts.localAddress(c.config.Central.AlwaysTLS)
	}
	credential.DataSources = map[string]control.DataSource{}
	for _, name := range slices.Sorted(maps.Keys(app.DataSources)) {
		source := app.DataSources[name]
		if source.DSNFile != "" {
			text, err := readSecret(source.DSNFile)
			if source.DSN = strings.TrimSpace(text); err != nil {
				return credential, fmt.Errorf("app.data_sources.%s.dsn_file: %w", name, err)
			}
		}
		credential.DataSources[name] = control.DataSource{Driver: source.Driver, DSN: source.DSN, MaxConnections: source.MaxConnections}
	}
	return credential, nil
}

// readSecret returns a file's content without a byte order mark and one last line ending. No error shows any of it.
func readSecret(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a pipe would wait for a writer
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read %s: %w", path, failure.Err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSecretSize+1))
	secret := string(content)
	switch {
	case err != nil:
		return "", err
	case len(secret) > maxSecretSize:
		return "", fmt.Errorf("%s is over the limit of %d KiB; give the program its path instead", path, maxSecretSize>>10)
	case strings.TrimSpace(secret) == "": // as a failed export leaves it; an empty key would let anybody in
		return "", fmt.Errorf("%s is empty", path)
	case strings.Contains(secret, "\x00"):
		return "", fmt.Errorf("%s has a NUL, which no variable can hold; save it as UTF-8, or encode it", path)
	}
	if line, found := strings.CutSuffix(secret, "\n"); found {
		secret = strings.TrimSuffix(line, "\r")
	}
	return secret, nil
}

func setEnv(env []string, name, value string) []string {
	return append(unsetEnv(env, name), name+"="+value)
}

func unsetEnv(env []string, name string) []string {
	return slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}
