//go:build install

package install_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

const (
	module = "github.com/weft/weft"
	greet  = "curl -fsS http://127.0.0.1:8000/"
	asWeft = "setpriv --reuid=weft --regid=weft --clear-groups "
	// pidOf is followed by the name of a process.
	pidOf = `pidOf() { weft ps | awk -v name=$1 '{ for (i = 1; i < 3; i++) if ($i == name && $(i+3) == "running") { print $(i+2); exit } }'; }; pidOf `
)

func TestInstall(t *testing.T) {
	files := t.TempDir()
	testenv.Check(t, os.Chmod(files, 0o755))
	here := in(t, files, "CHECKOUT="+testenv.Must(filepath.Abs("../..")), "DIST=make dist ARCHITECTURES="+runtime.GOARCH+" NFPM="+*nfpm)
	here.run(`git clone -q --no-tags "$CHECKOUT" source; cd source; git tag v0.1.0; $DIST; mv dist ../old; $DIST VERSION=v0.2.0; mv dist ../new`)

	t.Run("reproducible", func(t *testing.T) {
		here := shell{t, here.command}
		here.run(`umask 077; git clone -q source again; cd again; $DIST; cmp dist/SHA256SUMS ../old/SHA256SUMS; cd dist; sha256sum -c SHA256SUMS`)
	})

	// Go fetches Weft from the clone, into a module cache that is thrown away.
	user := in(t, files, "GOPRIVATE="+filepath.Dir(module), "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+files+"/source.insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOPROXY="+here.run(`echo "file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"`), "GOSUMDB=off",
		"GOMODCACHE="+t.TempDir(), "GOFLAGS=-trimpath -modcacherw", "GOBIN="+files+"/bin")
	here.run(`mkdir greeter; cp "$CHECKOUT/test/install/testdata/greeter.go" greeter`)
	user.run(`go install ` + module + `/cmd/weft@v0.1.0
		cd greeter; go mod init example.com/greeter; go get ` + module + `/server/app@v0.1.0; go build`)

	t.Run("go install", func(t *testing.T) {
		host := boot(t, files)
		host.run("/mnt/bin/weft version", "weft v0.1.0\n")
		nobody := "cd /tmp; unset WEFT_DIR; exec setpriv --reuid=nobody --regid=nogroup --clear-groups /mnt/bin/weft "
		up := systemtest.Start(t, host.command(nobody+"up /mnt/greeter/greeter"))
		host.await(greet + " | grep greetings")
		host.run(nobody + "stop")
		up.Exits(0)
	})
	t.Run("tarball", func(t *testing.T) { tarball(boot(t, files)) })
	t.Run("deb", func(t *testing.T) {
		host := boot(t, files)
		for _, step := range []func(shell){install, serve, upgrade, drain, starveWatchdog, lowPort, separateUsers, restore, runApart, remove} {
			step(host)
		}
	})
}

func tarball(host shell) {
	host.run(`tar -xf /mnt/old/weft_*.tar.gz -C /usr/local --strip-components=1
		useradd --system --user-group --home-dir /var/lib/weft-work --shell /usr/sbin/nologin weft
		install -d -m 2750 -g weft /etc/weft
		install -m 640 /usr/local/share/weft/weft.toml /etc/weft/
		systemctl enable --now weft
		weft deploy /mnt/greeter/greeter; `+greet, "greetings")
	host.run("ldd /usr/local/bin/weft || true", "not a dynamic executable")
}

func install(host shell) {
	// Some images tell dpkg to leave out manuals.
	host.run("dpkg --path-include='*' -i /mnt/old/weft_*.deb; weft version", "weft v0.1.0\n")
	host.run("systemctl is-active weft || true", "inactive")
	host.run("stat -c '%a %U:%G %n' /etc/weft /etc/weft/* /var/lib/weft", "2750 root:weft /etc/weft\n",
		"640 root:weft /etc/weft/weft.toml\n", "600 root:root /etc/weft/environment\n", "700 weft:weft /var/lib/weft\n")
	host.run(`test -z "$(systemd-analyze verify --man=no weft.service weft-central.service weft-instance.service 2>&1 | tee /dev/stderr)"`)
	host.run(`test -z "$(for page in /usr/share/man/man?/weft*; do zcat $page | groff -man -ww -z; done 2>&1 | tee /dev/stderr)"`)
	host.run("bash -n /usr/share/bash-completion/completions/weft")
}

func serve(host shell) {
	host.run("systemctl enable --now weft; systemctl status weft", "is empty, with 0 of 0 workers")
	host.run("cd $(mktemp -d); "+asWeft+"weft deploy /mnt/greeter/greeter; "+greet, "greetings from user "+host.run("id -u weft"))
	host.run(asWeft+"weft doctor --config /etc/weft/weft.toml", "eBPF: the filter loads", "descendants end with it", "secrets: their files are closed")
	host.run("systemctl restart weft; "+greet+"_weft/ready; systemctl status weft", "is running, with 1 of 1 workers")
	host.run("if journalctl -u weft | grep 'eBPF is not available'; then false; fi")
	host.run("cat /proc/$("+pidOf+"greeter/1)/{cgroup,status}", "/weft.service/weft-", "CapPrm:\t0000000000000000", "CapInh:\t0000000000000000")
}

