package mcpctxtest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpctx/mcpctx/absent"
	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/mcpctxtest"
	"github.com/mcpctx/mcpctx/middleware"
)

var policy = middleware.ScopePolicy{
	Tools: map[string][]string{"read_file": {"read"}, "about": {}},
	Authorize: func(ctx context.Context, t middleware.Target) error {
		if t.Tool != "read_file" || t.Listing {
			return nil
		}
		var in struct{ Folder string }
		if json.Unmarshal(t.Arguments, &in) != nil || in.Folder == "" {
			return authctx.ErrForbidden
		}
		if in.Folder != "public" {
			return authctx.RequireScopes(ctx, "private")
		}
		return nil
	},
}

func ExampleCheck() {
	ctx := mcpctxtest.NewContext(context.Background(), mcpctxtest.Request{User: "ann", Scopes: []string{"read"}})
	err := mcpctxtest.Check(ctx, policy, middleware.Target{Tool: "read_file", Arguments: []byte(`{"folder":"hr"}`)})
	fmt.Println(errors.Is(err, authctx.ErrInsufficientScope))
	// Output: true
}

func TestCheckJudgesAsAServerDoes(t *testing.T) {
	reader, other := mcpctxtest.Request{User: "ann", Scopes: []string{"read"}}, mcpctxtest.Request{User: "bob"}
	locked, based := policy, policy
	locked.ListLocked, based.Base = true, []string{"read"}
	noStreams := middleware.ScopePolicy{Authorize: func(_ context.Context, t middleware.Target) error {
		if t.Method == "" {
			return authctx.ErrForbidden
		}
		return nil
	}}
	read := func(arguments string) middleware.Target {
		return middleware.Target{Tool: "read_file", Arguments: []byte(arguments)}
	}
	listing := middleware.Target{Tool: "read_file", Listing: true}
	for i, tc := range []struct {
		policy middleware.ScopePolicy
		caller mcpctxtest.Request
		target middleware.Target
		want   error
	}{
		{policy, reader, read(`{"folder":"public"}`), nil},
		{policy, reader, read(`{}`), authctx.ErrForbidden},
		{policy, other, read(`{"folder":"public"}`), authctx.ErrInsufficientScope},
		{policy, mcpctxtest.Request{}, read(`{"folder":"public"}`), absent.Anonymous},
		{policy, reader, middleware.Target{Tool: "unlisted"}, authctx.ErrForbidden},
		{based, other, middleware.Target{Method: "ping"}, authctx.ErrInsufficientScope},
		{noStreams, reader, middleware.Target{Method: "ping"}, nil},
		{noStreams, reader, middleware.Target{}, authctx.ErrForbidden},
		{policy, reader, middleware.Target{}, nil},
		{policy, reader, listing, nil},
		{policy, other, listing, authctx.ErrInsufficientScope},
		{locked, other, listing, nil},
	} {
		if err := mcpctxtest.Check(mcpctxtest.NewContext(t.Context(), tc.caller), tc.policy, tc.target); !errors.Is(err, tc.want) {
			t.Errorf("case %d: got %v, want %v", i, err, tc.want)
		}
	}
	for arguments, want := range map[string]string{`{"folder":"hr","Folder":"public"}`: "twice", `{"folder":"public`: "not JSON"} {
		if err := mcpctxtest.Check(mcpctxtest.NewContext(t.Context(), reader), policy, read(arguments)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", arguments, err)
		}
	}
}
