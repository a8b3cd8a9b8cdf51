package main

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpctx/mcpctx/mcpctxtest"
)

// asExample makes the test binary, and so the stdio servers that it starts, run main.
const asExample = "MCPCTX_RUN_EXAMPLE"

func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		main()
		return
	}
	m.Run()
}

func example(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self(), args...)
	cmd.Env = append(os.Environ(), asExample+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func TestTourShowsWhatEachTransportGives(t *testing.T) {
	var stderr bytes.Buffer
	cmd := example(t)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%v\n%s", err, &stderr)
	}

	fingerprint := regexp.MustCompile(`\b[0-9a-f]{12}$`)
	var rows []string
	for line := range strings.Lines(string(out)) {
		if len(line) > columns+1 {
			t.Errorf("wider than %d columns: %s", columns, line)
		}
		if strings.HasPrefix(line, "go-sdk") || strings.HasPrefix(line, "mcp-go") {
			rows = append(rows, fingerprint.ReplaceAllString(strings.Join(strings.Fields(line), " "), "ID"))
		}
	}
	want := []string{
		"go-sdk streamable HTTP alice call 127.0.0.1 ID",
		"go-sdk stateless alice call 127.0.0.1 (Stateless)",
		"go-sdk 2026-07-28 alice call 127.0.0.1 (Sessionless)",
		"go-sdk no token (Anonymous) call 127.0.0.1 ID",
		"go-sdk no adapter (Stale) (Stale) (Stale) ID",
		"go-sdk HTTP+SSE alice call 127.0.0.1 ID",
		"go-sdk stdio (NotHTTP) (NotHTTP) (NotHTTP) ID",
		"go-sdk in memory local (NotHTTP) (NotHTTP) ID",
		"mcp-go streamable HTTP alice call 127.0.0.1 ID",
		"mcp-go stateless alice call 127.0.0.1 (Stateless)",
		"mcp-go 2026-07-28 alice call 127.0.0.1 (Sessionless)",
		"mcp-go HTTP+SSE alice call 127.0.0.1 ID",
		"mcp-go stdio (NotHTTP) (NotHTTP) (NotHTTP) ID",
		"mcp-go in memory local (NotHTTP) (NotHTTP) ID",
	}
	if !slices.Equal(rows, want) {
		t.Errorf("got rows\n%s\nwant\n%s", strings.Join(rows, "\n"), strings.Join(want, "\n"))
	}
	for _, reason := range []string{"Stateless", "Sessionless", "Anonymous", "Stale", "NotHTTP"} {
		if !regexp.MustCompile(`(?m)^\(` + reason + `\) +no `).Match(out) {
			t.Errorf("%s is not explained:\n%s", reason, out)
		}
	}
}

// serving runs -serve, and returns what it printed and a function that presses Ctrl-C.
func serving(t *testing.T, args ...string) (printed string, interrupt func()) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := example(t, append([]string{"-serve"}, args...)...)
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stdout); !strings.Contains(printed, "Ctrl-C"); printed += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("it ended: %v\n%s", cmd.Wait(), &stderr)
		}
	}
	return printed, func() {
		t.Helper()
		_ = cmd.Process.Signal(os.Interrupt) // Wait tells whether it arrived
		if err := cmd.Wait(); err != nil {
			t.Errorf("after Ctrl-C: %v\n%s", err, &stderr)
		}
	}
}

// openStream asks for the SSE stream whose URL was printed, and returns the status. The stream stays open.
func openStream(t *testing.T, printed, token string) int {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, regexp.MustCompile(`\S+/sse`).FindString(printed), nil)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return resp.StatusCode
}

func TestServeTakesAnotherIssuer(t *testing.T) {
	issuer := mcpctxtest.NewIssuer()
	defer issuer.Close()
	for _, audience := range []string{"", "api://tour"} {
		printed, interrupt := serving(t, "-issuer", issuer.URL, "-addr", "127.0.0.1:0", "-audience", audience)
		asked := regexp.MustCompile(`access token for (\S+)\.\n`).FindStringSubmatch(printed)[1]
		if audience != "" && asked != audience {
			t.Errorf("it asks for a token for %s, want %s", asked, audience)
		}
		for tokenAudience, want := range map[string]int{asked: http.StatusOK, "api://other": http.StatusUnauthorized} {
			if got := openStream(t, printed, issuer.Mint(mcpctxtest.Token{User: "bob", Audience: tokenAudience})); got != want {
				t.Errorf("a token for %s, on a server for %s: status %d, want %d", tokenAudience, asked, got, want)
			}
		}
		interrupt()
	}
}

func TestCtrlCEndsAnOpenStream(t *testing.T) {
	printed, interrupt := serving(t)
	if got := openStream(t, printed, regexp.MustCompile(`TOKEN=(\S+)`).FindStringSubmatch(printed)[1]); got != http.StatusOK {
		t.Errorf("the stream got status %d", got)
	}
	interrupt()
}

func TestWrongFlagsSayWhatToDo(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	issuer := mcpctxtest.NewIssuer()
	defer issuer.Close()

	for args, want := range map[string]string{
		"serve":                                "-serve",
		"-issuer " + issuer.URL:                "go with -serve",
		"-stdio python":                        "go-sdk or mcp-go",
		"-serve -stdio go-sdk":                 "give one",
		"-serve -addr " + busy.Addr().String(): "another host:port with -addr",
		"-serve -resource not-a-url":           "Config.Resource",
		"-serve -addr 0 -issuer " + issuer.URL + "/wrong": "-issuer: ",
	} {
		out, err := example(t, strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v and %q, want a failure that says %q", args, err, out, want)
		}
	}
}
