//go:build linux && amd64

package recorder

import "gotrace/record"

// A source adds to a recording what does not come through the agent's rings.
// Its methods are called from the recorder's goroutine.
type source interface {
	// started is told the program's process id.
	started(pid int)
	// drain writes what is new, and reports whether there was anything.
	drain(now record.Time) bool
	// describe adds the source's losses and notes to a description of the run.
	describe(run *record.Run)
	// close writes what is left and lets go of everything. It is also called
	// if the program never started.
	close(now record.Time)
}

// An opener prepares one layer before the program starts. It may add to the
// program's environment, refuse the recording, or return no source.
type opener func(r *recorder, env *environment) (source, error)

// openers holds the opener of each layer that has one. Each layer's file adds its own.
var openers = map[string]opener{}

func (r *recorder) openSources(env *environment) error {
	for _, layer := range r.options.Layers.Names() {
		if open := openers[layer]; open != nil {
			s, err := open(r, env)
			if err != nil {
				return err
			} else if s != nil {
				r.sources = append(r.sources, s)
			}
		}
	}
	return nil
}

func (r *recorder) closeSources(now record.Time) {
	for _, s := range r.sources {
		s.close(now)
	}
}
