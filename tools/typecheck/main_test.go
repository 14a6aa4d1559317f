package main

import (
	"os"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestWhatOnePlatformLacksIsReported(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Check(t, os.WriteFile("go.mod", []byte("module example\n"), 0o600))
	testenv.Check(t, os.WriteFile("a.go", []byte("package a\nimport \"syscall\"\nfunc f() { _ = syscall.SYS_DUP2 }\n"), 0o600))
	t.Setenv("GOOS", "linux")
	t.Setenv("GOARCH", "amd64")
	testenv.Check(t, checkAll([]string{"."}))
	t.Setenv("GOARCH", "arm64")
	if err := checkAll([]string{"."}); err == nil || !strings.Contains(err.Error(), "a.go:3:24: undefined: syscall.SYS_DUP2") {
		t.Errorf("on arm64: %v", err)
	}
}
