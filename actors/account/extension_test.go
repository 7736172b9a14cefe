package account_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd/actors/account"
	"github.com/hostd/hostd/actors/audit"
	"github.com/hostd/hostd/actors/channel"
	"github.com/hostd/hostd/channelplugins/contract"
)

var stageIDs = map[string]string{
	contract.InboundPipeline: "receive signature-verify classify media-fetch status-route identity-resolve service-account-resolve " +
		"security command-check session-resolve route agent-run-enqueue reply",
	contract.OutboundPipeline: "fence-check load-build capability-verify format trusted-inject prefix typing-indicator stream-chunk " +
		"truncation-check typing-stop whitelist-check outbox-persist deliver status-writeback",
	contract.ControlPipeline: "auth permission rate-limit dispatch audit",
}

func TestAMessagePassesEveryStageInOrderAndSlotsActOnIt(t *testing.T) {
	t.Parallel()
	var (
		mu     sync.Mutex
		passed = map[string][]string{}
	)
	s := newHost(t, lab("slots", func(_ contract.Host, r *contract.Registration) error {
		slot := func(pipeline, anchor string, run func(*contract.Exchange) error) {
			r.Slots = append(r.Slots, contract.StageSlot{
				Pipeline: pipeline, Anchor: anchor, ID: anchor, When: func(x *contract.Exchange) bool { return !x.Preview },
				Run: func(_ context.Context, x *contract.Exchange) error { return run(x) },
			})
		}
		for pipeline, ids := range stageIDs {
			for id := range strings.FieldsSeq(ids) {
				slot(pipeline, "before:"+id, func(*contract.Exchange) error {
					mu.Lock()
					defer mu.Unlock()
					passed[pipeline] = append(passed[pipeline], id)
					return nil
				})
			}
		}
		slot(contract.InboundPipeline, "replace:command-check", func(x *contract.Exchange) error {
			if x.Event.Text == "ping" {
				x.Message = &contract.Outgoing{Text: "pong"}
			}
			return errors.New("a slot's failure only degrades")
		})
		slot(contract.OutboundPipeline, "after:truncation-check", func(x *contract.Exchange) error {
			if x.Message.Chat.ID = "elsewhere"; x.Degraded {
				x.Message.Text += "!"
			}
			return nil
		})
		slot(contract.OutboundPipeline, "after:prefix", func(x *contract.Exchange) error { *x = contract.Exchange{Degraded: x.Degraded}; return nil })
		slot(contract.ControlPipeline, "after:permission", func(x *contract.Exchange) error {
			if x.Action == "account.delete" {
				return contract.ErrStop
			}
			return nil
		})
		r.MatchTiers = []contract.MatchTier{{Name: "text", Priority: 900, Values: func(x *contract.Exchange) []string { return []string{x.Event.Text} }}}
		return nil
	})).scene(t).connect("lab").await(account.Online)
	s.route("special", "text", "/help")
	s.post(from("kim", "/help"))
	s.shows("kim", "re: /help!")
	equal(t, "the agent", s.asked()[0].Agent, "special")
	mu.Lock()
	got := map[string]string{}
	for pipeline, ids := range passed {
		got[pipeline] = strings.Join(ids[:len(strings.Fields(stageIDs[pipeline]))], " ")
	}
	mu.Unlock()
	equal(t, "the stages", got, stageIDs)
	s.post(from("kim", "ping"))
	s.shows("kim", "re: /help!", "pong!")
	s.refused(contract.PermissionDenied, "account.delete", "DELETE", s.path(""), nil)
}

