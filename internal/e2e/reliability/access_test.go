package reliability

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/klauspost/compress/zstd"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/actors/identity"
	"github.com/hostd/hostd/internal/client"
	"github.com/hostd/hostd/internal/hosttest"
)

// These are all the routes that need no API key or session, and all that need no
// operation. The platforms' routes and those of the Bundle protocol have secrets of their own.
var (
	open   = regexp.MustCompile(`^(GET /(|healthz|readyz|openapi.json|console.*)|POST /api/public/auth/sign-in|\w+ /channels/.*)$`)
	anyone = regexp.MustCompile(`^(GET /api/console/(me|permissions|workspaces|system/version)|PUT /api/console/me/password|POST /api/console/auth/.*)$`)
)

const toolCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"notes.add","arguments":{}}}`

func TestAccess(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(new(services))
	t.Cleanup(service.Close)
	f := furnish(t, hosttest.Start(t, dummyPath(t), "HOSTD_LOG_LEVEL=debug"), service.URL)
	routes := routesOf(t, f.URL)
	guarded := slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return !r.guarded() })
	t.Logf("%d routes, of which %d need a key or a session", len(routes), len(guarded))
	tenant := f.addTenant()
	inWorkspace := func(r route) bool { return !r.Permission.SystemWide() && !strings.HasSuffix(r.template, "/api-keys") }
	before := f.readStored(inWorkspace)

	// Every answer is kept, to be searched for secrets.
	var answers strings.Builder
	try := func(t *testing.T, r route, body string, headers ...string) (int, string) {
		status, answer := send(t, r.method, f.URL+r.path(t, f.variables), body, headers...)
		answers.WriteString(answer)
		return status, answer
	}
	refused := func(t *testing.T, r route, want int, code string, headers ...string) {
		t.Helper()
		if status, answer := try(t, r, "{}", headers...); status != want || !strings.Contains(answer, code) {
			t.Errorf("%s: got %d %.200s, want %d %s", r, status, answer, want, code)
		}
	}

	t.Run("NoIdentity", func(t *testing.T) {
		for _, r := range routes {
			if r.guarded() {
				refused(t, r, 401, "")
				refused(t, r, 401, "", "Authorization", "Bearer "+marker, "Cookie", "hostd_session="+marker)
			} else if !open.MatchString(r.String()) {
				// An administrator's key is no token of the Bundle protocol.
				r.template = regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.Replace(r.template, "{bundleInstallId}", f.variables["bundle-installations"], 1), "inventory")
				refused(t, r, 401, "errorCode")
				refused(t, r, 401, "errorCode", "Authorization", "Bearer "+f.Token)
			}
		}
	})
	t.Run("EveryPermissionButItsOwn", func(t *testing.T) {
		keys := map[identity.Operation]string{}
		for _, r := range guarded {
			needs := cmp.Or(r.Permission, identity.OperationsInvoke)
			if keys[needs] == "" {
				others := slices.DeleteFunc(identity.Catalogue(), func(o identity.Operation) bool { return o == needs })
				keys[needs] = "Bearer " + f.call("POST", "/api/console/api-keys", object{"name": "test", "system_wide": true, "operations": others})["token"].(string)
			}
			if r.template == "/mcp" {
				_, called := try(t, r, toolCall, "Authorization", keys[needs])
				_, listed := try(t, r, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "Authorization", keys[needs])
				if !strings.Contains(called, "console_operation_permission_denied") || !strings.Contains(listed, `"tools":[`) || strings.Contains(listed, "notes.add") {
					t.Errorf("MCP answered %s and %s", called, listed)
				}
			} else if !anyone.MatchString(r.String()) {
				refused(t, r, 403, "console_operation_permission_denied", "Authorization", keys[needs])
			}
		}
		// Making those keys is audited.
		before["/api/console/audit?limit=1000"] = settled(f.call("GET", "/api/console/audit?limit=1000", nil))
	})
	t.Run("NoCSRFToken", func(t *testing.T) {
		session, csrf := signIn(t, f.URL, "admin", hosttest.Password)
		cookie := session.Name + "=" + session.Value
		for _, r := range guarded {
			if r.method != "GET" {
				refused(t, r, 401, "", "Cookie", cookie)
				refused(t, r, 403, "csrf_mismatch", "Cookie", cookie, "X-Csrf-Token", "wrong")
				refused(t, r, 403, "", "Cookie", cookie, "X-Csrf-Token", csrf, "Sec-Fetch-Site", "cross-site")
			}
		}
	})
	t.Run("AnotherWorkspace", func(t *testing.T) {
		bodies := f.intrusions(t)
		names := func(text string) bool {
			return slices.ContainsFunc(owned, func(before string) bool { return strings.Contains(text, f.variables[before]) })
		}
		for _, r := range guarded {
			refused(t, r, 403, "workspace_access_denied", "Authorization", tenant, "Hostd-Workspace", f.variables["workspaces"])
			body := bodies[r.String()]
			if delete(bodies, r.String()); r.Body != nil {
				body = cmp.Or(body, "{}")
			}
			status, answer := try(t, r, body, "Authorization", tenant)
			switch system := r.Permission.SystemWide(); {
			case system && status != http.StatusForbidden,
				!system && names(r.path(t, f.variables)) && status != http.StatusNotFound,
				status < 300 && (names(body+answer) || strings.Contains(answer, private)),
				len(body) > len("{}") && !names(body) && status == http.StatusUnprocessableEntity, status >= 500:
				t.Errorf("%s: %d %.400s", r, status, answer)
			}
		}
		if len(bodies) > 0 {
			t.Errorf("these are not routes: %v", bodies)
		}
	})
	t.Run("NoneOfThatChangedAnything", func(t *testing.T) {
		for path, answer := range f.readStored(inWorkspace) {
			if !reflect.DeepEqual(answer, before[path]) {
				t.Errorf("%s:\n was %v\n now %v", path, before[path], answer)
			}
		}
	})
	t.Run("NoSecretIsShownOrStoredInTheClear", func(t *testing.T) {
		for _, r := range guarded {
			if r.method == "GET" || strings.HasSuffix(r.template, "/doctor") {
				try(t, r, "", "Authorization", "Bearer "+f.Token)
			}
		}
		for _, mistake := range secretMistakes {
			method, template, _ := strings.Cut(mistake[0], " ")
			if status, answer := try(t, route{method: method, template: template}, strings.ReplaceAll(mistake[1], "$", marker), "Authorization", "Bearer "+f.Token); status < 400 {
				t.Errorf("%s was taken: %s", mistake[1], answer)
			}
		}
		status, packed := send(t, "POST", f.URL+client.Console+"/system/backup", "", "Authorization", "Bearer "+f.Token)
		backup, err := zstd.DecodeTo(nil, []byte(packed))
		if status != 200 || err != nil || !bytes.Contains(backup, []byte("code-"+private)) {
			t.Errorf("not even what is no secret can be found in a backup: %d, %v", status, err)
		}
		f.searchForSecrets(t, map[string][]byte{"a backup": backup, "an answer": []byte(answers.String()), "the log": []byte(f.Log())})
	})
}

// owned are the variables that stand for an id in the first workspace.
var owned = []string{"workspaces", "api-keys", "notes.add/records", "traces", "model-definitions", "bundle-installations", "accounts", "conversations", "sends"}

// intrusions returns, by route, valid bodies that aim at what the first workspace has.
func (f *furnished) intrusions(t *testing.T) map[string]string {
	const plugin, installations = client.Installed + "/{id}", "/api/console/bundle-installations/{id}"
	at := client.Installed + "/" + f.variables["installed"]
	paused := f.element(at+"/managed-execution?status=paused", "deliveries")
	pinned := object{"subscriber_id": paused["subscriber_id"], "expected": paused["target"]}
	grant := f.element(at+"/contribution-authorizations", "authorizations")
	bodies := map[string]string{"POST /mcp": toolCall}
	for route, body := range map[string]any{
		"PUT " + plugin + "/config":                              object{"values": object{"region": "elsewhere"}},
		"POST " + plugin + "/contribution-authorizations/revoke": object{"authorization_id": grant["id"], "expected_revision": 0},
		"POST " + plugin + "/lifecycle-deliveries/resume-all":    pinned,
		"POST " + plugin + "/lifecycle-deliveries/discard":       pinned,
		"POST " + plugin + "/managed-executions/retire":          paused["target"],
		"POST " + installations + "/upgrade":                     object{"version": "1.0.0"},
		"POST " + installations + "/configure":                   object{"expectedRevision": 1, "timers": object{"often": object{"paused": false}}},
		"POST " + chatAccounts:                                   object{"channel_type": "custom", "name": "copy", "config": object{}, "clone_from": f.variables["accounts"]},
		"PUT /api/console/services/{serviceId}":                  object{"url": "https://service.invalid"},
	} {
		encoded, err := json.Marshal(body)
		check(t, err)
		bodies[route] = string(encoded)
	}
	return bodies
}

// secretMistakes are requests that are refused with a secret in them, for which $ stands.
var secretMistakes = [][2]string{
	{"POST /api/public/auth/sign-in", `{"identifier":"admin","password":"$"}`},
	{"POST /api/console/users", `{"name":"kim","password":"$" "x"}`},
	{"POST /api/console/users", `{"name":"kim","password":["$"]}`},
	{"PUT /api/console/me/password", `{"current_password":"$","password":"$$"}`},
	{"PUT /api/console/agents/other", `{"type":"openai","base_url":"ftp://u:$@x","model":"m","api_key":"$\n"}`},
	{"PUT /api/console/services/other", `{"url":"ftp://user:$@service.example"}`},
	{"PUT /api/console/services/other", `{"url":"https://user:$@service.example:port"}`},
	{"PUT /api/console/webhooks/other", `{"contracts":["noted@1"],"url":"https://user:$@%zz"}`},
	{"POST " + chatAccounts, `{"channel_type":"telegram","name":"n","config":{"api_base_url":"nowhere","bot_token":"$ $"}}`},
	{"PATCH " + chatAccounts + "/{id}", `{"config":{"secret":["$"]}}`},
	{"PUT " + client.Installed + "/{id}/config", `{"values":{"api_key":"$"},"on_hook_error":"shrug"}`},
}

// addTenant returns the Authorization of a member of another workspace, who may do all that can be done there.
func (f *furnished) addTenant() string {
	operations := slices.DeleteFunc(identity.Catalogue(), identity.Operation.SystemWide)
	f.call("PUT", "/api/console/roles/tenant", object{"operations": operations})
	user := f.call("POST", "/api/console/users", object{"name": "tenant", "password": hosttest.Password})["id"].(string)
	elsewhere := f.Client
	elsewhere.Workspace = f.call("POST", "/api/console/workspaces", object{"name": "other"})["id"].(string)
	check(f.t, elsewhere.Do(f.t.Context(), "PUT", "/api/console/members/"+user, object{"role": "tenant"}, nil))
	check(f.t, elsewhere.Do(f.t.Context(), "POST", client.Installed+"/"+f.variables["installed"]+"/assign", nil, nil))
	session, csrf := signIn(f.t, f.URL, "tenant", hosttest.Password)
	body, err := json.Marshal(object{"name": "key", "operations": operations})
	check(f.t, err)
	_, answer := send(f.t, "POST", f.URL+"/api/console/api-keys", string(body), "Cookie", session.Name+"="+session.Value, "X-Csrf-Token", csrf)
	return "Bearer " + regexp.MustCompile(`"token":"(.*?)"`).FindStringSubmatch(answer)[1]
}

// searchForSecrets looks in places, and in the data folder. So little has been
// written that it is all in the journal's log, which is not compressed.
func (f *furnished) searchForSecrets(t *testing.T, places map[string][]byte) {
	check(t, filepath.WalkDir(f.Data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || entry.Name() == hostd.TokenFile || entry.Name() == "BALLAST" || strings.HasPrefix(entry.Name(), ".MARK") {
			return err
		}
		content, err := os.ReadFile(path)
		places[path] = bytes.TrimRight(content, "\x00")
		return err
	}))
	if !slices.ContainsFunc(slices.Collect(maps.Keys(places)), func(place string) bool {
		return strings.HasPrefix(place, f.Data) && bytes.Contains(places[place], []byte("code-"+private))
	}) {
		t.Error("not even what is no secret can be found in the data folder")
	}
	for place, content := range places {
		for _, secret := range append(f.issued, marker, hosttest.Password, f.Token) {
			if at := bytes.Index(content, []byte(secret)); at >= 0 {
				t.Errorf("%s holds a secret: %q", place, content[max(0, at-200):at+len(secret)])
			}
		}
	}
}
