package load_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpctx/mcpctx"
	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/internal/testenv"
	"github.com/mcpctx/mcpctx/middleware"
)

// These tests are of the messages that go-sdk keeps in an idle session's queue.

var noPolicy middleware.ScopePolicy

// smallShareOnGoSDK returns go-sdk's echo server, behind a stack that gives each user smallShare.
func smallShareOnGoSDK(t *testing.T, policy middleware.ScopePolicy) http.Handler {
	stack := load.NewStack(t, mcpctx.Config{Verifier: byName, Session: smallShare, Scopes: policy})
	return stack.Wrap(echoServer(harness.GoSDK).HTTP(harness.Stateful))
}

// withBatches returns q in the last revision that has batches.
func withBatches(q load.Request) *http.Request {
	r := q.Incoming()
	r.Header.Set("Mcp-Protocol-Version", "2025-03-26")
	return r
}

func TestLastMessageCountsAgainstTheCallersShare(t *testing.T) {
	withText := func(q load.Request, text string) *http.Request {
		q.Body = strings.Replace(q.Body, `"arg"`, `"x":"`+text+`","arg"`, 1)
		return q.Incoming()
	}
	text := strings.Repeat("x", 100<<10)
	onEachSDK(t, smallShare, func(t *testing.T, h http.Handler) {
		var sessions []load.Request
		for range 15 {
			q := must(load.Open(h, "bob"))
			wantStatus(t, "a long call", h, withText(q, text), 200)
			sessions = append(sessions, q)
			wantStatus(t, "a short call", h, q.Incoming(), 200)
		}
		wantStatus(t, "a session whose last message is short", h, sessions[0].Incoming(), 200)

		for _, streaming := range []bool{false, true} {
			wantBounded(t, h, func(ctx context.Context, h http.Handler, token, payload string) bool {
				q, err := load.Open(h, token)
				if err != nil || streaming && !start(ctx, h, get(q)).ok() {
					return false
				}
				accepted := load.Serve(h, withText(q, payload)).Code == 200
				q.Body = "{" // This does not replace it.
				load.Serve(h, q.Incoming())
				return accepted
			}, func(int) string { return fmt.Sprint(streaming) }, text, 20, 3<<19)
		}
	})
}

func TestLastMessageOverAQuarterOfTheShareIsChargedInFullAndEndsNoOtherSession(t *testing.T) {
	log := new(testenv.Log)
	stack := must(mcpctx.New(mcpctx.Config{
		Verifier: byName, Session: smallShare, Logger: slog.New(slog.NewTextHandler(log, nil)),
	}))
	t.Cleanup(func() { _ = stack.Shutdown(context.WithoutCancel(t.Context())) })
	h := stack.Wrap(echoServer(harness.GoSDK).HTTP(harness.Stateful))
	first, second := must(load.Open(h, "ann")), must(load.Open(h, "ann"))
	large := func(q load.Request, size int) *http.Request { return q.Echo(1, strings.Repeat("x", size)).Incoming() }

	wantStatus(t, "a call that is too large for the SDK", h, large(first, 5<<20), 413)
	malformed := first
	malformed.Body = "{" + strings.Repeat("x", 2<<20)
	wantStatus(t, "a call that it cannot parse", h, malformed.Incoming(), 400)
	wantStatus(t, "a call for which there is room", h, large(first, 600<<10), 200)
	wantStatus(t, "a call for which there is none", h, large(second, 600<<10), 200)
	if !strings.Contains(log.String(), "SessionOptions.MaxMemoryPerUser") {
		t.Errorf("the log does not name the setting: %s", log)
	}
	wantStatus(t, "the session whose message did not fit", h, second.Incoming(), 404)
	wantStatus(t, "the other session", h, first.Incoming(), 200)
}

