package account

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/actors/agent"
	"github.com/hostd/hostd/actors/channel"
	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/persistence"
)

// Ports implements [channel.Owner].
func (all *Accounts) Ports(plugin *channel.Plugin) map[string]any {
	p, offered := ports{all, plugin}, map[string]any{string(contract.IdentityResolverPort): nil}
	offer(offered, contract.LoggerPort, plugin.Log)
	offer[contract.Tracer](offered, contract.TracerPort, plugin)
	offer[contract.Configurer](offered, contract.ConfigPort, p)
	offer[contract.Store](offered, contract.PersistencePort, p)
	offer[contract.Cache](offered, contract.CachePort, p)
	offer[contract.Queue](offered, contract.QueuePort, p)
	offer[contract.Historian](offered, contract.ConversationPort, p)
	offer[contract.AgentRunner](offered, contract.AgentRunPort, p)
	offer[contract.Accounts](offered, contract.ChannelAccountRepositoryPort, p)
	offer[contract.Conversations](offered, contract.ChannelSessionRepositoryPort, p)
	offer[contract.Pairings](offered, contract.PairingRepositoryPort, p)
	offer[contract.AuditLog](offered, contract.AuditLogRepositoryPort, p)
	offer[contract.Outbox](offered, contract.OutboxRepositoryPort, p)
	offer[contract.Identities](offered, contract.UserIdentityRepositoryPort, p)
	offer[contract.Idempotency](offered, contract.IdempotencyRepositoryPort, p)
	offer[contract.Health](offered, contract.PersistenceHealthPort, p)
	if live := plugin.Live(); live != nil && live.IdentityResolver != nil {
		offer[contract.Resolver](offered, contract.IdentityResolverPort, p)
	}
	return offered
}

// offer has the compiler check that a port is of the type that its name promises.
func offer[T any](offered map[string]any, name contract.Port[T], port T) {
	offered[string(name)] = port
}

// ports serves one plugin, and reaches only the accounts of its channel.
type ports struct {
	all    *Accounts
	plugin *channel.Plugin
}

func (p ports) find(id string) (*Account, error) {
	a, err := p.all.Find(id)
	if err != nil || a.plugin != p.plugin {
		return nil, contract.NotFound.New("the %s channel has no account %.80q", p.plugin.Type, id)
	}
	return a, nil
}

func on[T any](p ports, account *contract.Account, do func(*Account) (T, error)) (result T, err error) {
	a, err := p.find(account.ID)
	if err != nil {
		return result, err
	}
	return do(a)
}

func (p ports) on(account *contract.Account, do func(*Account) error) error {
	_, err := on(p, account, func(a *Account) (struct{}, error) { return struct{}{}, do(a) })
	return err
}

func (p ports) author() string { return "channel:" + p.plugin.Type }

func (p ports) Configure(ctx context.Context, account *contract.Account, values contract.Config) error {
	return p.on(account, func(a *Account) error {
		return a.Update(ctx, Patch{Config: values}, Author{ID: p.author(), trusted: true})
	})
}

func (p ports) Load(account *contract.Account, key string) ([]byte, error) {
	return on(p, account, func(a *Account) ([]byte, error) {
		row, err := p.all.journal.Get(a.workspace, kept, a.prefix+compact(key))
		if !row.Exists() {
			return nil, err
		}
		value, err := p.all.config.Secrets.Open(row.Value, a.purpose("value "+key))
		return append([]byte{}, value...), err
	})
}

func (p ports) Save(account *contract.Account, key string, value []byte) error {
	return p.on(account, func(a *Account) error {
		commit := &persistence.Commit{}
		if value == nil {
			commit.Delete(kept, a.prefix+compact(key))
		} else {
			commit.Put(kept, a.prefix+compact(key), p.all.config.Secrets.Seal(value, a.purpose("value "+key)))
		}
		return a.commit(commit)
	})
}

// cached is a value that was loaded under some settings. Expires is in Unix nanoseconds, and 0 while it loads.
type cached struct {
	config  contract.Config
	value   func() (any, error)
	expires atomic.Int64
}

func (c *cached) expired(now time.Time) bool {
	at := c.expires.Load()
	return at != 0 && at <= now.UnixNano()
}

func (p ports) Remember(account *contract.Account, key string, load func() (any, time.Duration, error)) (any, error) {
	return on(p, account, func(a *Account) (any, error) {
		fresh := &cached{config: account.Config}
		fresh.value = sync.OnceValues(func() (any, error) {
			expires := time.Now()
			defer func() { fresh.expires.Store(expires.UnixNano()) }()
			value, ttl, err := load()
			if err == nil {
				expires = time.Now().Add(ttl)
			}
			return value, err
		})
		for {
			found, _ := a.cache.LoadOrStore(key, fresh)
			if c := found.(*cached); c == fresh || !c.expired(time.Now()) && p.plugin.Schema.Changed(c.config, account.Config) == nil {
				return c.value()
			}
			a.cache.CompareAndDelete(key, found)
		}
	})
}

