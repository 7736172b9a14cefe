package account_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

// labLimit is the longest message that the lab's platform takes, in UTF-16 units.
const labLimit = 200

// lab returns a channel whose platform is a value in this process, which a test can make fail in any way.
func lab(channelType string, more func(contract.Host, *contract.Registration) error) contract.Plugin {
	return contract.Plugin{
		Module: "lab",
		Manifest: fmt.Appendf(nil, `{
			"id": "test.%[1]s", "name": "Lab", "version": "1.0.0", "channel_type": %[1]q, "entry_module": "lab",
			"provides": [], "lifecycle": [], "compatibility": {}, "failure_policy": "isolate",
			"capabilities": {"lifecycle": true, "mention": true, "command": true, "streaming": true, "typing_indicator": true,
				"agent_collaboration": true, "supports_credential_cloning": true,
				"supports_image_inbound": true, "supports_image_outbound": true, "max_message_length": %d},
			"injectable_pipelines": ["inbound", "outbound", "control-plane"],
			"accessible_ports": ["ConfigPort", "LoggerPort", "PersistencePort", "CachePort", "TracerPort", "QueuePort", "ConversationPort",
				"AgentRunPort", "IdentityResolverPort", "ChannelAccountRepositoryPort", "ChannelSessionRepositoryPort", "PairingRepositoryPort",
				"AuditLogRepositoryPort", "OutboxRepositoryPort", "UserIdentityRepositoryPort", "IdempotencyRepositoryPort", "PersistenceHealthPort"],
			"config_schema": [
				{"key": "token", "type": "string", "required": true, "sensitive": true},
				{"key": "mode", "type": "string", "default": "webhook"},
				{"key": "idempotent", "type": "boolean", "hot_reloadable": true}]}`, channelType, labLimit),
		Entry: func(host contract.Host) (contract.Registration, error) {
			var a adapter
			r := contract.Registration{Adapters: contract.Adapters{
				Inbound: a, Outbound: a, Puller: a, StreamConnector: a, Streaming: a, Status: a, Mention: a, Command: a,
				Lifecycle: a, Tools: a, ContextProvider: a,
			}}
			if more == nil {
				return r, nil
			}
			err := more(host, &r)
			return r, err
		},
	}
}

// platforms has each [platform] by its token.
var platforms sync.Map

// platform is one bot's side of the lab.
type platform struct {
	token, bot string
	// receivers counts the polls and connections that are open, and crowded is set if two ever were.
	receivers atomic.Int32
	crowded   atomic.Bool

	mu      sync.Mutex
	updates [][]byte
	arrived chan struct{}
	// calls lists what hostd asked, as in "poll 3" or "send hello", and shown what it put in chats.
	calls []string
	shown []contract.Part
	// fault is asked before each call, and its error is the call's.
	fault func(ctx context.Context, call string) error
}

func platformOf(account *contract.Account) *platform {
	p, _ := platforms.Load(account.Config.String("token"))
	return p.(*platform)
}

func (p *platform) fail(fault func(ctx context.Context, call string) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// failing has the calls that start with prefix fail with err, the given number of times or, if that is negative, for ever.
func (p *platform) failing(prefix string, times int32, err error) {
	var failures atomic.Int32
	p.fail(func(_ context.Context, call string) error {
		if strings.HasPrefix(call, prefix) && (times < 0 || failures.Add(1) <= times) {
			return err
		}
		return nil
	})
}

func (p *platform) called(ctx context.Context, call string) error {
	p.mu.Lock()
	p.calls = append(p.calls, call)
	fault := p.fault
	p.mu.Unlock()
	if fault == nil {
		return nil
	}
	return fault(ctx, call)
}

func (p *platform) callsOf(prefix string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) })
}

func (p *platform) parts(chat string) []contract.Part {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.shown), func(part contract.Part) bool { return part.Chat.ID != chat })
}

func (p *platform) texts(chat string) (texts []string) {
	for _, part := range p.parts(chat) {
		texts = append(texts, part.Text)
	}
	return texts
}

