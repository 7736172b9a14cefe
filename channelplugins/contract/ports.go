package contract

import (
	"context"
	"log/slog"
	"time"
)

// Port is the name of one of the host's services, whose type is T.
type Port[T any] string

// Open returns the port, if the manifest lists its name in accessible_ports.
func (p Port[T]) Open(host Host) (T, error) {
	port, err := host.Port(string(p))
	typed, _ := port.(T)
	return typed, err
}

// The ports. Each is safe for concurrent use.
const (
	ConfigPort       Port[Configurer]   = "ConfigPort"
	LoggerPort       Port[*slog.Logger] = "LoggerPort"
	PersistencePort  Port[Store]        = "PersistencePort"
	CachePort        Port[Cache]        = "CachePort"
	TracerPort       Port[Tracer]       = "TracerPort"
	QueuePort        Port[Queue]        = "QueuePort"
	ConversationPort Port[Historian]    = "ConversationPort"
	AgentRunPort     Port[AgentRunner]  = "AgentRunPort"
	// IdentityResolverPort is [NotFound] until the plugin has been loaded with an [IdentityResolver].
	// It answers as identity-resolve does: with the identity that an operator gave, or else with the adapter's
	// if that is proven and sure enough. For the sender of the turn that ctx belongs to, nobody is asked again.
	IdentityResolverPort         Port[Resolver]      = "IdentityResolverPort"
	ChannelAccountRepositoryPort Port[Accounts]      = "ChannelAccountRepositoryPort"
	ChannelSessionRepositoryPort Port[Conversations] = "ChannelSessionRepositoryPort"
	PairingRepositoryPort        Port[Pairings]      = "PairingRepositoryPort"
	AuditLogRepositoryPort       Port[AuditLog]      = "AuditLogRepositoryPort"
	OutboxRepositoryPort         Port[Outbox]        = "OutboxRepositoryPort"
	UserIdentityRepositoryPort   Port[Identities]    = "UserIdentityRepositoryPort"
	IdempotencyRepositoryPort    Port[Idempotency]   = "IdempotencyRepositoryPort"
	PersistenceHealthPort        Port[Health]        = "PersistenceHealthPort"
)

// Configurer changes an account's settings.
type Configurer interface {
	// Configure sets the given keys and keeps the rest. If one is not hot it waits
	// for the transport to stop, so do not call it from the transport with such a key.
	Configure(ctx context.Context, account *Account, values Config) error
}

// Store keeps small values for an account, on disk and sealed.
type Store interface {
	// Load returns nil for a key that is not set.
	Load(account *Account, key string) ([]byte, error)
	// Save returns once the value is on disk. A nil value removes the key.
	Save(account *Account, key string, value []byte) error
}

// Cache keeps values in memory, such as access tokens. They are dropped when the account's settings change.
type Cache interface {
	// Remember returns the value under key. If there is none it calls load, once
	// for all who are asking, and keeps the result for ttl.
	Remember(account *Account, key string, load func() (value any, ttl time.Duration, err error)) (any, error)
	Forget(account *Account, key string)
}

// Tracer times work for the metric hostd_channel_call_seconds.
type Tracer interface {
	// Span starts the clock. The name is a label, so it must be a constant.
	Span(name string) (end func(error))
}

// Queue takes in payloads that came by a [Site], which has authenticated them.
type Queue interface {
	// Enqueue returns once their events are on disk. While the inbox is full it fails with a 503 [Code].
	Enqueue(ctx context.Context, account *Account, payloads ...[]byte) error
}

// Historian reads what was said. A message enters the history when its turn has been dealt with.
type Historian interface {
	// History returns the latest entries of the conversation with a [Session] key, oldest first.
	History(account *Account, key string, limit int) ([]Entry, error)
}

// AgentRunner asks an agent of the account's workspace one question, outside any conversation.
type AgentRunner interface {
	// Ask tries once. Its error is [Transient] if another attempt may succeed.
	Ask(ctx context.Context, account *Account, agent string, event *Event) (answer string, err error)
}

// Resolver finds the person behind a sender.
type Resolver interface {
	// Resolve gives an empty ID for a sender who is not known.
	Resolve(ctx context.Context, account *Account, sender Sender) (Identity, error)
}

// Accounts finds accounts that are turned on.
type Accounts interface {
	Account(ctx context.Context, id string) (*Account, error)
}

// Conversations finds a conversation by its [Session] key.
type Conversations interface {
	// Conversation returns nil if it has not begun.
	Conversation(account *Account, key string) (*Conversation, error)
}

// Pairings says who has been approved.
type Pairings interface {
	Paired(account *Account, senderID string) (bool, error)
}

// AuditLog adds to the audit trail of the account's workspace.
type AuditLog interface {
	Audit(account *Account, action string, details map[string]string) error
}

// Outbox sends messages that answer no event.
type Outbox interface {
	// Send returns the send's id once it is on disk. It takes its turn in the chat's conversation.
	Send(ctx context.Context, account *Account, message Outgoing) (id string, err error)
}

// Identities reads the identities that operators gave to senders when they approved them.
type Identities interface {
	// Identity has an empty ID for a sender who was given none.
	Identity(account *Account, senderID string) (Identity, error)
}

// Idempotency remembers keys for at least eight days.
type Idempotency interface {
	// First stores key, and reports whether it was new.
	First(account *Account, key string) (bool, error)
}

// Health says whether the host can read its storage.
type Health interface {
	Check() error
}