func (p ports) Forget(account *contract.Account, key string) {
	if a, err := p.find(account.ID); err == nil {
		a.cache.Delete(key)
	}
}

func (a *Account) pruneCache(now time.Time) {
	for key, found := range a.cache.Range {
		if found.(*cached).expired(now) {
			a.cache.CompareAndDelete(key, found)
		}
	}
}

func (p ports) Enqueue(ctx context.Context, account *contract.Account, payloads ...[]byte) error {
	return p.on(account, func(a *Account) error {
		v, err := a.current(ctx, true)
		if err == nil {
			err = (&intake{view: v}).take(ctx, payloads)
		}
		return later(err)
	})
}

func (p ports) History(account *contract.Account, key string, limit int) ([]contract.Entry, error) {
	return on(p, account, func(a *Account) ([]contract.Entry, error) {
		page, err := (&Conversation{account: a, id: a.conversationID(key)}).Messages("", max(limit, 0), true)
		slices.Reverse(page.Entries)
		return page.Entries, err
	})
}

func (p ports) Ask(ctx context.Context, account *contract.Account, name string, event *contract.Event) (string, error) {
	return on(p, account, func(a *Account) (string, error) {
		reply, err := p.all.config.Agents.Answer(ctx, a.workspace, name, agent.Turn{
			Sender:    agent.Sender{ChannelType: a.channelType, AccountID: a.id, ID: event.Sender.ID, Name: event.Sender.Name},
			MessageID: event.ID, Message: new(thread).message(contract.Entry{Text: event.Text, Attachments: event.Attachments}),
		}, nil)
		if err == nil {
			return reply.Text, nil
		}
		failure := contract.Permanent.New("the agent %.128s: %w", name, err)
		if retry, wait := agent.Retryable(err); retry {
			failure.Category, failure.RetryAfter = contract.Transient, wait
		}
		return "", failure
	})
}

func (p ports) Account(ctx context.Context, id string) (*contract.Account, error) {
	a, err := p.find(id)
	if err != nil {
		return nil, err
	}
	v, err := a.current(ctx, true)
	if err != nil {
		return nil, err
	}
	return v.account, nil
}

func (p ports) Conversation(account *contract.Account, key string) (*contract.Conversation, error) {
	return on(p, account, func(a *Account) (c *contract.Conversation, err error) {
		_, err = a.load(conversations, conversationKey(a.conversationID(key)), &c)
		return c, err
	})
}

func (p ports) Paired(account *contract.Account, senderID string) (bool, error) {
	pairing, err := on(p, account, func(a *Account) (*Pairing, error) { return a.approval(senderID) })
	return pairing != nil, err
}

func (p ports) Identity(account *contract.Account, senderID string) (contract.Identity, error) {
	pairing, err := on(p, account, func(a *Account) (*Pairing, error) { return a.approval(senderID) })
	if pairing == nil || pairing.IdentityID == "" {
		return contract.Identity{}, err
	}
	return contract.Identity{ID: pairing.IdentityID, Confidence: 1}, err
}

func (p ports) Resolve(ctx context.Context, account *contract.Account, sender contract.Sender) (contract.Identity, error) {
	if t, ok := ctx.Value(turnKey{}).(*turn); ok && t.id == account.ID && t.Event.Sender.ID == sender.ID {
		return t.Identity, nil
	}
	given, err := p.Identity(account, sender.ID)
	if err != nil {
		return given, err
	}
	return on(p, account, func(a *Account) (contract.Identity, error) {
		v, err := a.current(ctx, true)
		if err != nil {
			return given, err
		}
		return v.identify(ctx, sender, given.ID)
	})
}

func (p ports) Audit(account *contract.Account, action string, details map[string]string) error {
	return p.on(account, func(a *Account) error {
		commit := &persistence.Commit{}
		a.audit(commit, p.author(), p.plugin.Type+"."+action, details)
		return a.commit(commit)
	})
}

func (p ports) Send(ctx context.Context, account *contract.Account, message contract.Outgoing) (string, error) {
	return on(p, account, func(a *Account) (string, error) { return a.Send(ctx, message, "") })
}

func (p ports) First(account *contract.Account, key string) (bool, error) {
	return on(p, account, func(a *Account) (bool, error) {
		commit, key := &persistence.Commit{}, a.prefix+"p"+compact(key)
		commit.Expect(seen, key, 0)
		commit.Refer(seen, key, nil)
		if err := a.commit(commit); !errors.Is(err, persistence.ErrConflict) {
			return err == nil, err
		}
		return false, nil
	})
}

func (p ports) Check() error {
	_, err := p.all.journal.Get(persistence.System, records, "")
	return err
}
