//go:build unix

package bench

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime/metrics"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpctx/mcpctx"
	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/mcpctxtest"
	"github.com/mcpctx/mcpctx/middleware"
)

const (
	// sessionsVariable tells a process that it is one side of BenchmarkManySessions, and how many sessions it has.
	sessionsVariable = "MCPCTX_BENCH_SESSIONS"
	callsPerTurn     = 200
)

// BenchmarkManySessions is an echo call on a server with 200,000 sessions, against one with 2,000.
// Each has 2,000 users, and is called in all its sessions in random order.
//
// Each side is a process, so that it pays for collecting its own heap. The large heap is collected
// so seldom that a median would leave that out. So the figures are of processor time, from the end of
// a side's first collection to the end of its last. That takes a -benchtime of a few minutes.
func BenchmarkManySessions(b *testing.B) {
	for _, sdk := range harness.SDKs {
		b.Run(string(sdk)+"/mcpctx", func(b *testing.B) { manyAgainstFew(b, sdk, false) })
		b.Run(string(sdk)+"/bare", func(b *testing.B) { manyAgainstFew(b, sdk, true) })
	}
}

func manyAgainstFew(b *testing.B, sdk harness.SDK, bare bool) {
	if sessions, isSide := os.LookupEnv(sessionsVariable); isSide {
		serveTurns(b, sdk, bare, must(strconv.Atoi(sessions)))
		b.SkipNow() // The first process reports.
	}
	many, few := startSide(b, 200_000), startSide(b, 2_000)
	for b.Loop() {
		many.takeTurn(b)
		few.takeTurn(b)
	}
	if many.last.collections == many.first.collections {
		b.Fatal("the large heap was not collected twice; give a longer -benchtime")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(many.cpuPerCall(), "many-cpu-ns")
	b.ReportMetric(few.cpuPerCall(), "few-cpu-ns")
	b.ReportMetric(many.cpuPerCall()/few.cpuPerCall(), "many/few")
	b.ReportMetric(float64(many.last.collections-many.first.collections), "many-collections")
}

// A usage is what a process has done since it began.
type usage struct{ calls, cpuNanoseconds, collections int64 }

// A sideProcess runs serveTurns.
type sideProcess struct {
	orders      io.Writer
	reports     io.Reader
	now         usage
	first, last usage // after the first turn in which a collection ended, and after the latest
}

// startSide runs b again in a process of its own, and returns when that has opened its sessions.
func startSide(b *testing.B, sessions int) *sideProcess {
	reports, reporter, err := os.Pipe()
	must(0, err)
	log := new(strings.Builder)
	cmd := exec.Command(must(os.Executable()), "-test.run=^$", "-test.bench="+b.Name())
	cmd.Env = append(os.Environ(), fmt.Sprint(sessionsVariable, "=", sessions))
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{reporter}
	orders := must(cmd.StdinPipe())
	must(0, cmd.Start())
	b.Cleanup(func() {
		orders.Close()
		reports.Close()
		if err := cmd.Wait(); err != nil {
			b.Errorf("the side with %d sessions: %v\n%s", sessions, err, log)
		}
	})
	p := &sideProcess{orders: orders, reports: bufio.NewReader(reports)}
	reporter.Close() // Or the reports would not end with a process that fails.
	p.takeTurn(b)
	return p
}

func (p *sideProcess) takeTurn(b *testing.B) {
	before := p.now
	fmt.Fprintln(p.orders) // If the process has ended, the next line fails too.
	if _, err := fmt.Fscanln(p.reports, &p.now.cpuNanoseconds, &p.now.collections); err != nil {
		b.Fatal(err)
	}
	p.now.calls += callsPerTurn
	if before.calls > 0 && p.now.collections > before.collections {
		p.first, p.last = cmp.Or(p.first, p.now), p.now
	}
}

func (p *sideProcess) cpuPerCall() float64 {
	return float64(p.last.cpuNanoseconds-p.first.cpuNanoseconds) / float64(p.last.calls-p.first.calls)
}

// serveTurns opens the sessions. For each line of its input it then makes one turn's calls, and reports its usage.
func serveTurns(b *testing.B, sdk harness.SDK, bare bool, n int) {
	iss := mcpctxtest.NewIssuer()
	defer iss.Close()
	tokens := make([]string, 2_000)
	for user := range tokens {
		tokens[user] = load.Token(iss, user)
	}
	h := echoServer(sdk, harness.Stateful, bare)
	if !bare {
		h = load.NewStack(b, mcpctx.Config{Issuer: iss.URL, Session: middleware.SessionOptions{Max: n}}).Wrap(h)
	}
	sessions := make([]load.Request, n)
	for i, place := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		sessions[place] = must(load.Open(h, tokens[i%len(tokens)]))
	}
	ts := httptest.NewServer(h)
	b.Cleanup(ts.Close)
	call := thinClient(b, ts, "", sessions...)

	reporter := os.NewFile(3, "reports") // This is the first of Cmd.ExtraFiles.
	collections := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		for range callsPerTurn {
			if err := call(); err != nil {
				b.Fatal(err)
			}
		}
		var used syscall.Rusage
		must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
		metrics.Read(collections)
		fmt.Fprintln(reporter, used.Utime.Nano()+used.Stime.Nano(), collections[0].Value.Uint64())
	}
}