// After a batch, go-sdk's queue has room to spare, and a later message does not take the place of the earlier ones.
func TestBatchStaysChargedAfterAShortMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := smallShareOnGoSDK(t, noPolicy)
		wantBounded(t, h, func(_ context.Context, h http.Handler, token, payload string) bool {
			q, err := load.Open(h, token)
			if err != nil {
				return false
			}
			batch := q
			batch.Body = "[" + strings.Repeat(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed","params":{"_meta":{"x":"`+payload+`"}}},`, 40) + q.Body + "]"
			return load.Serve(h, withBatches(batch)).Code == 200 && load.Serve(h, q.Incoming()).Code == 200
		}, ann, strings.Repeat("x", 5<<10), 40, 2<<20)
	})
}

func TestBatchIsNotChargedForEver(t *testing.T) {
	h := smallShareOnGoSDK(t, noPolicy)
	q := must(load.Open(h, "ann"))
	q.Body = "[" + q.Body + "]"
	wantStatus(t, "the batch", h, withBatches(q), 200)
	for id := range 15 {
		wantStatus(t, "a later call", h, q.Echo(id, strings.Repeat("x", 100<<10)).Incoming(), 200)
	}
}

// batchOf returns n messages in q's session, each with an id of its own in place of %d.
func batchOf(q load.Request, n int, message string) load.Request {
	messages := make([]string, n)
	for id := range messages {
		messages[id] = fmt.Sprintf(message, id)
	}
	q.Body = "[" + strings.Join(messages, ",") + "]"
	return q
}

const ping = `{"jsonrpc":"2.0","id":%d,"method":"ping"}`

func TestClientThatKeepsBatchingKeepsItsSessions(t *testing.T) {
	call := `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"echo","arguments":{"arg":"` + strings.Repeat("x", 10<<10) + `"}}}`
	for _, tc := range []struct{ batched, singles int }{{2, 0}, {2, 1}, {10, 0}, {10, 2}} {
		t.Run(fmt.Sprintf("%+v", tc), func(t *testing.T) {
			h := smallShareOnGoSDK(t, noPolicy)
			other, q := must(load.Open(h, "ann")), must(load.Open(h, "ann"))
			for sent := 0; sent < 200 && !t.Failed(); sent += tc.batched { // They add up to twice the share.
				wantStatus(t, "a batch", h, withBatches(batchOf(q, tc.batched, call)), 200)
				for range tc.singles {
					wantStatus(t, "a call", h, withBatches(q), 200)
				}
			}
			wantStatus(t, "the other session", h, other.Incoming(), 200)
		})
	}
}

func TestSessionThatHasBatchedIsNotChargedMoreThanItsQueueCanHold(t *testing.T) {
	const notification = `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`
	call := load.Request{}.Echo(1, strings.Repeat("x", 600<<10)).Body
	for name, tc := range map[string]struct {
		batched       int
		body          string
		times, status int
	}{
		"answers":                  {10, `{"jsonrpc":"2.0","id":1,"result":{}}`, 800, 202},
		"notifications":            {10, notification, 800, 202},
		"batches of notifications": {10, "[" + notification + "," + notification + "]", 800, 202},
		"large calls":              {2, call, 3, 200},
	} {
		t.Run(name, func(t *testing.T) {
			h := smallShareOnGoSDK(t, noPolicy)
			q := must(load.Open(h, "ann"))
			wantStatus(t, "the batch", h, withBatches(batchOf(q, tc.batched, ping)), 200)
			q.Body = tc.body
			for sent := 0; sent < tc.times && !t.Failed(); sent++ {
				wantStatus(t, "a later POST", h, withBatches(q), tc.status)
			}
		})
	}
}

func TestShortCallsAfterABatchAreCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := smallShareOnGoSDK(t, noPolicy)
		wantBounded(t, h, func(_ context.Context, h http.Handler, token, payload string) bool {
			q := must(load.Open(h, token))
			accepted := load.Serve(h, withBatches(batchOf(q, 40, ping))).Code == 200
			for id := range 20 {
				accepted = accepted && load.Serve(h, q.Echo(id, payload).Incoming()).Code == 200
			}
			return accepted
		}, ann, strings.Repeat("x", 5<<10), 30, 5<<18)
	})
}

