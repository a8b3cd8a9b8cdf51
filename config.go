package mcpctx

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/mcpctx/mcpctx/audit"
	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/middleware"
	"github.com/mcpctx/mcpctx/store"
)

// Config configures a [Stack]. One of Issuer, Verifier, Identify and AllowAnonymous must be set.
type Config struct {
	// Resource is the public URL of the endpoint, HTTPS or loopback, and the audience that tokens name.
	Resource string
	// Aliases are further public URLs, each whole: another path, another host, or the same
	// path with a final slash. A path segment such as {tenant} stands for any one segment.
	//
	// Each has a metadata document that names it, without which some clients cannot sign in
	// there. The default verifier accepts a token for Resource everywhere, and one for an
	// alias only at that alias. An audience is not membership: have Scopes.Authorize
	// compare the caller's tenant with the route's. Resource must be no tenant's own URL.
	// If MetadataURL is set, every challenge points there, and not to an alias's document.
	Aliases []string
	// AllowHTTP lets Resource, Aliases, Issuer and MetadataURL be plain HTTP off loopback, as
	// they are inside a cluster. Whoever is on that network can then read and forge tokens.
	AllowHTTP bool

	// Issuer is the authorization server. It is advertised to clients, and its tokens
	// are verified with package oidcauth unless Verifier is set.
	Issuer string
	// TenantClaim is the claim in which the default verifier finds the tenant. The default is
	// "tid". The tenant is part of who a user is, so changing it changes who owns stored state.
	TenantClaim string
	// Verifier checks tokens in place of the default. The issuers that it names are advertised.
	Verifier authctx.Verifier
	// Identify names the caller by something other than a token: a cookie, a client
	// certificate, or the headers of a [middleware.Gateway]. It is asked first, and nil, nil
	// goes on to tokens. Its claims and errors count as those of a Verifier do. It is asked once for
	// each request, so an open stream lasts until the claims' Expiry, or [Stack.SignOut].
	Identify func(*http.Request) (*authctx.Claims, error)
	// AllowAnonymous lets a request with no token pass. A bad token never does.
	AllowAnonymous bool

	// These are the fields of [middleware.AuthOptions]. MaxTokenBytes and Leeway
	// also reach the default verifier, but not one in Verifier.
	TokenHeaders  []string
	BareTokens    bool
	MaxTokenBytes int
	Leeway        time.Duration
	MetadataURL   string

	// Scopes says who may call what. Its Base cannot go with AllowAnonymous.
	Scopes middleware.ScopePolicy
	// AdvertisedScopes are those that a client is told to ask for at first. The default
	// is Scopes.Base. Some clients can never get more than these, so for them list all, and
	// some get no refresh token unless offline_access is among them.
	AdvertisedScopes []string

	// Each of these configures the middleware of its name.
	Origin   middleware.OriginOptions
	Headers  middleware.HeaderOptions
	ClientIP middleware.ClientIPOptions
	Session  middleware.SessionOptions

	// Logger gets the cause of each refusal. The default is [slog.Default].
	Logger *slog.Logger
	// OnEvent is told of each call, refusal and session. See package audit.
	OnEvent func(context.Context, audit.Event)

	// Secrets, of 32 bytes or more each, seal the requestState that clients carry back, so that
	// only the user and the call that it was given to can present it. The first seals, and all
	// open. Every replica needs the same ones. With none, requestState passes as it is.
	Secrets []string
	// Calls limits requestState, confirmations and tasks.
	Calls CallOptions
	// Store is what replicas share: confirmations, sign-outs and notifications. With none, they
	// hold in this process only. Sessions have their own setting, Session.Store.
	Store store.Store
	// RememberSignOut is how long [Stack.SignOut] keeps refusing a user's older tokens.
	// It must be no less than the life of a token. The default is 30 days.
	RememberSignOut time.Duration
}
