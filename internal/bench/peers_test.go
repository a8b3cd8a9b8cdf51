package bench

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	jwtmiddleware "github.com/auth0/go-jwt-middleware/v2"
	"github.com/auth0/go-jwt-middleware/v2/validator"
	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/jwtauth/v5"
	"github.com/lestrrat-go/jwx/v2/jwt"
	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/tokencache"
)

// A peer is another way to put a verified caller in the context. Each is set up as its
// own documentation says, has its key in memory, and checks issuer, audience and expiry.
type peer func(t testing.TB, iss issuer, next http.Handler) http.Handler

var peers = []struct {
	name string
	wrap peer
}{{"by-hand", byHand}, {"go-sdk-auth", sdkAuth}, {"auth0", auth0}, {"jwtauth", chiJWTAuth}}

type claims struct {
	Subject  string   `json:"sub"`
	ClientID string   `json:"client_id"`
	Scope    string   `json:"scope"`
	Roles    []string `json:"roles"`
}

func (*claims) Validate(context.Context) error { return nil }

func goOIDC(t testing.TB, iss issuer) func(context.Context, string) (*oidc.IDToken, *claims, error) {
	verifier := must(oidc.NewProvider(t.Context(), string(iss))).Verifier(&oidc.Config{ClientID: load.Resource})
	return func(ctx context.Context, text string) (*oidc.IDToken, *claims, error) {
		token, err := verifier.Verify(ctx, text)
		if err != nil {
			return nil, nil, err
		}
		c := new(claims)
		return token, c, token.Claims(c)
	}
}

// byHand is what a server does without a library: a chi chain, go-oidc, and four context values.
func byHand(t testing.TB, iss issuer, next http.Handler) http.Handler {
	type key string
	value := func(name key, get func(*http.Request) (any, error)) func(http.Handler) http.Handler {
		var k any = name
		return func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				v, err := get(r)
				if err != nil {
					http.Error(w, err.Error(), http.StatusUnauthorized)
					return
				}
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), k, v)))
			})
		}
	}
	verify := goOIDC(t, iss)
	return chi.Chain(
		value("headers", func(r *http.Request) (any, error) { return r.Header.Clone(), nil }),
		value("ip", func(r *http.Request) (any, error) {
			host, _, err := net.SplitHostPort(r.RemoteAddr)
			return host, err
		}),
		value("claims", func(r *http.Request) (any, error) {
			_, c, err := verify(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
			return c, err
		}),
		value("session", func(r *http.Request) (any, error) { return r.Header.Get("Mcp-Session-Id"), nil }),
	).Handler(next)
}

func sdkAuth(t testing.TB, iss issuer, next http.Handler) http.Handler {
	verify := goOIDC(t, iss)
	return auth.RequireBearerToken(func(ctx context.Context, text string, _ *http.Request) (*auth.TokenInfo, error) {
		token, c, err := verify(ctx, text)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", auth.ErrInvalidToken, err)
		}
		return &auth.TokenInfo{UserID: c.Subject, Scopes: strings.Fields(c.Scope), Expiration: token.Expiry}, nil
	}, nil)(next)
}

func auth0(_ testing.TB, iss issuer, next http.Handler) http.Handler {
	v := must(validator.New(func(context.Context) (any, error) { return key.Public(), nil }, validator.RS256,
		string(iss), []string{load.Resource}, validator.WithCustomClaims(func() validator.CustomClaims { return new(claims) })))
	return jwtmiddleware.New(v.ValidateToken).CheckJWT(next)
}

func chiJWTAuth(_ testing.TB, iss issuer, next http.Handler) http.Handler {
	ja := jwtauth.New("RS256", nil, key.Public(), jwt.WithIssuer(string(iss)), jwt.WithAudience(load.Resource))
	return chi.Chain(jwtauth.Verifier(ja), jwtauth.Authenticator(ja)).Handler(next)
}

// rsaAlone checks token's signature and nothing else: the floor for whoever checks it on each request.
func rsaAlone(token string) func() error {
	dot := strings.LastIndexByte(token, '.')
	signed, signature := []byte(token[:dot]), must(base64.RawURLEncoding.DecodeString(token[dot+1:]))
	return func() error {
		sum := sha256.Sum256(signed)
		return rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, sum[:], signature)
	}
}

// floor does only what no library with the same promises could leave out. It hashes the
// token, so that no cache holds one; it copies the headers, which a handler may read after they
// have changed; and it makes the context that a sign-out cancels. It looks up and checks nothing.
func floor(next http.Handler) http.Handler {
	type key struct{}
	type values struct {
		token  tokencache.Key
		fields []record.Pair
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &values{tokencache.KeyOf(r.Header.Get("Authorization")), make([]record.Pair, 0, len(r.Header))}
		for name, lines := range r.Header {
			v.fields = append(v.fields, record.Pair{Name: name, Value: lines[0]})
		}
		ctx, cancel := context.WithCancel(context.WithValue(r.Context(), key{}, v))
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}
