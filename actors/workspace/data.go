package workspace

import (
	"context"

	"github.com/hostd/hostd/actors/records"
	"github.com/hostd/hostd/actors/worker"
	"github.com/hostd/hostd/internal/fault"
	"github.com/hostd/hostd/sdk/manifest"
	"github.com/hostd/hostd/sdk/protocol"
)

const recordsPerPage = 256

// Data returns what serves a contribution's reads of its own collections. Each
// read is checked against the grants as they are at that moment.
// It is nil for one that does not declare that it reads.
func (w *Workspaces) Data(standing *Standing) worker.DataReader {
	if !standing.Binding.Declares(manifest.PermissionRead) {
		return nil
	}
	return dataReader{w, standing}
}

type dataReader struct {
	workspaces *Workspaces
	standing   *Standing
}

func (d dataReader) collection(ctx context.Context, code string) (records.Collection, error) {
	view, err := d.workspaces.View(ctx, d.standing.Workspace)
	if err != nil {
		return records.Collection{}, err
	}
	now := view.Standing(d.standing.Slot)
	if now.Generation != d.standing.Generation {
		return records.Collection{}, fault.AuthorityInactive.New("%s lost authority during this call", now.Name)
	}
	collection := records.Collection{Workspace: view.Workspace, PluginID: now.Binding.Plugin.PluginID, Code: code}
	return collection, now.Require(manifest.PermissionRead, code)
}

// Get implements [worker.DataReader].
func (d dataReader) Get(ctx context.Context, params protocol.DataParams) (protocol.Record, error) {
	collection, err := d.collection(ctx, params.Collection)
	if err != nil {
		return protocol.Record{}, err
	}
	return collection.Get(d.workspaces.system.Journal, params.Key)
}

// List implements [worker.DataReader]. A page is cut to fit in a frame.
func (d dataReader) List(ctx context.Context, params protocol.DataParams) (protocol.RecordPage, error) {
	collection, err := d.collection(ctx, params.Collection)
	if err != nil {
		return protocol.RecordPage{}, err
	}
	page, err := collection.List(d.workspaces.system.Journal, params.Prefix, params.Cursor, recordsPerPage)
	return protocol.RecordPage(page), err
}
