package main

import (
	"os/exec"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestDpkgOrdersVersionsAsGoDoes(t *testing.T) {
	dpkg := testenv.Program(t, "dpkg")
	rising := []string{
		"v0.0.0-20270102150405-ffffffffffff", "v0.0.0-20270102150406-000000000000", "v0.0.0-20270102150406-000000000000+dirty",
		"v1.2.3-rc.1", "v1.2.3-rc.1.0.20270103000000-0123456789ab", "v1.2.3-rc.2", "v1.2.3", "v1.2.4-0.20270104000000-0123456789ab", "v1.2.4", "v1.10.0",
	}
	for i, newer := range rising[1:] {
		compare := exec.Command(dpkg, "--compare-versions", debianVersion(rising[i]), "lt", debianVersion(newer))
		compare.Env = []string{"LC_ALL=C"} // it warns of a $HOME that it cannot read
		said, err := compare.CombinedOutput()
		if err != nil || len(said) > 0 || !versionForm.MatchString(newer) {
			t.Errorf("%s is not below %s: %v %s", debianVersion(rising[i]), debianVersion(newer), err, said)
		}
	}
}
