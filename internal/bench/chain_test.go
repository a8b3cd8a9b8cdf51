package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/mcpctx/mcpctx"
	"github.com/mcpctx/mcpctx/authctx/oidcauth"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/mcpctxtest"
)

func ours(t testing.TB, iss issuer, next http.Handler) http.Handler {
	return load.NewStack(t, mcpctx.Config{Issuer: string(iss)}).Wrap(next)
}

// serving returns a call that hands h each of requests in turn. They are built
// beforehand and the response is dropped, so that all the cost is h's.
func serving(h http.Handler, requests ...*http.Request) func() error {
	w, next := new(load.Sink), 0
	return func() error {
		if next++; next == len(requests) {
			next = 0
		}
		if !w.OK(h, requests[next]) {
			return fmt.Errorf("status %d", w.Status)
		}
		return nil
	}
}

// A side that let everything pass would be quick.
func TestEverySideChecksTheSameRequest(t *testing.T) {
	iss := newIssuer(t)
	h := ours(t, iss, load.Stub{})
	good := must(load.Open(h, iss.token(0)))
	if n := len(good.Token); n < tokenBytes-2 || n > tokenBytes+2 || len(good.Header()) != 12 {
		t.Errorf("the token has %d bytes and the request %d headers", n, len(good.Header()))
	}
	forged, foreign := good, good
	forged.Token = good.Token[:len(good.Token)-20] + iss.token(1)[len(good.Token)-20:]
	foreign.Token = issuer("https://other.example.com").token(0)

	sides := map[string]http.Handler{"mcpctx": h}
	for _, p := range peers {
		sides[p.name] = p.wrap(t, iss, load.Stub{})
	}
	for name, h := range sides {
		for q, want := range map[load.Request]int{good: 200, forged: 401, foreign: 401} {
			if w := load.Serve(h, q.Incoming()); w.Code != want {
				t.Errorf("%s: status %d, want %d: %s", name, w.Code, want, w.Body)
			}
		}
	}
}

// BenchmarkSeenToken is the default chain, in a session, beside each peer.
func BenchmarkSeenToken(b *testing.B) {
	iss := newIssuer(b)
	h := ours(b, iss, load.Stub{})
	q := must(load.Open(h, iss.token(0)))
	us := side{name: "mcpctx", call: serving(h, q.Incoming())}
	for _, p := range peers {
		b.Run(p.name, func(b *testing.B) {
			compare(b, side{name: "peer", call: serving(p.wrap(b, iss, load.Stub{}), q.Incoming())}, us)
		})
	}
	b.Run("floor", func(b *testing.B) {
		compare(b, side{name: "peer", call: serving(floor(load.Stub{}), q.Incoming())}, us)
	})
	b.Run("rsa-alone", func(b *testing.B) { compare(b, side{name: "peer", call: rsaAlone(q.Token)}, us) })
}

// BenchmarkFirstSight goes round more tokens than the cache holds, so each is verified, kept and evicted.
func BenchmarkFirstSight(b *testing.B) {
	const cached, tokens = 16, 64
	iss := newIssuer(b)
	verifier := must(oidcauth.New(oidcauth.Config{Issuer: string(iss), Audiences: []string{load.Resource}, MaxCachedTokens: cached}))
	defer verifier.Shutdown(b.Context()) //nolint:errcheck // nothing is pending
	h := load.NewStack(b, mcpctx.Config{Verifier: verifier}).Wrap(load.Stub{})
	var requests []*http.Request
	for user := range tokens {
		requests = append(requests, must(load.Open(h, iss.token(user))).Incoming())
	}
	compare(b, side{name: "mcpctx", call: serving(h, requests...)}, side{name: "by-hand", call: serving(byHand(b, iss, load.Stub{}), requests...)})
}

// BenchmarkScale gives each user a token and a session, and calls as them in random order.
func BenchmarkScale(b *testing.B) {
	iss := mcpctxtest.NewIssuer() // ES256 signs 22,000 tokens in a second, and a seen token's algorithm costs nothing
	defer iss.Close()
	crowd := func(users int) side {
		h := load.NewStack(b, mcpctx.Config{Issuer: iss.URL}).Wrap(load.Stub{})
		sessions := make([]load.Request, users)
		for user := range sessions {
			sessions[user] = must(load.Open(h, load.Token(iss, user)))
		}
		// One request is filled in for each user, from text that lies in the order of use. On a
		// server a request has just been parsed, so fetching it from memory is not the chain's cost.
		rand.New(rand.NewPCG(1, 2)).Shuffle(users, func(i, j int) { sessions[i], sessions[j] = sessions[j], sessions[i] })
		var values [][2]string
		for _, q := range sessions {
			both := q.Session + "Bearer " + q.Token
			values = append(values, [2]string{both[:len(q.Session)], both[len(q.Session):]})
		}
		r, next := sessions[0].Incoming(), 0
		id, token, serve := r.Header["Mcp-Session-Id"], r.Header["Authorization"], serving(h, r)
		return side{name: fmt.Sprint(users, "users"), call: func() error {
			next = (next + 1) % users
			id[0], token[0] = values[next][0], values[next][1]
			return serve()
		}}
	}
	compare(b, crowd(20_000), crowd(2_000))
}