func encode(events ...contract.Event) []byte {
	payload, _ := json.Marshal(events)
	return payload
}

// offer has events wait for a poll or a stream.
func (p *platform) offer(events ...contract.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range events {
		p.updates = append(p.updates, encode(event))
	}
	close(p.arrived)
	p.arrived = make(chan struct{})
}

// after returns the updates that follow a cursor, once there are any.
func (p *platform) after(ctx context.Context, cursor string, patience <-chan time.Time) (contract.Batch, error) {
	from, _ := strconv.Atoi(cursor)
	for {
		p.mu.Lock()
		updates, arrived := p.updates, p.arrived
		p.mu.Unlock()
		if from < len(updates) {
			next := strconv.Itoa(len(updates))
			return contract.Batch{Payloads: updates[from:], Cursor: next, Ack: func(ctx context.Context) error { return p.called(ctx, "ack "+next) }}, nil
		}
		select {
		case <-arrived:
		case <-patience:
			return contract.Batch{}, nil
		case <-ctx.Done():
			return contract.Batch{}, ctx.Err()
		}
	}
}

func (p *platform) enter() {
	if p.receivers.Add(1) > 1 {
		p.crowded.Store(true)
	}
}

type adapter struct{}

func (adapter) Enable(ctx context.Context, account *contract.Account) (contract.Bot, error) {
	p := platformOf(account)
	return contract.Bot{ID: p.bot}, p.called(ctx, "enable")
}

func (adapter) Disable(ctx context.Context, account *contract.Account) error {
	return platformOf(account).called(ctx, "disable")
}

func (adapter) Verify(_ context.Context, account *contract.Account, request *contract.Webhook) (contract.Verified, error) {
	if request.Header.Get("Token") != account.Config.String("token") {
		return contract.Verified{}, contract.Unauthenticated.New("the token is wrong")
	}
	return contract.Verified{Payloads: bytes.Split(request.Body, []byte("\n"))}, nil
}

func (adapter) Normalize(_ context.Context, _ *contract.Account, payload []byte) (events []contract.Event, err error) {
	err = json.Unmarshal(payload, &events)
	for i, event := range events {
		events[i].Chat.ReplyData = []byte("reply token of " + event.ID)
		for j, file := range event.Attachments {
			event.Attachments[j].Ref = file.Name
		}
	}
	return events, err
}

// Download makes a file whose size is its name.
func (adapter) Download(ctx context.Context, account *contract.Account, file contract.Attachment) (io.ReadCloser, error) {
	size, _ := strconv.Atoi(file.Ref)
	return io.NopCloser(bytes.NewReader(make([]byte, size))), platformOf(account).called(ctx, "download "+file.Ref)
}

func (adapter) Polling(account *contract.Account) (contract.Polling, bool) {
	if account.Config.String("mode") == "unpaced" {
		return contract.Polling{}, true
	}
	return contract.Polling{LongPoll: time.Minute}, account.Config.String("mode") == "poll"
}

func (adapter) Poll(ctx context.Context, account *contract.Account, cursor string) (contract.Batch, error) {
	p := platformOf(account)
	p.enter()
	defer p.receivers.Add(-1)
	if err := p.called(ctx, "poll "+cursor); err != nil {
		return contract.Batch{}, err
	}
	return p.after(ctx, cursor, time.After(20*time.Millisecond))
}

func (adapter) Reset(account *contract.Account) {
	_ = platformOf(account).called(context.Background(), "reset")
}

func (adapter) Streams(account *contract.Account) bool {
	return strings.HasSuffix(account.Config.String("mode"), "stream")
}

func (adapter) Connect(ctx context.Context, account *contract.Account, cursor string, failures int) (contract.Connection, error) {
	p := platformOf(account)
	if err := p.called(ctx, fmt.Sprint("connect ", failures)); err != nil {
		return nil, err
	}
	p.enter()
	return &connection{p, cursor, account.Config.String("mode") == "stream"}, nil
}

type connection struct {
	*platform
	cursor string
	beats  bool
}

