package connect_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mcpctx/mcpctx/absent"
	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/connect"
	"github.com/mcpctx/mcpctx/mcpctxtest"
	"github.com/mcpctx/mcpctx/state"
)

func TestTokenGoesOnlyToHosts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect("ann")
		others := []string{"other.test", "sub.api.files.test", "api.files.test:8443", "api.files.test.other.test"}
		for _, host := range others {
			w.hosts[host] = w.provider // It would take the token, if it were sent.
		}
		client := must(w.Client(as("ann")))
		via := func(host, to string) string { return "https://" + host + "/redirect?to=" + url.QueryEscape(to) }

		for _, address := range []string{meURL, "https://API.files.test:443/me", via("api.files.test", "/me")} {
			if got, err := get(as("ann"), client, address); got != "ann" {
				w.Errorf("%s: got %q, %v", address, got, err)
			}
		}
		foreign := []string{"http://api.files.test/me", "https://files.test/me", "https://api.files.test@other.test/me"}
		for _, host := range others {
			foreign = append(foreign, "https://"+host+"/me")
		}
		for _, address := range foreign {
			_, err := get(as("ann"), client, address)
			w.wantFailure(err, "Config.Hosts")
			_, err = get(as("ann"), client, via("api.files.test", address))
			w.wantFailure(err, "401")
		}
		// Another site must not choose what the user asks of the API.
		_, err := get(as("ann"), client, via("api.files.test", via("other.test", meURL)))
		w.wantFailure(err, "401")

		w.wantAccount(w.replica, "ann")
		w.wantRefreshes(0) // Those refusals were not about the token.
	})
}

func TestHostsAsPeopleWriteThem(t *testing.T) {
	for _, hosts := range [][]string{{" API.Files.test "}, {"api.files.test:443"}, {"https://api.files.test/"}, {"other.test, api.files.test"}} {
		inWorld(t, func(w *world) {
			w.connect("ann")
			w.wantAccount(w.start(func(c *connect.Config) { c.Hosts = hosts }), "ann")
		})
	}
}

func TestClientAndResponseShowNoToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect("ann")
		client := must(w.Client(as("ann")))
		req := must(http.NewRequest(http.MethodGet, meURL, nil))
		resp, err := client.Do(req)
		if err != nil {
			w.Fatal(err)
		}
		defer resp.Body.Close()
		if shown := fmt.Sprintf("%+v %#v %v %v", client, client.Transport, req.Header, resp.Request.Header); strings.Contains(shown, mark) {
			w.Error(shown)
		}
	})
}

func TestCallWithAGoodTokenReadsTheStoreOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect("ann")
		time.Sleep(time.Minute)
		reads, writes := w.store.reads.Load(), w.store.writes.Load()
		w.wantAccount(w.replica, "ann")
		if reads, writes = w.store.reads.Load()-reads, w.store.writes.Load()-writes; reads != 1 || writes != 0 {
			w.Errorf("%d reads and %d writes", reads, writes)
		}
	})
}

func TestKeptClientFollowsTheAccount(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect("ann")
		client := must(w.Client(as("ann")))
		time.Sleep(2 * time.Hour)
		if got, err := get(context.Background(), client, meURL); got != "ann" {
			w.Fatalf("got %q, %v", got, err)
		}
		_, err := get(as("bob"), client, meURL)
		w.wantFailure(err, "another user's")

		used := must(w.Client(as("ann")))
		must(get(as("ann"), used, meURL))
		if err := w.Disconnect(as("ann")); err != nil {
			w.Fatal(err)
		}
		_, err = get(as("ann"), used, meURL)
		w.wantNeeded(err)
	})
}

// A heldClient is a live object that keeps a client, and the context in which it was opened.
type heldClient struct {
	ctx    context.Context
	client *http.Client
}

func TestSharedObjectDoesNotLendItsOpenersAccount(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect("ann")
		everyone := func(context.Context) (state.Owner, error) { return state.NewOwner("everyone") }
		shared := state.NewLive(w.manager, "shared", everyone, func(ctx context.Context) (heldClient, func() error, error) {
			client, err := w.Client(ctx)
			return heldClient{ctx, client}, nil, err
		}, nil)
		use := func(name string) (fromContext, fromClient error) {
			if err := shared.Use(as(name), func(k heldClient) error {
				_, fromContext = w.Client(k.ctx)
				_, fromClient = get(context.Background(), k.client, meURL)
				return nil
			}); err != nil {
				w.Fatal(err)
			}
			return fromContext, fromClient
		}
		if err := errors.Join(use("ann")); err != nil {
			w.Fatal(err)
		}
		if fromContext, fromClient := use("bob"); !errors.Is(fromContext, absent.Stale) || !errors.Is(fromClient, absent.Stale) {
			w.Errorf("during Bob's call, Ann's context gave %v and her client %v", fromContext, fromClient)
		}
	})
}

func TestNoLinkWithoutAPerson(t *testing.T) {
	inWorld(t, func(w *world) {
		for reason, request := range map[error]mcpctxtest.Request{
			absent.Anonymous:    {},
			absent.Stale:        {User: "ann", Transport: mcpctxtest.StreamableStale},
			absent.NotHTTP:      {User: "ann", Transport: mcpctxtest.Local},
			absent.NotInstalled: {User: "ann", Transport: mcpctxtest.NotInstalled},
		} {
			ctx := mcpctxtest.NewContext(w.Context(), request)
			if _, err := w.Client(ctx); !errors.Is(err, reason) || !errors.Is(w.Disconnect(ctx), reason) {
				w.Errorf("got %v, want %v", err, reason)
			}
		}
		_, err := w.Client(asUser(authctx.User{Issuer: issuer, Subject: "robot", Machine: true}))
		w.wantFailure(err, "machine")
		if writes := w.store.writes.Load(); writes > 0 {
			w.Errorf("%d writes", writes)
		}
	})
}