func upgrade(host shell) {
	controller, icm := host.run(pidOf+"controller"), host.run(pidOf+"icm")
	host.run(`sed -i 's|^#liveness_path = .*|liveness_path = "/alive"|' /etc/weft/weft.toml; dpkg -i /mnt/new/weft_*.deb`, "systemctl reload weft\n")
	host.run("test $("+pidOf+"icm) = "+icm+"; stat -c '%a %G' /etc/weft /etc/weft/weft.toml", "2750 weft\n640 weft")
	host.run("systemctl reload weft; /proc/$("+pidOf+"icm)/exe version", "weft v0.2.0\n")
	host.run("if " + greet + "alive | grep greetings; then false; fi; test $(" + pidOf + "controller) = " + controller)
	host.run(`cp /etc/weft/weft.toml /tmp; echo nonsense >>/etc/weft/weft.toml
		if systemctl reload weft; then false; fi
		cp /tmp/weft.toml /etc/weft; systemctl is-active weft; `+greet, "greetings")
}

// drain takes longer than the unit allows, but not than Weft's settings do.
func drain(host shell) {
	host.run(`mkdir /etc/systemd/system/weft.service.d
		printf '[Service]\nTimeoutStopSec=2s\nWatchdogSec=5s\n' >/etc/systemd/system/weft.service.d/quick.conf
		systemctl daemon-reload`)
	request := systemtest.Start(host.t, host.command(greet+"?pause=6s"))
	host.await("journalctl -u weft | grep pausing")
	host.run("systemctl stop weft; systemctl show weft -p Result", "Result=success")
	request.Exits(0, "greetings")
}

func starveWatchdog(host shell) {
	host.run("systemctl start weft; kill -STOP $(" + pidOf + "controller)")
	host.await("journalctl -u weft | grep 'Watchdog timeout'")
	host.await("systemctl show weft -p NRestarts | grep =1 && systemctl is-active weft && " + greet)
}

// lowPort has the doctor go by the controller's privilege, not by its own.
func lowPort(host shell) {
	host.run(`sed -i 's|^#agent_address =.*|agent_address = "127.0.0.1:80"|' /etc/weft/weft.toml
		if weft doctor --config /etc/weft/weft.toml; then false; fi`, "CAP_NET_BIND_SERVICE")
	host.run(`printf '[Service]\nAmbientCapabilities=CAP_NET_BIND_SERVICE\nCapabilityBoundingSet=CAP_NET_BIND_SERVICE\n' >/etc/systemd/system/weft.service.d/quick.conf
		systemctl daemon-reload; systemctl restart weft; sed -i /^agent_address/s/80/81/ /etc/weft/weft.toml
		`+asWeft+`weft doctor --config /etc/weft/weft.toml; sed -i /^agent_address/d /etc/weft/weft.toml`, "may open 127.0.0.1:81")
}

func separateUsers(host shell) {
	host.run(`useradd --system greeter; if weft config set --app greeter user greeter; then false; fi`, "application-users.conf")
	host.run(`rm /etc/systemd/system/weft.service.d/quick.conf; cp /usr/share/weft/application-users.conf /etc/systemd/system/weft.service.d/
		systemctl daemon-reload; systemctl restart weft; weft config set --app greeter user greeter`)
	host.run(greet, "greetings from user "+host.run("id -u greeter"))
	host.run("weft restart greeter; cat /proc/$("+pidOf+"greeter/1)/status", "CapPrm:\t0000000000000000", "CapInh:\t0000000000000000")
	host.run("weft config unset --app greeter user")
}

func restore(host shell) {
	host.run("systemctl stop weft; weft backup /tmp/backup; chown weft /tmp/backup")
	host.run("if weft restore --replace /tmp/backup; then false; fi", "belongs to the user weft")
	host.run(asWeft + `weft restore --replace /tmp/backup; test -z "$(find $WEFT_DIR ! -user weft)"`)
}

func runApart(host shell) {
	host.run(`systemctl start weft-central
		sed -i 's|^#central =.*|central = "127.0.0.1:3200"|' /etc/weft/weft.toml
		echo "WEFT_TOKEN=$(weft token create host instance 2>/dev/null)" >>/etc/weft/environment
		systemctl start weft-instance; `+greet, "greetings")
	host.run("systemctl reload weft-instance; systemctl restart weft-central; "+greet, "greetings")
}

func remove(host shell) {
	host.run("dpkg --purge weft", "state stays")
	host.run("if "+greet+"; then false; fi; test ! -e /etc/weft; ls /var/lib/weft; id weft", "system.db")
	host.run("dpkg -i /mnt/new/weft_*.deb; systemctl start weft; "+greet, "greetings")
}
