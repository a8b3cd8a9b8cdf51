//go:build full

package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpctx/mcpctx/internal/testenv"
	"github.com/mcpctx/mcpctx/mcpctxtest"
)

// paste runs the printed export and curl commands in a shell. The peer tests do so for the Inspector.
func paste(t *testing.T, printed string, env ...string) string {
	t.Helper()
	testenv.Need(t, "curl")
	script := regexp.MustCompile(`(?ms)^  (export|curl) .*?\n\n`).FindAllString(printed, -1)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", strings.Join(script, ""))
	cmd.Env = append(append(os.Environ(), "no_proxy=*"), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func TestPrintedCurlCommandCallsTheTool(t *testing.T) {
	for name, args := range map[string][]string{"by default": nil, "a bare port": {"-addr", "0"}, "no host": {"-addr", ":0"}} {
		t.Run(name, func(t *testing.T) {
			printed, interrupt := serving(t, args...)
			defer interrupt()
			if !strings.HasPrefix(printed, "Serving whoami on 127.0.0.1:") {
				t.Fatalf("not on loopback:\n%s", printed)
			}
			got := paste(t, printed)
			for _, want := range []string{`"user":{"value":"alice"}`, `"header":{"value":"curl"}`, `"clientIP":{"value":"127.0.0.1"}`, `"absent":"Sessionless"`} {
				if !strings.Contains(got, want) {
					t.Errorf("no %s in %s", want, got)
				}
			}
		})
	}
}

func TestPrintedCurlCommandSendsYourOwnToken(t *testing.T) {
	issuer := mcpctxtest.NewIssuer()
	defer issuer.Close()
	printed, interrupt := serving(t, "-issuer", issuer.URL, "-addr", "127.0.0.1:0", "-audience", "api://tour")
	defer interrupt()
	got := paste(t, printed, "TOKEN="+issuer.Mint(mcpctxtest.Token{User: "bob", Audience: "api://tour"}))
	if want := `"user":{"value":"bob"}`; !strings.Contains(got, want) {
		t.Errorf("no %s in %s", want, got)
	}
}