func (c *connection) Receive(ctx context.Context) (batch contract.Batch, err error) {
	if err = c.called(ctx, "receive"); err == nil {
		batch, err = c.after(ctx, c.cursor, nil)
		c.cursor = batch.Cursor
	}
	return batch, err
}

func (c *connection) Heartbeat() time.Duration {
	if c.beats {
		return 20 * time.Millisecond
	}
	return 0
}

func (c *connection) Ping(ctx context.Context) error { return c.called(ctx, "ping") }

func (c *connection) Close() error {
	c.receivers.Add(-1)
	return nil
}

func (adapter) Traits(account *contract.Account) contract.Traits {
	traits := contract.Traits{Length: markdown.UTF16Length}
	if account.Config.Bool("idempotent") {
		traits.IdempotentFor = time.Hour
	}
	return traits
}

// errLost is a send that the platform acts on, and whose answer is lost.
var errLost = &contract.TransportError{Category: contract.Transient, Unsure: true, Err: io.ErrUnexpectedEOF}

func (adapter) Send(ctx context.Context, account *contract.Account, part contract.Part) (string, error) {
	if markdown.UTF16Length(part.Text) > labLimit || len(part.Key) > 25 {
		return "", contract.Permanent.New("the text or the key is too long")
	}
	p := platformOf(account)
	err := p.called(ctx, "send "+part.Text)
	p.mu.Lock()
	defer p.mu.Unlock()
	repeat := account.Config.Bool("idempotent") && slices.ContainsFunc(p.shown, func(other contract.Part) bool { return other.Key == part.Key })
	if (err == nil || err == error(errLost)) && !repeat { //nolint:errorlint // It is this very value.
		p.shown = append(p.shown, part)
	}
	return part.Key, err
}

func (adapter) Typing(ctx context.Context, account *contract.Account, _ contract.Chat, typing bool) error {
	return platformOf(account).called(ctx, fmt.Sprint("typing ", typing))
}

func (adapter) Interval(*contract.Account) time.Duration { return 10 * time.Millisecond }

func (adapter) Update(ctx context.Context, account *contract.Account, draft contract.Draft) (string, error) {
	return "d1", platformOf(account).called(ctx, fmt.Sprintf("update %q %v %s", draft.MessageID, draft.Final, draft.Text))
}

func (adapter) Receipt(_ *contract.Account, event *contract.Event) (contract.Receipt, error) {
	return contract.Receipt{MessageID: event.MessageID, Failure: event.Text}, nil
}

// Mention reads "@bot TEXT" and "@bot #AGENT TEXT".
func (adapter) Mention(_ *contract.Account, event *contract.Event) (m contract.Mention) {
	m.Text, m.Bot = strings.CutPrefix(event.Text, "@bot ")
	if rest, names := strings.CutPrefix(m.Text, "#"); names {
		m.Agent, m.Text, _ = strings.Cut(rest, " ")
	}
	return m
}

func (adapter) Parse(_ *contract.Account, event *contract.Event) (string, bool) {
	return strings.CutPrefix(event.Text, "/")
}

func (adapter) Advertise(context.Context, *contract.Account, []contract.Command) error { return nil }

func (adapter) Context(_ context.Context, _ *contract.Account, _ *contract.Event, agent string) contract.AgentContext {
	return contract.AgentContext{SystemPrompt: "You are " + agent + ", in the lab."}
}

func (adapter) Tools(account *contract.Account) []contract.Tool {
	wave := func(ctx context.Context, event *contract.Event, _ jsontext.Value) (any, error) {
		return "waved", platformOf(account).called(ctx, "wave "+event.Chat.ID)
	}
	schema := jsontext.Value(`{"type": "object"}`)
	return []contract.Tool{{Name: "wave", InputSchema: schema, Call: wave}, {Name: "unlisted", InputSchema: schema, Call: wave}}
}

// site answers with the path that it was given, and holds /wait open.
type site struct{}

func (site) Serve(w http.ResponseWriter, r *http.Request, _ *contract.Account) {
	fmt.Fprint(w, r.URL.Path)
	if r.URL.Path == "/wait" {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}
