//go:build !linux

package persistence

// A mapping takes advice only on Linux.
type mapping struct{}

func findMapping(string) mapping { return mapping{} }
func (mapping) useSmallPages()   {}
func (mapping) unmap()           {}
func (mapping) dirty(int, int)   {}
