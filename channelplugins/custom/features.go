package custom

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd/hostd/channelplugins/contract"
)

var features = []string{"typing", "drafts", "cards", "commands", "operations", "directory", "identity", "moderation", "login"}

// proofs has the feature behind each capability that the host does without unless it is proven.
var proofs = map[string]string{"typing_indicator": "typing", "streaming": "drafts", "rich_message": "cards", "identity": "identity"}

func need(account *contract.Account, feature string) error {
	if !slices.Contains(account.Config.Strings("features"), feature) {
		return contract.CapabilityNotProven.New("the account's features do not list %s", feature)
	}
	return nil
}

func (adapter) Prove(_ context.Context, account *contract.Account, capability string) (contract.Proof, error) {
	if feature, optional := proofs[capability]; optional {
		if missing := need(account, feature); missing != nil {
			return contract.Proof{Reason: missing.Error()}, nil
		}
	}
	return contract.Proof{Supported: true}, nil
}

func (adapter) Advertise(ctx context.Context, account *contract.Account, commands []contract.Command) (err error) {
	if need(account, "commands") == nil {
		_, err = post(ctx, account, request{Type: "commands", Commands: commands})
	}
	return err
}

func (adapter) Resolve(ctx context.Context, account *contract.Account, sender contract.Sender) (contract.Identity, error) {
	return ask[contract.Identity](ctx, account, "identity", request{Type: "identify", Sender: &sender})
}

// introducer tells an agent who it is talking to, where the bridge can say.
type introducer struct{ host contract.Host }

func (i introducer) Context(ctx context.Context, account *contract.Account, event *contract.Event, _ string) (described contract.AgentContext) {
	if need(account, "identity") != nil {
		return described
	}
	// The port has nothing behind it until the plugin is loaded, so it is not opened in Entry.
	resolver, err := contract.IdentityResolverPort.Open(i.host)
	if err != nil {
		return described
	}
	if identity, err := resolver.Resolve(ctx, account, event.Sender); err == nil && identity.ID != "" {
		described.Note = fmt.Sprintf("The sender of the latest message has been identified as %.200q.", identity.ID)
	}
	return described
}

func (adapter) Moderates(account *contract.Account) bool { return need(account, "moderation") == nil }

func (adapter) Review(ctx context.Context, account *contract.Account, text string, outbound bool) error {
	verdict, err := ask[struct {
		Allowed bool   `json:"allowed"`
		Reason  string `json:"reason"`
	}](ctx, account, "moderation", request{Type: "review", Text: text, Outbound: outbound})
	if err == nil && !verdict.Allowed {
		return contract.ContentViolation.New("the bridge blocked the text: %.300s", verdict.Reason)
	}
	return err
}

func (adapter) Search(ctx context.Context, account *contract.Account, query string) ([]contract.Contact, error) {
	answer, err := ask[struct {
		Contacts []contract.Contact `json:"contacts"`
	}](ctx, account, "directory", request{Type: "search", Query: query})
	return answer.Contacts, err
}

func (adapter) BeginLogin(ctx context.Context, account *contract.Account) (contract.LoginCode, error) {
	return ask[contract.LoginCode](ctx, account, "login", request{Type: "login"})
}

// FinishLogin has no setting to store: the bridge keeps the credentials that it was given.
func (adapter) FinishLogin(ctx context.Context, account *contract.Account, session string) (contract.Config, error) {
	answer, err := ask[struct {
		Done bool `json:"done"`
	}](ctx, account, "login", request{Type: "login_status", Session: session})
	if !answer.Done {
		return nil, err
	}
	return contract.Config{}, err
}

func (adapter) Probe(ctx context.Context, account *contract.Account) error {
	_, err := post(ctx, account, request{Type: "ping"})
	return err
}

func (a adapter) Diagnose(ctx context.Context, account *contract.Account) (findings []contract.Finding) {
	switch err := a.Probe(ctx, account); {
	case err == nil:
		findings = append(findings, contract.Finding{Check: "bridge", OK: true, Detail: "it answered a signed ping"})
	case contract.Classify(err).Category == contract.AuthExpired:
		findings = append(findings, contract.Finding{Check: "secret", Detail: err.Error(), Fix: "Give the bridge and the account the same secret, and check both clocks."})
	default:
		findings = append(findings, contract.Finding{Check: "bridge", Detail: err.Error(), Fix: "Have the bridge at api_base_url answer a ping with 2xx."})
	}
	for _, feature := range account.Config.Strings("features") {
		if !slices.Contains(features, feature) {
			findings = append(findings, contract.Finding{
				Check: "features", Detail: fmt.Sprintf("%q is no feature", feature), Fix: "Choose among " + strings.Join(features, ", ") + ".",
			})
		}
	}
	return findings
}

func (adapter) Steps() []contract.Step {
	return []contract.Step{
		{Title: "Make a secret", Instructions: "Run `openssl rand -base64 32`, and give the result to your bridge too.", Keys: []string{"secret"}},
		{Title: "Start your bridge", Instructions: "hostd posts replies to it, and it posts messages to the account's webhook.", Keys: []string{"api_base_url"}},
	}
}