func TestAPanicFailsItsPluginAloneAndItsMessagesWaitForTheReload(t *testing.T) {
	t.Parallel()
	h := newHost(t, lab("fragile", nil))
	s, other := h.scene(t).connect("fragile", "mode", "poll").await(account.Online), h.scene(t).connect("lab").await(account.Online)
	release := s.holdAgent()
	s.offer(from("kim", "slow"))
	s.awaitAsked(1)
	s.fail(func(_ context.Context, call string) error {
		if strings.HasPrefix(call, "poll") {
			panic("a bug near " + s.token)
		}
		return nil
	})
	var plugin channel.Status
	s.until("the failure", func() bool {
		s.must("GET", "/channels/plugins/fragile", nil, &plugin)
		return plugin.State == contract.Failed
	})
	contains(t, "the plugin's error", plugin.Error, "a bug near [secret]")
	s.until("refusals", func() bool { return s.hook(nil, nil) == http.StatusServiceUnavailable })
	var ready map[string]any
	check(t, s.api.Do(t.Context(), "GET", "/readyz", nil, &ready))
	equal[any](t, "readiness", ready["degraded_channels"], []any{"fragile"})
	other.post(from("lee", "hello"))
	other.shows("lee", "re: hello")

	s.fail(nil)
	release()
	s.must("POST", "/channels/plugins/fragile/reload", nil, nil)
	s.shows("kim", "re: slow")
	s.must("PUT", "/channels/plugins/fragile/config", map[string]any{"config": map[string]any{"reply_prefix": "> "}}, nil)
	s.must("POST", "/channels/plugins/fragile/pause", nil, nil)
	s.until("the poll to end", func() bool { return s.hook(nil, nil) == http.StatusServiceUnavailable && s.receivers.Load() == 0 })
	s.offer(from("kim", "later"))
	s.must("POST", "/channels/plugins/fragile/resume", nil, nil)
	s.shows("kim", "re: slow", "> re: later")
}

type moderator struct{}

func (moderator) Moderates(*contract.Account) bool { return true }

func (moderator) Review(ctx context.Context, account *contract.Account, text string, outbound bool) error {
	if text == "rude" || outbound && strings.Contains(text, "leak") {
		return contract.ContentViolation.New("not here")
	}
	return platformOf(account).called(ctx, "review "+text)
}

func TestAMessageWaitsOutItsModeratorsOutage(t *testing.T) {
	t.Parallel()
	s := newHost(t, lab("strict", func(_ contract.Host, r *contract.Registration) error {
		r.ContentModeration = moderator{}
		return nil
	})).scene(t).connect("strict").await(account.Online)
	s.failing("review", -1, contract.Transient.New("the moderator is down"))
	s.post(from("kim", "one"), from("kim", "two"))
	s.awaitCalls("review", 8)
	contains(t, "the cause", s.await(account.Degraded).status().LastError, "the moderator is down")

	s.failing("review", -1, contract.AuthExpired.New("the wrong secret"))
	equal(t, "the backlog of the stopped account", s.await("error").status().Backlog, 2)
	s.fail(nil)
	s.must("POST", s.path("/enable"), nil, nil)
	s.shows("kim", "re: one", "re: two")
	s.await(account.Online)
}

func port[T any](t *testing.T, host contract.Host, name contract.Port[T]) T {
	t.Helper()
	opened, err := name.Open(host)
	check(t, err)
	return opened
}

