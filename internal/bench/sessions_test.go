//go:build unix

package bench

import (
	"bufio"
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
	"github.com/mcpctx/mcpctx/internal/testenv/turns"
	"github.com/mcpctx/mcpctx/mcpctxtest"
	"github.com/mcpctx/mcpctx/middleware"
)

const (
	// sessionsVariable tells a process that it is one side of BenchmarkManySessions, and how many sessions it has.
	sessionsVariable = "MCPCTX_BENCH_SESSIONS"
	callsPerBatch    = 100
)

// BenchmarkManySessions is an echo call on a server with 200,000 sessions, against one with 2,000.
// Each has 2,000 users, and is called in all its sessions in random order. The times are those of a batch.
//
// Each side is a process, so that it pays for collecting its own heap. The large heap is collected
// so seldom that a median leaves that out. So "cpu-many/few" compares all the processor time
// that a call takes, and the benchmark has to run until "many-collections" is three or more.
func BenchmarkManySessions(b *testing.B) {
	for _, sdk := range harness.SDKs {
		b.Run(string(sdk)+"/mcpctx", func(b *testing.B) { manyAgainstFew(b, sdk, false) })
		b.Run(string(sdk)+"/bare", func(b *testing.B) { manyAgainstFew(b, sdk, true) })
	}
}

func manyAgainstFew(b *testing.B, sdk harness.SDK, bare bool) {
	if sessions, isSide := os.LookupEnv(sessionsVariable); isSide {
		serveBatches(b, sdk, bare, must(strconv.Atoi(sessions)))
		b.SkipNow() // The first process reports.
	}
	many, few := startSide(b, 200_000), startSide(b, 2_000)
	turns.Compare(b, 1, turns.Side{Name: "many", Call: many.batch}, turns.Side{Name: "few", Call: few.batch})
	b.ReportMetric(many.cpuPerBatch()/few.cpuPerBatch(), "cpu-many/few")
	b.ReportMetric(float64(many.now.collections-many.atStart.collections), "many-collections")
}

// A usage is what a process has used since it began.
type usage struct{ cpuNanoseconds, collections int64 }

// A sideProcess runs serveBatches.
type sideProcess struct {
	orders       io.Writer
	reports      io.Reader
	batches      int
	atStart, now usage
}

// startSide runs b again in a process of its own, and returns when that has opened its sessions.
func startSide(b *testing.B, sessions int) *sideProcess {
	cmd := exec.Command(must(os.Executable()), "-test.run=^$", "-test.bench="+b.Name())
	cmd.Env = append(os.Environ(), fmt.Sprint(sessionsVariable, "=", sessions))
	log := new(strings.Builder)
	cmd.Stdout = log
	orders := must(cmd.StdinPipe())
	p := &sideProcess{orders: orders, reports: bufio.NewReader(must(cmd.StderrPipe()))}
	must(0, cmd.Start())
	b.Cleanup(func() {
		orders.Close()
		if err := cmd.Wait(); err != nil {
			b.Errorf("the side with %d sessions: %v\n%s", sessions, err, log)
		}
	})
	if err := p.batch(0); err != nil {
		b.Fatal(err)
	}
	p.atStart, p.batches = p.now, 0
	return p
}

func (p *sideProcess) batch(int) error {
	if _, err := fmt.Fprintln(p.orders); err != nil {
		return err
	}
	p.batches++
	_, err := fmt.Fscanln(p.reports, &p.now.cpuNanoseconds, &p.now.collections)
	return err
}

func (p *sideProcess) cpuPerBatch() float64 {
	return float64(p.now.cpuNanoseconds-p.atStart.cpuNanoseconds) / float64(p.batches)
}

// serveBatches opens the sessions. For each line of its input it then makes a batch of calls, and reports its usage.
func serveBatches(b *testing.B, sdk harness.SDK, bare bool, n int) {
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

	collections := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		for range callsPerBatch {
			if err := call(); err != nil {
				b.Fatal(err)
			}
		}
		var used syscall.Rusage
		must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
		metrics.Read(collections)
		fmt.Fprintln(os.Stderr, used.Utime.Nano()+used.Stime.Nano(), collections[0].Value.Uint64())
	}
}