// The SDK does not queue a client's answers, so they take no message's place.
func TestBatchStaysChargedAfterABatchOfAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := smallShareOnGoSDK(t, noPolicy)
		wantBounded(t, h, func(_ context.Context, h http.Handler, token, payload string) bool {
			q := must(load.Open(h, token))
			heavy := batchOf(q, 40, `{"jsonrpc":"2.0","id":%d,"method":"ping","params":{"_meta":{"x":"`+payload+`"}}}`)
			answers := batchOf(q, 60, `{"jsonrpc":"2.0","id":%d,"result":{}}`)
			answers.Body = strings.Replace(answers.Body, `"result":{}`, `"method":"ping"`, 1)
			return load.Serve(h, withBatches(heavy)).Code == 200 && load.Serve(h, withBatches(answers)).Code == 200
		}, ann, strings.Repeat("x", 5<<10), 30, 5<<18)
	})
}

func TestMessageThatAPolicyHasReadIsChargedOnce(t *testing.T) {
	for name, policy := range map[string]middleware.ScopePolicy{
		"Tools":     {Tools: map[string][]string{"echo": {}}},
		"Authorize": {Authorize: func(context.Context, middleware.Target) error { return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			h := smallShareOnGoSDK(t, policy)
			q := must(load.Open(h, "ann"))
			wantStatus(t, "a call of over half the share", h, q.Echo(1, strings.Repeat("x", 600<<10)).Incoming(), 200)
			wantStatus(t, "the next call", h, q.Incoming(), 200)
		})
	}
}

func TestAllThatIsQueuedWithAMessageIsCharged(t *testing.T) {
	allow := middleware.ScopePolicy{Authorize: func(context.Context, middleware.Target) error { return nil }}
	for name, tc := range map[string]struct {
		policy  middleware.ScopePolicy
		request func(q load.Request, payload string) *http.Request
	}{
		"its URL": {request: func(q load.Request, payload string) *http.Request { return at(withBatches(q), "/mcp?x="+payload) }},
		"the arguments that Authorize saw": {allow, func(q load.Request, payload string) *http.Request {
			q.Body = strings.Replace(q.Body, `"arg"`, `"x":"`+payload+`","arg"`, 1)
			return withBatches(q)
		}},
		"the same, of a call that the SDK cannot decode": {allow, func(q load.Request, payload string) *http.Request {
			q.Body = strings.NewReplacer(`"arg"`, `"x":"`+payload+`","arg"`, `"name"`, `"_meta":1,"name"`).Replace(q.Body)
			return q.Incoming()
		}},
		"the room of each small message in a batch": {request: func(q load.Request, payload string) *http.Request {
			q.Body = "[" + strings.Repeat(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"},`, len(payload)/200) + q.Body + "]"
			return withBatches(q)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := smallShareOnGoSDK(t, tc.policy)
				wantBounded(t, h, func(_ context.Context, h http.Handler, token, payload string) bool {
					q, err := load.Open(h, token)
					return err == nil && load.Serve(h, tc.request(q, payload)).Code == 200
				}, ann, strings.Repeat("x", 100<<10), 30, 5<<18)
			})
		})
	}
}

func TestShortCallThatReturnsLastLeavesTheChargeForALongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		s := harness.NewServer(harness.GoSDK).Add(harness.Tool, "echo", func(_ context.Context, arg string) (string, error) {
			if arg == "wait" {
				<-release
			}
			return "", nil
		})
		h := load.NewStack(t, mcpctx.Config{Verifier: byName, Session: smallShare}).Wrap(s.HTTP(harness.Stateful))
		wantBounded(t, h, func(_ context.Context, h http.Handler, token, payload string) bool {
			q := must(load.Open(h, token))
			go load.Serve(h, q.Echo(1, "wait").Incoming())
			synctest.Wait()
			accepted := load.Serve(h, q.Echo(2, payload).Incoming()).Code == 200
			release <- struct{}{}
			synctest.Wait()
			return accepted
		}, ann, strings.Repeat("x", 100<<10), 30, 5<<18)
	})
}
