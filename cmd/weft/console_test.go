package main

import "testing"

func TestTheAdminPortFollowsFromAStandardCentralPort(t *testing.T) {
	for central, want := range map[string]string{
		"127.0.0.1:3207": "http://127.0.0.1:8107", "localhost:3200": "http://localhost:8100", "tls://[::1]:3201": "https://[::1]:8101",
		"10.0.0.1:3200,10.0.0.2:3201": "https://10.0.0.1:8100", "db1:32000": "", "db1": "",
	} {
		if got, err := standardAdminURL(central); got != want || (err != nil) != (want == "") {
			t.Errorf("%s leads to %q, %v", central, got, err)
		}
	}
}
