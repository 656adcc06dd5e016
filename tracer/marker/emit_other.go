//go:build !linux

package marker

func emit(uint8, uint64, string) {}
