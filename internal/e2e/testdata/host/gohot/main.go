// Gohot spends its time in one method.
package main

type solver struct{ x uint64 }

//go:noinline
func (s *solver) hot() {
	for range 200_000_000 {
		s.x = s.x*s.x + 1
	}
}

func main() { new(solver).hot() }
