package bench

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpctx/mcpctx/internal/call"
	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/setting"
)

// BenchmarkSeal seals and opens a requestState of 1 KB, beside an echo call to each bare SDK.
func BenchmarkSeal(b *testing.B) {
	ctx, rec := record.Begin(context.Background(), nil, "/mcp")
	rec.Stack = &record.Stack{Name: load.Resource, Gate: call.NewGate(setting.Check(""), call.Options{}, []string{strings.Repeat("k", 32)}, nil)}
	rec.Supply(&record.Claims{Issuer: "https://login.example.com", Subject: load.User(0)})
	c := &call.Call{Record: rec, Use: record.Use{
		Method: protocol.CallTool, Targets: []record.Target{{Kind: record.Tool, Name: "echo"}}, Arguments: []byte(`{"arg":"hello"}`),
	}}
	state, questions := strings.Repeat("s", 1024), map[string]bool{"confirm": true}
	sealAndOpen := func() error {
		sealed, err := call.Seal(ctx, c, state, questions)
		if opened, _, _ := call.Open(c, sealed, questions); err == nil && opened != state {
			err = errors.New("the state did not come back")
		}
		return err
	}
	for _, sdk := range harness.SDKs {
		b.Run(string(sdk), func(b *testing.B) {
			ts := httptest.NewServer(echoServer(sdk, harness.Modern, true))
			b.Cleanup(ts.Close)
			compare(b, side{name: "seal", call: sealAndOpen}, side{name: "echo", call: thinClient(b, ts, "", load.Request{Modern: true})})
		})
	}
}
