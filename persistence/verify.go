package persistence

import (
	"errors"
	"fmt"
)

const putBack = "put back a copy, or run `hostd restore` with a backup"

// ErrDamaged means that the disk no longer holds what was written.
var ErrDamaged = errors.New("a file of the journal is damaged")

// Verify reads all that has left the write-ahead log, and returns [ErrDamaged] if
// a checksum is wrong. Only a start checks as much: to a reader, a damaged block has no rows.
func (j *Journal) Verify() error {
	if j.term != nil {
		return j.term.copy.verify()
	}
	if err := j.verify(); err != nil {
		return fmt.Errorf("%w; check the disk, and %s", err, putBack)
	}
	return nil
}

func (c *Copy) verify() error {
	if err := c.store.Load().verify(); err != nil {
		return fmt.Errorf("%w; check the disk and remove %s, which is then rebuilt from NATS", err, c.dir)
	}
	return nil
}

func (s *store) verify() error {
	s.reclaiming.Lock() // Badger cannot close meanwhile.
	defer s.reclaiming.Unlock()
	if s.db.IsClosed() {
		return nil
	}
	return s.verifyLocked()
}

func (s *store) verifyLocked() (err error) {
	defer func() {
		// Badger panics in wording its error, on the block that it could not read.
		if recover() != nil || err != nil {
			err = ErrDamaged
		}
	}()
	return s.db.VerifyChecksum()
}
