package slack

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

const (
	maxLength    = 4000
	maxHeader    = 150
	maxLabel     = 75
	maxValue     = 2000
	maxButtonURL = 3000
	maxButtons   = 25
)

// Slack's own markup has no escape for "*" or "_", so messages go as rich text,
// in which text is only ever text. Markdown is first rendered with these control
// characters, which are taken out of the text itself, and then cut at them.
const (
	boldOn, boldOff     = "\x0E", "\x0F"
	italicOn, italicOff = "\x10", "\x11"
	strikeOn, strikeOff = "\x12", "\x13"
	codeOn, codeOff     = "\x14", "\x15"
	// linkOn is followed by the URL, labelOn, the label and linkOff.
	linkOn, labelOn, linkOff = "\x16", "\x17", "\x18"
	blockOn, blockOff        = "\x19", "\x1A"
	quoteOn, quoteOff        = "\x1B", "\x1C"
)

var (
	mark = regexp.MustCompile("[\x0E-\x1C]")
	// stretch is a mark, or the start, and the text up to the next mark.
	stretch = regexp.MustCompile("(?s).[^\x0E-\x1C]*")
	opens   = map[string]string{boldOn: "bold", italicOn: "italic", strikeOn: "strike", codeOn: "code"}
	closes  = map[string]string{boldOff: "bold", italicOff: "italic", strikeOff: "strike", codeOff: "code"}
	escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
)

func unmarked(text string) string { return mark.ReplaceAllString(text, "") }

func link(label, address string) string {
	return linkOn + unmarked(address) + labelOn + label + linkOff
}

var marked = markdown.Dialect{
	Escape: func(text string) string {
		return markdown.AroundURLs(text, unmarked, func(address string) string { return link(unmarked(address), address) })
	},
	Bold:   [2]string{boldOn, boldOff},
	Italic: [2]string{italicOn, italicOff},
	Strike: [2]string{strikeOn, strikeOff},
	Code:   func(code string) string { return codeOn + unmarked(code) + codeOff },
	Block:  func(_, code string) string { return blockOn + unmarked(code) + blockOff },
	Link:   link,
	Quote:  func(text string) string { return quoteOn + text + quoteOff },
}

// richText builds the parts of a rich_text block.
type richText struct {
	parts []object
	// elements are those of the part under way.
	elements []object
}

// end closes the part under way. Slack starts each on a new line, and refuses an empty one.
func (r *richText) end(kind string) {
	if n := len(r.elements); n > 0 {
		last := r.elements[n-1]
		if last["text"] = strings.TrimRight(last["text"].(string), "\n"); last["text"] == "" {
			r.elements = r.elements[:n-1]
		}
	}
	if len(r.elements) > 0 {
		r.parts = append(r.parts, object{"type": "rich_text_" + kind, "elements": r.elements})
	}
	r.elements = nil
}

// blocks returns Markdown as a rich_text block, or as none if it shows nothing.
func blocks(text string) []object {
	var (
		r     richText
		kind  = "section"
		depth = map[string]int{}
		links []string
	)
	for _, run := range stretch.FindAllString(marked.Render(text), -1) {
		m := mark.FindString(run)
		run = run[len(m):]
		switch m {
		case linkOn:
			links = append(links, run)
			continue
		case linkOff:
			links = links[:len(links)-1]
		case blockOn:
			r.end(kind)
		case blockOff:
			r.end("preformatted")
			run = strings.TrimLeft(run, "\n")
		case quoteOn:
			r.end(kind)
			kind = "quote"
		case quoteOff:
			r.end(kind)
			kind, run = "section", strings.TrimLeft(run, "\n")
		case boldOn, italicOn, strikeOn, codeOn:
			depth[opens[m]]++
		case boldOff, italicOff, strikeOff, codeOff:
			if depth[closes[m]]--; depth[closes[m]] == 0 {
				delete(depth, closes[m])
			}
		}
		if run != "" {
			r.elements = append(r.elements, element(run, links, depth))
		}
	}
	if r.end(kind); r.parts == nil {
		return nil
	}
	return []object{{"type": "rich_text", "elements": r.parts}}
}

func element(text string, links []string, styles map[string]int) object {
	e := object{"type": "text", "text": text}
	if len(links) > 0 {
		e["type"], e["url"] = "link", links[0]
	}
	if len(styles) > 0 {
		style := object{}
		for name := range styles {
			style[name] = true
		}
		e["style"] = style
	}
	return e
}

// fallback is a message's text, which notifications, search and screen readers go by.
func fallback(text string) string {
	if plain := markdown.Plain(text); strings.TrimSpace(plain) != "" {
		text = plain
	}
	return escaper.Replace(text)
}

// length counts bytes, which is safe whichever unit Slack has in mind: its documents say characters, and no more.
func length(text string) int { return len(fallback(text)) }

// content is what a message shows. It is also the form of a rendered card.
type content struct {
	Text   string   `json:"text"`
	Blocks []object `json:"blocks"`
}

func formatted(text string) content { return content{fallback(text), blocks(text)} }

// arguments always has blocks, since an edit without them would keep the old ones.
func (c content) arguments() url.Values {
	encoded, _ := json.Marshal(c.Blocks, contract.Lenient) // They are maps and strings.
	return url.Values{"text": {c.Text}, "blocks": {string(encoded)}, "parse": {"none"}}
}

func (adapter) Render(_ *contract.Account, card contract.Card) ([]byte, error) {
	c, err := cardContent(card)
	if err != nil {
		return nil, err
	}
	return json.Marshal(c, contract.Lenient)
}

func cardContent(card contract.Card) (content, error) {
	plain := func(text string) object { return object{"type": "plain_text", "text": text, "emoji": false} }
	c := content{Text: fallback(markdown.Escape(card.Title) + "\n\n" + card.Text)}
	if card.Title+card.Text == "" || utf8.RuneCountInString(card.Title) > maxHeader || len(c.Text) > maxLength || len(card.Buttons) > maxButtons {
		return c, contract.Invalid.New("a card on Slack has a title of up to %d characters or text, %d bytes in all, and up to %d buttons", maxHeader, maxLength, maxButtons)
	}
	if card.Title != "" {
		c.Blocks = append(c.Blocks, object{"type": "header", "text": plain(card.Title)})
	}
	c.Blocks = append(c.Blocks, blocks(card.Text)...)
	var buttons []object
	for i, b := range card.Buttons {
		if b.Label == "" || utf8.RuneCountInString(b.Label) > maxLabel || len(b.Value) > maxValue || len(b.URL) > maxButtonURL {
			return c, contract.Invalid.New("a button on Slack has a label of 1 to %d characters, and a value of up to %d or a URL of up to %d", maxLabel, maxValue, maxButtonURL)
		}
		button := object{"type": "button", "action_id": fmt.Sprint("button-", i), "text": plain(b.Label)}
		if b.URL != "" {
			button["url"] = b.URL
		} else {
			button["value"] = cmp.Or(b.Value, b.Label)
		}
		buttons = append(buttons, button)
	}
	if buttons != nil {
		c.Blocks = append(c.Blocks, object{"type": "actions", "elements": buttons})
	}
	return c, nil
}

func (adapter) Context(_ context.Context, _ *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You are a bot on Slack.",
		FormatSpec:   "Write standard Markdown, not Slack's own. Bold, italics, links, lists, quotes and code are shown; tables and :emoji: names are not.",
	}
	if event.Chat.Group {
		described.Note = "This is a channel, and all its members can read your reply."
	}
	return described
}