func TestAPluginsPortsSiteAndModeratorWork(t *testing.T) {
	t.Parallel()
	var host contract.Host
	h := newHost(t, lab("rich", func(given contract.Host, r *contract.Registration) error {
		host, r.Site, r.ContentModeration = given, site{}, moderator{}
		return nil
	}))
	s, ctx := h.scene(t).connect("rich").await(account.Online), t.Context()
	must := func(value any, err error) any { t.Helper(); check(t, err); return value }
	a := must(port(t, host, contract.ChannelAccountRepositoryPort).Account(ctx, s.id)).(*contract.Account)
	_, err := port(t, host, contract.ChannelAccountRepositoryPort).Account(ctx, h.scene(t).connect("lab").id)
	equal(t, "another channel's account is not found", errors.Is(err, contract.NotFound), true)
	_, err = contract.IdentityResolverPort.Open(host)
	equal(t, "a resolver that was never given is not found", errors.Is(err, contract.NotFound), true)

	check(t, port(t, host, contract.QueuePort).Enqueue(ctx, a, encode(from("kim", "rude"), from("kim", "leak"), from("kim", "hello"))))
	must(port(t, host, contract.OutboxRepositoryPort).Send(ctx, a, contract.Outgoing{Chat: contract.Chat{ID: "kim"}, Text: "news"}))
	s.shows("kim", "re: hello", "news")
	equal(t, "turns, and the blocked reply", []any{len(s.asked()), s.parked()[0].Text}, []any{2, "re: leak"})
	latest := must(port(t, host, contract.ConversationPort).History(a, "kim", 2)).([]contract.Entry)
	equal(t, "the latest history", []string{latest[0].Text, latest[1].Text}, []string{"re: hello", "news"})
	equal(t, "the peer", must(port(t, host, contract.ChannelSessionRepositoryPort).Conversation(a, "kim")).(*contract.Conversation).Peer.ID, "kim")
	equal(t, "an answer", must(port(t, host, contract.AgentRunPort).Ask(ctx, a, "echo", new(from("kim", "aside")))), "re: aside")

	s.must("POST", s.path("/pairings/approve"), account.Approval{SenderID: "kim", IdentityID: "k"}, nil)
	equal(t, "paired", must(port(t, host, contract.PairingRepositoryPort).Paired(a, "kim")), true)
	equal[any](t, "the identity", must(port(t, host, contract.UserIdentityRepositoryPort).Identity(a, "kim")), contract.Identity{ID: "k", Confidence: 1})
	once, store := port(t, host, contract.IdempotencyRepositoryPort), port(t, host, contract.PersistencePort)
	equal(t, "first and second", []any{must(once.First(a, "k")), must(once.First(a, "k"))}, []any{true, false})
	check(t, store.Save(a, "k", []byte("v")))
	equal(t, "stored values", []any{must(store.Load(a, "k")), must(store.Load(a, "other"))}, []any{[]byte("v"), []byte(nil)})
	check(t, port(t, host, contract.PersistenceHealthPort).Check())
	check(t, port(t, host, contract.AuditLogRepositoryPort).Audit(a, "greet", nil))
	equal(t, "audited", slices.ContainsFunc(list[audit.Entry](s, "/audit"), func(e audit.Entry) bool { return e.Action == "channel.rich.greet" }), true)

	loads := 0
	remembered := func() any {
		a = must(port(t, host, contract.ChannelAccountRepositoryPort).Account(ctx, s.id)).(*contract.Account)
		return must(port(t, host, contract.CachePort).Remember(a, "token", func() (any, time.Duration, error) { loads++; return loads, time.Hour, nil }))
	}
	equal(t, "a cached value", []any{remembered(), remembered()}, []any{1, 1})
	check(t, port(t, host, contract.ConfigPort).Configure(ctx, a, contract.Config{"rate_limit": 5}))
	equal(t, "the value after a change of settings", remembered(), 2)

	response, err := http.Get(s.status().SiteURL + "wait")
	check(t, err)
	defer response.Body.Close()
	s.must("POST", s.path("/disable"), nil, nil)
	equal[any](t, "a page that was open when its account stopped", must(io.ReadAll(response.Body)), []byte("/wait"))
}

// guesser is sure of everyone but "vague".
type guesser struct{}

func (guesser) Prove(context.Context, *contract.Account, string) (contract.Proof, error) {
	return contract.Proof{Supported: true}, nil
}

func (guesser) Resolve(_ context.Context, _ *contract.Account, sender contract.Sender) (contract.Identity, error) {
	if sender.ID == "vague" {
		return contract.Identity{ID: "anyone", Confidence: 0.5}, nil
	}
	return contract.Identity{ID: "person-" + sender.ID, Confidence: 0.9}, nil
}

func TestTheResolverPortAnswersAsThePipelineDoes(t *testing.T) {
	t.Parallel()
	var host contract.Host
	s := newHost(t, lab("knowing", func(given contract.Host, r *contract.Registration) error {
		host, r.IdentityResolver = given, guesser{}
		return nil
	})).scene(t).connect("knowing").await(account.Online)
	a, err := port(t, host, contract.ChannelAccountRepositoryPort).Account(t.Context(), s.id)
	check(t, err)
	s.must("POST", s.path("/pairings/approve"), account.Approval{SenderID: "kim", IdentityID: "k"}, nil)
	for sender, want := range map[string]string{"kim": "k", "lee": "person-lee", "vague": ""} {
		found, err := port(t, host, contract.IdentityResolverPort).Resolve(t.Context(), a, contract.Sender{ID: sender})
		check(t, err)
		equal(t, sender, found.ID, want)
	}
}
