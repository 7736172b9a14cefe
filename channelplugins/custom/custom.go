// Package custom connects a bridge that is written in any language. Both sides
// post JSON that is signed as Standard Webhooks specifies; docs/channels/custom.md
// has the protocol.
package custom

import (
	_ "embed"
	"net/http"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hostd/hostd/channelplugins/contract"
)

//go:embed manifest.json
var manifest []byte

// Plugin is the channel "custom".
var Plugin = contract.Plugin{
	Manifest: manifest,
	Module:   "github.com/hostd/hostd/channelplugins/custom",
	Entry: func(host contract.Host) (contract.Registration, error) {
		var a adapter
		return contract.Registration{Prover: a, Adapters: contract.Adapters{
			Inbound: a, Status: a, Mention: a, Command: a, IdentityResolver: a, ContentModeration: a,
			Outbound: a, Streaming: a, RichMessage: a, MessageOps: a,
			Directory: a, Login: a, Wizard: a, Doctor: a, Probeable: a, WebhookTest: a, ContextProvider: introducer{host},
		}}, nil
	},
}

type adapter struct{}

var _ interface {
	contract.Verifier
	contract.Typist
} = adapter{}

// sign returns the headers of a request with this id and body.
func sign(account *contract.Account, id string, body []byte) (http.Header, error) {
	signer, err := webhooks.NewWebhook(account.Config.String("secret"))
	if err != nil {
		return nil, err
	}
	now, header := time.Now(), http.Header{"Content-Type": {"application/json"}}
	signature, err := signer.Sign(id, now, body)
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(webhooks.HeaderWebhookSignature, signature)
	return header, err
}
